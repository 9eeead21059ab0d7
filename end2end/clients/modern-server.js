// An upstream made with the official server SDK, which speaks only 2026-07-28.

import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { z } from "zod";

export async function startModernServer() {
  const events = new EventEmitter();
  const handler = createMcpHandler(() => tools(events), { legacy: "reject" });
  const server = createServer(toNodeHandler(handler)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    events,
    stop: () => server.close().closeAllConnections(),
  };
}

function tools(events) {
  const server = new McpServer({ name: "modern", version: "1.0.0" });
  const inputSchema = z.object({ zone: z.string().meta({ "x-mcp-header": "Zone" }) });
  server.registerTool("locate", { inputSchema }, ({ zone }, { http }) => {
    const { headers } = http.req;
    return {
      content: [],
      structuredContent: { zone, header: headers.get("Mcp-Param-Zone"), authorization: headers.get("Authorization") },
    };
  });
  server.registerTool("wait", { inputSchema: z.object({}) }, async (_, { mcpReq }) => {
    const aborted = once(mcpReq.signal, "abort");
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1 };
    await mcpReq.notify({ method: "notifications/progress", params });
    await aborted;
    events.emit("cancelled");
    return { content: [] };
  });
  return server;
}

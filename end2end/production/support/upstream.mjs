// An MCP server that remembers its calls and misbehaves on request. Run as a program, it serves stdio.

import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { Readable, pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const TOOLS = ["echo", "gated", "priced", "slow", "hang", "die", "flood", "flood_events"];

function* endless(opening) {
  yield opening;
  for (const chunk = "x".repeat(1 << 16); ; ) yield chunk;
}

async function answer({ id, method, params }, { die, flood }) {
  if (id === undefined || params?.name === "hang") return new Promise(() => {});
  if (params?.name === "die") die();
  if (params?.name?.startsWith("flood")) return flood(), new Promise(() => {});
  if (method === "tools/call") await sleep(params.name === "slow" ? 1500 : Math.random() * 20);
  const results = {
    "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
    "tools/list": { tools: TOOLS.map((name) => ({ name, inputSchema: { type: "object" } })) },
    "tools/call": { content: [] },
  };
  return JSON.stringify({ jsonrpc: "2.0", id, result: { resultType: "complete", ...results[method] } });
}

export async function startUpstream() {
  const received = [];
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => "");
    if (!body) return response.destroy();
    const message = JSON.parse(body);
    if (message.method === "tools/call") received.push(message.params.arguments.id);
    const isStream = message.params?.name === "flood_events";
    response.setHeader("content-type", isStream ? "text/event-stream" : "application/json");
    const flood = () => pipeline(Readable.from(endless(isStream ? "data: " : '"')), response, () => {});
    response.end(await answer(message, { die: () => response.destroy(), flood }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  // A connection that it closes just as a call is sent would make that call's outcome unknown.
  server.keepAliveTimeout = 0;
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, received, stop };
}

if (process.argv[1] === import.meta.filename) {
  const acts = { die: () => process.exit(1), flood: () => Readable.from(endless('"')).pipe(process.stdout) };
  const lines = createInterface(process.stdin).on("close", () => process.exit());
  lines.on("line", async (line) => console.log(await answer(JSON.parse(line), acts)));
}

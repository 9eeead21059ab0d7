// The official clients, behind one interface so that each goes through the same stories.
//
// `call` gives the result and its `progress`, or a JSON-RPC error's `code` and `message`, or `cancelled`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { binary } from "../gateway.mjs";

const [LEGACY, MODERN] = ["2025-11-25", "2026-07-28"];
const identity = { name: "end2end", version: "1.0.0" };

export const clients = [
  { name: "typescript-1-http", revision: LEGACY, connect: version1(overHttp(StreamableHTTPClientTransport)) },
  { name: "typescript-1-stdio", revision: LEGACY, connect: version1(overBridge) },
  { name: "typescript-2-legacy", revision: LEGACY, connect: version2("legacy") },
  { name: "typescript-2-modern", revision: MODERN, connect: version2("auto") },
  { name: "python-legacy", revision: LEGACY, connect: python("legacy") },
  { name: "python-modern", revision: MODERN, connect: python("auto") },
];

function overHttp(Transport) {
  return (url, token) =>
    new Transport(new URL("/mcp", url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } });
}

function overBridge(url, token) {
  return new StdioClientTransport({ command: binary, args: ["stdio", "--url", url], env: { GATEHOUSE_TOKEN: token } });
}

function version1(makeTransport) {
  return async (url, token) => {
    const [client, transport] = [new Client(identity), makeTransport(url, token)];
    // This client tells the revision only to its transport.
    let revision;
    const tell = transport.setProtocolVersion?.bind(transport);
    transport.setProtocolVersion = (agreed) => {
      revision = agreed;
      tell?.(agreed);
    };
    await client.connect(transport);
    return adapt(client, revision, (params, options) => client.callTool(params, undefined, options));
  };
}

function version2(mode) {
  return async (url, token) => {
    const client = new v2.Client(identity, { versionNegotiation: { mode } });
    await client.connect(overHttp(v2.StreamableHTTPClientTransport)(url, token));
    return adapt(client, client.getNegotiatedProtocolVersion(), client.callTool.bind(client));
  };
}

function adapt(client, revision, callTool) {
  return {
    revision,
    list: async () => (await client.listTools()).tools,
    async call(name, args, { cancelOnProgress } = {}) {
      const [progress, abort] = [[], new AbortController()];
      const onprogress = (frame) => {
        progress.push(frame.progress);
        if (cancelOnProgress) abort.abort();
      };
      try {
        return { ...(await callTool({ name, arguments: args }, { onprogress, signal: abort.signal })), progress };
      } catch (error) {
        return abort.signal.aborted ? { cancelled: true } : { code: error.code, message: error.message };
      }
    },
    close: () => client.close(),
  };
}

function python(mode) {
  return async (url, token) => {
    const child = spawn(join(import.meta.dirname, ".venv/bin/python"), ["python_client.py", `${url}/mcp`, mode], {
      cwd: import.meta.dirname,
      env: { GATEHOUSE_TOKEN: token },
      stdio: ["pipe", "pipe", "inherit"],
    });
    const exited = once(child, "exit");
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const hear = async () => {
      const { value, done } = await lines.next();
      if (done) throw new Error("the Python client exited");
      return JSON.parse(value);
    };
    const ask = (request) => (child.stdin.write(`${JSON.stringify(request)}\n`), hear());
    return {
      revision: await hear(),
      list: () => ask({}),
      call: (name, args, options) => ask({ name, args, ...options }),
      close: () => (child.stdin.end(), exited),
    };
  };
}

// A real Gatehouse on a free loopback port, with its data in a temporary folder.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const BINARY = process.env.GATEHOUSE_BIN ?? fileURLToPath(new URL("../../../target/debug/gatehouse", import.meta.url));

export const PASSWORD = "correct horse battery";

/** The built-in tools, with one agent that may read and one that may do nothing. */
export const SYSTEM_TOOLS = {
  connections: { system: { url: "agentxsuite://system" } },
  agents: { reader: {}, intern: {} },
  policies: { reading: { agents: ["reader"], allow: ["system/agentxsuite_list_*", "system/agentxsuite_get_*"] } },
};

export async function startHouse(...options) {
  const folder = await mkdtemp(join(tmpdir(), "gatehouse-browser-"));
  // Nothing of the developer's own installation comes along.
  const env = { PATH: process.env.PATH, GATEHOUSE_DATA: join(folder, "data") };
  const server = spawn(BINARY, ["serve", "--listen", "127.0.0.1:0", ...options], { env });
  const [ended, log] = [once(server, "close"), []];
  server.stderr.on("data", (chunk) => log.push(chunk));
  let url, firstLink;
  for await (const line of createInterface(server.stdout)) {
    url ??= line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0];
    if ((firstLink = line.match(/\S+\/sign-in\/\S+/)?.[0])) break;
  }
  if (!firstLink) throw new Error(`Gatehouse did not start: ${await ended} ${log.join("")}`);

  const cli = async (...words) => (await promisify(execFile)(BINARY, words, { env })).stdout.trim();
  return {
    url,
    firstLink,
    cli,
    link: () => cli("login-link"),
    invite: (email, role, ...place) => cli("invite", email, "--role", role, ...place),

    async apply(configuration) {
      const file = join(folder, "gatehouse.yaml");
      await writeFile(file, JSON.stringify(configuration));
      await cli("apply", file);
    },

    /** A refused or failed call is on the record too, so only a command that printed no run is an error. */
    call: (agent, tool, input = {}, ...place) =>
      cli("call", tool, typeof input === "string" ? input : JSON.stringify(input), "--agent", agent, "--json", ...place)
        .catch((error) => error.stdout || Promise.reject(error)),

    /** Calls a tool as an MCP client does. Resolves with the response once its headers have come. */
    mcp: (token, name, input = {}) =>
      fetch(`${url}/mcp`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, accept: "application/json, text/event-stream" },
        body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: input, _meta: { progressToken: 1 } } }),
      }),

    async stop() {
      server.kill();
      await ended;
      await rm(folder, { recursive: true });
    },
  };
}

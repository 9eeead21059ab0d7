// The suite's OAuth scenarios: those for a client against Gatehouse's upstream side, and those for an authorization
// server against Gatehouse's own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";
import { run, startGateway } from "../gateway.mjs";
import { signIn } from "./oauth-person.mjs";
import { LEGACY, MODERN, SUITE, scored } from "./suite.js";

const here = (path) => join(import.meta.dirname, path);
const COMMAND = `${process.execPath} ${here("oauth-client.mjs")}`;
const UNSCORED = ["2025-03-26-oauth-metadata-backcompat", "2025-03-26-oauth-endpoint-fallback", "client-credentials-basic"];

describe("Gatehouse as an OAuth client", { concurrency: 2 }, () => {
  const required = [LEGACY, MODERN].flatMap((revision) => scored(revision, "client")).filter((name) => name.startsWith("auth/"));
  for (const scenario of new Set([...required, ...UNSCORED.map((name) => `auth/${name}`)])) {
    test(scenario, async () => {
      const { stdout, stderr } = await run(process.execPath, [...SUITE, "client", "--command", COMMAND, "--scenario", scenario]);
      assert.match(stdout + stderr, /Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
    });
  }
});

test("Gatehouse as an authorization server", async (t) => {
  const gateway = await startGateway();
  t.after(() => gateway.stop());
  await gateway.cli("agent", "add", "bot");
  const [[agent], admin] = [JSON.parse(await gateway.cli("agent", "list", "--json")), await signIn(gateway)];
  const body = JSON.stringify({ redirect_uris: ["http://127.0.0.1/callback"], token_endpoint_auth_method: "none" });
  const { client_id } = await (await fetch(`${gateway.url}/oauth/register`, { method: "POST", body })).json();

  const options = ["--url", gateway.url, "--client-id", client_id, "--resource", `${gateway.url}/mcp`, "--port", await freePort()];
  const suite = spawn(process.execPath, [...SUITE, "authorization", ...options], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => suite.kill());
  const said = [];
  for await (const line of createInterface(suite.stdout)) {
    said.push(line);
    if (!line.startsWith("Callback server started")) continue;
    const request = said.find((line) => line.startsWith(`${gateway.url}/oauth/authorize?`));
    await fetch(await admin.submit(request, { verdict: "allow", agent: agent.id }));
  }
  assert.match(said.join("\n"), /Total: 3 passed, 0 failed/);
});

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

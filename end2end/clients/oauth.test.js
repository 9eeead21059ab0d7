// The official clients sign in by their own OAuth flows, in Chromium, as a person whom a real OpenID provider knows.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, test } from "node:test";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { assertAccessible, follow, heading, launch, submit } from "../browser/support/browser.js";
import { startGateway } from "../gateway.mjs";
import { SECRET, listen, provide } from "./identity-provider.js";

const AUDIENCE = "https://gatehouse.example/mcp";
const TOOL = "agentxsuite_list_agents";
const CONFIGURATION = {
  connections: { system: { url: "agentxsuite://system" } },
  agents: { reader: {}, intern: {} },
  policies: { reading: { agents: ["reader"], allow: ["system/agentxsuite_list_*"] } },
};

let gateway, provider, callback, browser, page;

/** What an application gives the TypeScript SDKs. */
function memory(name) {
  const kept = {};
  const redirectUrl = `${callback.url}/callback`;
  const pairs = ["clientInformation", "tokens", "codeVerifier", "discoveryState"].flatMap((key) => [
    [key, () => kept[key]],
    [`save${key[0].toUpperCase()}${key.slice(1)}`, (value) => void (kept[key] = value)],
  ]);
  return {
    ...Object.fromEntries(pairs),
    kept,
    redirectUrl,
    clientMetadata: { client_name: name, redirect_uris: [redirectUrl] },
    redirectToAuthorization: (url) => void (kept.address = url.href),
  };
}

/** Gives the query that the client gets. */
async function consent(address, name) {
  await page.goto(address);
  if ((await heading(page)) === "Sign in") {
    await follow(page.getByRole("link", { name: "Continue with" }));
    await submit(page, "Enter", { Name: "ops" });
  }
  assert.match(await page.locator("main").innerText(), new RegExp(`${name} wants.*ops@example.test`, "s"));
  await assertAccessible(page);
  await page.getByLabel("reader").check();
  await submit(page, "Allow");
  return new URL(page.url()).searchParams;
}

async function lastCaller() {
  const entries = (await gateway.cli("audit", "export")).split("\n").map((line) => JSON.parse(line));
  const { subject, actor } = entries.findLast((entry) => entry.action === "tool.run");
  return [subject, actor];
}

describe("OAuth", () => {
  before(async () => {
    [provider, callback] = await Promise.all([listen(), listen((_, response) => response.end("Done"))]);
    gateway = await startGateway({
      OIDC_ISSUER: provider.url,
      OIDC_CLIENT_ID: "gatehouse",
      OIDC_CLIENT_SECRET: SECRET,
      OIDC_ROLES: "ops=operator",
      OIDC_AUDIENCE: AUDIENCE,
      OIDC_AGENTS: "ci=reader",
    });
    provide(provider, gateway.url);
    await gateway.cli("apply", gateway.save("gatehouse.yaml", CONFIGURATION));
    browser = await launch();
    page = await browser.newPage();
  });

  after(() => Promise.all([browser?.close(), gateway?.stop(), provider?.stop(), callback?.stop()]));

  const typescript = [
    ["typescript-1", Client, StreamableHTTPClientTransport, {}, (query) => query.get("code")],
    ["typescript-2", v2.Client, v2.StreamableHTTPClientTransport, { versionNegotiation: { mode: "auto" } }, (query) => query],
  ];
  for (const [name, SdkClient, Transport, options, answerIn] of typescript) {
    test(`${name}: from the URL alone to a call, a refresh and a revocation`, async (t) => {
      const authProvider = memory(name);
      const newClient = () => new SdkClient({ name, version: "1.0.0" }, options);
      const newTransport = () => new Transport(new URL("/mcp", gateway.url), { authProvider });
      const refused = newTransport();
      await assert.rejects(newClient().connect(refused));
      await refused.finishAuth(answerIn(await consent(authProvider.kept.address, name)));

      const client = newClient();
      await client.connect(newTransport());
      t.after(() => client.close());
      const call = async () => (await client.callTool({ name: TOOL, arguments: {} })).content[0].text;
      assert.match(await call(), /intern/);
      assert.deepEqual(await lastCaller(), ["agent:reader@default/dev", "user:ops@example.test"]);

      const first = authProvider.kept.tokens;
      authProvider.kept.tokens = { ...first, access_token: "stale" };
      assert.match(await call(), /intern/);
      assert.notEqual(authProvider.kept.tokens.refresh_token, first.refresh_token);

      await page.goto(`${gateway.url}/linked`);
      await assertAccessible(page);
      await submit(page, `Revoke ${name}`);
      await assert.rejects(call());
    });
  }

  test("python: from the URL alone to a call", async (t) => {
    const args = [join(import.meta.dirname, "python_oauth.py"), `${gateway.url}/mcp`, "python", TOOL];
    const child = spawn(join(import.meta.dirname, ".venv/bin/python"), args, { env: {}, stdio: ["ignore", "pipe", "inherit"] });
    t.after(() => child.kill());
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    await consent((await lines.next()).value, "python");
    assert.match(JSON.parse((await lines.next()).value).content[0].text, /intern/);
  });

  test("saying no needs no agent, and tells the client", async () => {
    const authProvider = memory("unwanted");
    await v2.auth(authProvider, { serverUrl: `${gateway.url}/mcp` });
    await page.goto(authProvider.kept.address);
    await submit(page, "Deny");
    assert.equal(new URL(page.url()).searchParams.get("error"), "access_denied");
  });

  test("a person connects their own account at an upstream, which is another Gatehouse behind a proxy", async (t) => {
    const proxy = await listen((asked, reply) => {
      const relay = (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers));
      asked.pipe(request(far.url + asked.url, { method: asked.method, headers: asked.headers }, relay).on("error", () => reply.destroy()));
    });
    // Another name, or the two would share their cookies.
    const publicUrl = proxy.url.replace("127.0.0.1", "localhost");
    const far = await startGateway({ GATEHOUSE_PUBLIC_URL: publicUrl });
    t.after(() => (proxy.stop(), far.stop()));
    await far.cli("apply", far.save("gatehouse.yaml", CONFIGURATION));
    const connections = { far: { url: `${publicUrl}/mcp`, auth: { mode: "personal" } } };
    await gateway.cli("apply", gateway.save("far.yaml", { connections }));
    await page.goto(await far.cli("login-link"));
    await submit(page, "Sign in");

    await page.goto(`${gateway.url}/linked`);
    await submit(page, "Connect your far account");
    await page.getByLabel("reader").check();
    await submit(page, "Allow");
    assert.match(await page.getByRole("listitem").filter({ hasText: publicUrl }).innerText(), /Connected/);
    await assertAccessible(page);

    await submit(page, "Disconnect your far account");
    assert.match(await far.cli("audit", "export"), /"grant\.revoke"/);
  });

  test("the provider's own access token acts as the mapped agent, for its audience alone", async () => {
    const run = async (resource) => {
      const body = new URLSearchParams({ grant_type: "client_credentials", resource });
      const login = { authorization: `Basic ${btoa(`ci:${SECRET}`)}` };
      const { access_token } = await (await fetch(`${provider.url}/token`, { method: "POST", body, headers: login })).json();
      const headers = { authorization: `Bearer ${access_token}` };
      return fetch(`${gateway.url}/.well-known/mcp/run`, { method: "POST", headers, body: JSON.stringify({ name: TOOL }) });
    };
    assert.equal((await run(AUDIENCE)).status, 200);
    assert.deepEqual(await lastCaller(), ["agent:reader@default/dev", "jwt:ci"]);
    assert.match(await (await run("https://other.example/mcp")).text(), /another audience/);
  });
});

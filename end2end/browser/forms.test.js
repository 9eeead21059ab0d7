// What an admin does, with JavaScript off.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { once } from "node:events";
import { test } from "node:test";

import { follow, open, panel, rows, submit, unfold, useDashboard } from "./support/browser.js";
import { SYSTEM_TOOLS } from "./support/house.js";

const MARKUP = `</textarea><img src=x onerror="alert(1)">`;
const dashboard = useDashboard((house) => house.apply(SYSTEM_TOOLS));

async function at(t, address) {
  const page = await dashboard.asSuperuser(t, { javaScriptEnabled: false });
  await page.goto(address);
  return page;
}

const complaint = (page) => page.locator("[aria-invalid] + *").innerText();
const refusal = async (...call) => JSON.parse(await dashboard.house.call(...call)).code;

async function confirm(page, button, fields) {
  await unfold(page, `${button}…`);
  await submit(page, button, fields);
}

/** An MCP server with one tool, which it describes as `server.description` says. */
async function startServer(t) {
  const server = { description: "Reads a note.", credentials: new Set() };
  const http = createServer(async (request, response) => {
    const { id, method } = JSON.parse((await request.toArray()).join("") || "{}");
    server.credentials.add(request.headers.authorization);
    const tools = [{ name: "note", description: server.description, inputSchema: { type: "object" } }];
    const results = {
      "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
      "tools/list": { tools },
    };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
  }).listen(0, "127.0.0.1");
  await once(http, "listening");
  t.after(() => http.close().closeAllConnections());
  return Object.assign(server, { url: `http://127.0.0.1:${http.address().port}/mcp` });
}

test("a connection is told who signs in to its server, and keeps the client's secret", async (t) => {
  const [server, page] = [await startServer(t), await at(t, "/connections?new=http")];
  await unfold(page, "OAuth or personal keys");
  await submit(page, "Connect", { Name: "mail", URL: server.url, "Client secret": "planted-client-secret" });
  assert.match(await complaint(page), /Choose who signs in/);
  await page.getByLabel("Who signs in").selectOption("personal");
  await submit(page, "Connect");
  assert.match(await complaint(page), /client_secret needs one/);
  await submit(page, "Connect", { "Client id": "gatehouse" });
  await unfold(page, "Settings");
  await submit(page, "Save", { Scopes: "read write" });
  assert.doesNotMatch(await page.content(), /planted-client-secret/);
  assert.match(await page.getByLabel("Client secret").inputValue(), /^\$\{secret:/);
  await follow(page.getByRole("link", { name: "Connect an account" }));
  assert.match(await page.locator(".linked").first().innerText(), /mail/);
});

test("a connection keeps its secret, and its changed tool is held until the diff is accepted", async (t) => {
  const [server, page] = [await startServer(t), await at(t, "/connections?new=http")];
  await submit(page, "Connect", { Name: "notes", URL: server.url, "Headers, one a line": MARKUP });
  assert.match(await complaint(page), /Entry 1 has no ":"/);
  assert.equal(await page.getByLabel("Headers, one a line").inputValue(), MARKUP);
  await submit(page, "Connect", { "Headers, one a line": "Authorization: Bearer planted-secret" });
  await unfold(page, "Settings");
  await submit(page, "Save", { "Timeout in seconds": "7" });
  server.credentials.clear();
  await submit(page, "Test");
  assert.match(await panel(page).innerText(), /Healthy[^]*The server answers/);
  assert.deepEqual([...server.credentials], ["Bearer planted-secret"]);
  assert.doesNotMatch(await page.content(), /planted-secret/);

  server.description = `Reads a note. ${MARKUP}`;
  await submit(page, "Sync tools");
  await follow(page.getByRole("link", { name: "1 to review" }));
  await open(page, "notes/note");
  assert.match(await page.locator(".added").innerText(), /onerror/);
  await submit(page, "Accept this version");
  assert.match(await panel(page).innerText(), /onerror[^]*Available/);
  assert.equal(await page.locator("img[onerror]").count(), 0);
});

test("a policy is checked, replayed, saved and explained", async (t) => {
  const tool = "system/agentxsuite_list_connections";
  assert.equal(await refusal("intern", tool), "policy_denied");
  const page = await at(t, "/policies?new=policy");
  await submit(page, "Save", { Name: "interns", Rules: "agents: [intern]\nrules:\n  - {effect: allow, tool: x, when: 'a b'}" });
  assert.match(await complaint(page), /^Line 3: rules\[0\]\.when/);

  await submit(page, "Replay", { Rules: `agents: [intern]\nallow: [${tool}]` });
  assert.match(await panel(page).innerText(), /1 would be decided differently[^]*intern[^]*Deny\s+Allow/);
  assert.equal(await refusal("intern", tool), "policy_denied");
  await submit(page, "Save");
  assert.equal(await refusal("intern", tool), undefined);

  await dashboard.house.apply({ policies: { interns: { agents: ["intern"], approve: [tool] } } });
  await submit(page, "Save", { Rules: "allow: ['*']" });
  assert.match(await panel(page).innerText(), /has changed this policy since/);
  await follow(page.getByRole("link", { name: "Explain a call" }));
  await page.getByLabel("Tool").selectOption(tool);
  await submit(page, "Explain");
  assert.match(await panel(page).innerText(), /Needs approval[^]*interns: approve/);
});

test("an agent's abilities, tokens and kill switch are real", async (t) => {
  const page = await at(t, "/agents");
  await open(page, "reader");
  assert.match(await panel(page).innerText(), /agentxsuite_list_tools\s+Allow[^]*\d tools? (is|are) denied/);
  await unfold(page, "New token");
  await submit(page, "Issue a token", { Label: "laptop" });
  const token = await page.locator(".boxed code").textContent();
  const call = async () => (await dashboard.house.mcp(token, "agentxsuite_list_tools")).text();

  await confirm(page, "Halt", { Reason: "Leaked" });
  assert.match(await call(), /kill switch/);
  await submit(page, "Resume");
  assert.match(await call(), /agentxsuite_list_runs/);
  await submit(page, "Revoke");
  assert.equal((await dashboard.house.mcp(token, "agentxsuite_list_tools")).status, 401);
});

test("a tool is tried, and its price and a budget stop the next call", async (t) => {
  const page = await at(t, "/prices?new=tool");
  await page.getByLabel("Tool", { exact: true }).selectOption("system/agentxsuite_list_agents");
  await submit(page, "Save", { "Dollars for each call": "1,50" });
  assert.match(await complaint(page), /amount of dollars/);
  await submit(page, "Save", { "Dollars for each call": "1.50" });
  await page.goto("/budgets");
  await open(page, "reader");
  await submit(page, "Save", { "Monthly budget in dollars": "2" });

  await page.goto("/tools?search=list_agents");
  await open(page, "list_agents");
  await page.getByLabel("As", { exact: true }).selectOption({ label: "reader" });
  await submit(page, "Run");
  assert.match(await panel(page).innerText(), /The tool answered/);
  await submit(page, "Run");
  assert.match(await panel(page).innerText(), /budget/);
  await page.goto("/budgets");
  assert.match(await rows(page).filter({ hasText: "reader" }).innerText(), /\$1\.50\s+\$2\.00\s+75%/);
});

test("a plan is published in two versions, compared and run", async (t) => {
  const page = await at(t, "/plans?new=plan");
  await submit(page, "Publish");
  await follow(page.getByRole("link", { name: "New version" }));
  const source = (await page.getByLabel("agents.md").inputValue()).replace("two sentences", "one sentence");
  await submit(page, "Publish", { "agents.md": source });
  assert.match(await panel(page).innerText(), /published already|never changes/);
  await submit(page, "Publish", { "agents.md": source.replace("0.1.0", "0.2.0") });
  assert.match(await page.locator(".added").last().innerText(), /one sentence/);

  await submit(page, "Start a run");
  while (!/Succeeded/.test(await panel(page).locator(".facts").innerText())) await page.reload();
  assert.match(await panel(page).innerText(), /summary[^]*Nothing needs attention/);
});

test("an organization is founded, staffed and deleted", async (t) => {
  const page = await at(t, "/organizations?new=organization");
  await submit(page, "Create", { Name: "initech" });
  await follow(page.getByRole("link", { name: "Members" }));
  await follow(page.getByRole("link", { name: "Invite" }));
  await submit(page, "Make the link", { Email: "peter@example.com" });
  const guest = await dashboard.visit(t, await page.locator(".boxed code").textContent());
  assert.match(await guest.locator("main").innerText(), /initech/);

  await follow(page.getByRole("link", { name: "Keys" }));
  await follow(page.getByRole("link", { name: "New key" }).first());
  await submit(page, "Make the key", { Name: "script" });
  const headers = { "x-api-key": await page.locator(".boxed code").textContent() };
  const environments = () => fetch(`${dashboard.house.url}/api/v1/environments`, { headers });
  assert.deepEqual((await (await environments()).json()).map((it) => [it.organization.name, it.name]), [["initech", "dev"]]);

  await follow(page.getByRole("link", { name: "Organizations" }));
  await open(page, "initech");
  await confirm(page, "Delete", { "Type its name": "default" });
  assert.match(await complaint(page), /Type "initech"/);
  await submit(page, "Delete", { "Type its name": "initech" });
  assert.equal((await environments()).status, 401);
});

test("a role sees only the controls that it may use", async (t) => {
  const buttons = async (role, address, row) => {
    people[role] ??= await dashboard.asNewMember(t, `${role}@example.com`, role, { javaScriptEnabled: false });
    await people[role].goto(address);
    await open(people[role], row);
    return people[role].locator("main, aside").locator("form button, .primary").allTextContents();
  };
  const people = {};
  assert.deepEqual(await buttons("viewer", "/connections", "system"), []);
  assert.deepEqual(await buttons("operator", "/connections", "system"), ["Test", "Sync tools", "Halt"]);
  assert.deepEqual(await buttons("viewer", "/policies", "reading"), []);
  assert.deepEqual(await buttons("analyst", "/policies", "reading"), ["Replay"]);
  assert.deepEqual(await buttons("analyst", "/agents", "reader"), []);
  assert.equal(await people.viewer.getByRole("link", { name: "Audit log" }).count(), 0);
});

test("the tools to price are in the order of their names", async (t) => {
  const names = await (await at(t, "/prices?new=tool")).getByLabel("Tool", { exact: true }).locator("option").allTextContents();
  assert.ok(names.length > 1);
  assert.deepEqual(names, names.toSorted());
});

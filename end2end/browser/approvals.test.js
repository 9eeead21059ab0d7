import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, submit, useDashboard } from "./support/browser.js";
import { SYSTEM_TOOLS } from "./support/house.js";

let token;
const dashboard = useDashboard(async (house) => {
  await house.apply({ ...SYSTEM_TOOLS, policies: { asking: { agents: ["intern"], approve: ["*_create_agent"] } } });
  token = await house.cli("agent", "token", "intern");
});

/** Starts an MCP call. Resolves, once it is held, with its request's link and a promise of the whole stream. */
async function hold(name) {
  const params = { name: "agentxsuite_create_agent", arguments: { name }, _meta: { progressToken: 1 } };
  const response = await fetch(`${dashboard.house.url}/mcp`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  const [first, whole] = response.body.tee();
  const frame = new TextDecoder().decode((await first.getReader().read()).value);
  return { link: frame.match(/http[^"]+/)[0], ended: new Response(whole).text() };
}

test("a click on Approve releases a waiting call, with JavaScript off", async (t) => {
  const { link, ended } = await hold("new\u200bcomer");
  const page = await dashboard.asSuperuser(t, { javaScriptEnabled: false });
  await page.goto(link);
  assert.match(await page.locator("pre").innerText(), /newU\+200Bcomer/);

  await page.getByLabel("Comment").press("Enter");
  await page.reload();
  await submit(page, "Approve", { Comment: "<b>fine" });
  assert.match(await ended, /"status":"success"/);
  assert.match(await page.getByRole("complementary").innerText(), /user:admin@localhost[^]*<b>fine/);
});

test("an analyst sees a request but cannot decide it, and a rejection reaches the agent", async (t) => {
  const { ended } = await hold("unwanted");
  const analyst = await dashboard.asNewMember(t, "ada@example.com", "analyst");
  await analyst.goto("/approvals");
  await follow(analyst.locator("tbody tr").first());
  assert.match(await analyst.getByRole("complementary").innerText(), /Only admin may approve/);
  assert.equal(await analyst.getByRole("button", { name: /Approve|Reject/ }).count(), 0);

  const admin = await dashboard.asSuperuser(t);
  await admin.goto(analyst.url());
  await assertAccessible(admin);
  await submit(admin, "Reject", { Comment: "We have enough" });
  assert.match(await ended, /rejected.*We have enough/);
  assert.equal(await admin.locator("tbody tr").count(), 0);
});

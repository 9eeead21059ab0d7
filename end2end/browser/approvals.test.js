import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, panel, rows, submit, useDashboard } from "./support/browser.js";
import { SYSTEM_TOOLS } from "./support/house.js";

let token;
const dashboard = useDashboard(async (house) => {
  await house.apply({ ...SYSTEM_TOOLS, policies: { asking: { agents: ["intern"], approve: ["*_create_agent"] } } });
  token = await house.cli("agent", "token", "intern");
});

/** Starts an MCP call. Resolves, once it is held, with its request's link and a promise of the whole stream. */
async function hold(name) {
  const response = await dashboard.house.mcp(token, "agentxsuite_create_agent", { name });
  const [first, whole] = response.body.tee();
  const frame = new TextDecoder().decode((await first.getReader().read()).value);
  return { link: frame.match(/http[^"]+/)[0], ended: new Response(whole).text() };
}

test("a click on Approve releases a waiting call, with JavaScript off", async (t) => {
  const { link, ended } = await hold("new\u200bcomer");
  const page = await dashboard.asSuperuser(t, { javaScriptEnabled: false });
  await page.goto(link);
  assert.match(await page.locator("pre").first().innerText(), /newU\+200Bcomer/);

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
  await admin.goto("/approvals");
  assert.equal(await rows(admin).count(), 0);
});

test("the queue is live and works by keyboard, and no arrival or decision moves the open row", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/approvals");
  const [count, press] = [page.locator("#waiting"), (key) => Promise.all([page.waitForNavigation(), page.keyboard.press(key)])];
  assert.ok(await count.isHidden());
  const [first, second] = [await hold("first"), await hold("second")];
  await rows(page).nth(1).waitFor();
  await press("j");
  await press("j");
  assert.match(await panel(page).innerText(), /"second"/);
  const place = () => page.locator("tr[aria-current]").boundingBox();
  const before = await place();

  const third = await hold("third");
  await dashboard.house.cli("approvals", "reject", first.link.split("/").pop());
  await Promise.all([rows(page).nth(2).waitFor(), page.locator("tr.gone").waitFor(), count.getByText("2").waitFor()]);
  assert.deepEqual(await place(), before);

  await page.keyboard.press("c");
  await page.keyboard.type("a fair request");
  await page.keyboard.press("Escape");
  await press("a");
  assert.match(await second.ended, /"status":"success"/);
  assert.match(await panel(page).innerText(), /a fair request/);
  await press("j");
  await press("r");
  assert.match(await third.ended, /rejected/);
});

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, useDashboard } from "./support/browser.js";
import { WIDE, answer, drag, drawEdge, edge, middleOf, node, open, press, settled } from "./support/designer.js";
import { SYSTEM_TOOLS } from "./support/house.js";

const PROSE = "\n# Census\n\nAnn's *own* words, <b>as typed</b>.\n\n## Agent: count\n\nCount the agents.\n";
const PLAN = `---
apiVersion: openagentix.io/v1alpha1
kind: Agent
name: census
version: 1.0.0
owner: ann # ask her first
agents:
  - id: count
    provider: simulated
    model: small
---
${PROSE}`;

let api;
const dashboard = useDashboard(async (house) => {
  await house.apply(SYSTEM_TOOLS);
  const headers = { authorization: `Bearer ${await house.cli("key", "add", "tests", "--role", "admin")}`, "content-type": "application/json" };
  api = async (path, body) => (await fetch(`${house.url}/api/v1${path}`, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) })).json();
  await api("/plans", { source: PLAN });
});

const sourceShown = async (page) => (await api(`/plans/${new URL(page.url()).pathname.split("/").pop()}`)).source;

test("a plan is edited on the canvas, and publishing keeps its author's prose", async (t) => {
  const page = await open(await dashboard.asSuperuser(t, WIDE));
  await node(page, "plan:dev/census").click();
  await follow(page.getByRole("link", { name: "Open", exact: true }));
  await settled(page);
  assert.ok(await page.getByRole("button", { name: "Publish" }).isDisabled());

  await drag(page, await middleOf(page.getByRole("link", { name: "New step" })), { x: 900, y: 640 });
  await answer(page, "Add step", { Name: "report", Instructions: "Write it up." });
  await drawEdge(page, "step:count", "step:report");
  await drawEdge(page, "step:report", "step:count");
  assert.match(await page.getByRole("alert").innerText(), /would make a loop/);
  await press(page, "Control+z");
  assert.equal(await edge(page, "handover step:count > step:report").count(), 0);
  await press(page, "Control+Shift+z");

  await node(page, "step:report").click();
  await page.getByRole("link", { name: "Edit…" }).click();
  await answer(page, "Save", { Model: "large", When: "steps.count.output ==" });
  assert.equal(await page.getByLabel("Model").inputValue(), "large");
  await assertAccessible(page);
  await answer(page, "Save", { When: "steps.count.output != ''" });
  await page.getByRole("link", { name: "Grant…" }).click();
  await answer(page, "Grant", { Tool: "system/agentxsuite_list_runs", Approval: "required" });

  await open(page, page.url());
  await page.getByRole("button", { name: "Publish" }).click();
  await settled(page);
  assert.match(await page.getByRole("dialog").innerText(), /\+ +- id: report[^]*\+## Agent: report/);
  await assertAccessible(page);
  await answer(page, "Publish", { Version: "2.0.0" });
  const source = await sourceShown(page);
  assert.ok(source.endsWith(`---\n${PROSE}\n## Agent: report\n\nWrite it up.\n`), source);
  assert.match(source, /kind: AgentPipeline\nname: census\nversion: 2.0.0\nowner: ann # ask her first\n/);
  assert.match(source, /model: large\n +input: {from: \[count\]}\n +when: .*\n +tools:\n +- {server: system, .*approval: required}/);
  await assertAccessible(page);

  await press(page, "Control+z");
  await answer(page, "Publish");
  assert.equal(await sourceShown(page), PLAN.replace("1.0.0", "2.1.0"));
});

test("leaving asks first only while it would lose a draft", async (t) => {
  const { results: [latest] } = await api("/plans");
  const page = await open(await dashboard.asSuperuser(t, WIDE), `/designer/plans/${latest.id}`);
  const leave = (from) => from.getByRole("link", { name: "Agents", exact: true });
  await page.getByRole("link", { name: "New step" }).click();
  await answer(page, "Add step", { Name: "draft", Instructions: "Not yet." });
  const address = page.url();

  const asked = page.waitForEvent("dialog").then((dialog) => dialog.dismiss().then(() => dialog.type()));
  await leave(page).click({ noWaitAfter: true });
  assert.deepEqual([await asked, page.url()], ["beforeunload", address]);

  await page.getByRole("link", { name: "Discard" }).click();
  await settled(page);
  for (const carefree of [page, await open(await dashboard.asSuperuser(t, WIDE), address)]) {
    carefree.on("dialog", (dialog) => dialog.dismiss());
    await follow(leave(carefree));
  }
});

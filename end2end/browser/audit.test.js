import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { follow, open, panel, rows, submit, unfold, useDashboard } from "./support/browser.js";
import { SYSTEM_TOOLS } from "./support/house.js";

const dashboard = useDashboard(async (house) => {
  await house.apply(SYSTEM_TOOLS);
  await house.call("reader", "system/agentxsuite_get_agent", { agent_name: "needle" });
  await house.call("intern", "system/agentxsuite_list_tools");
  await house.call("intern", "=cmd()");
});

const actions = (page) => page.locator("td.lead").allInnerTexts();

async function download(page, format) {
  await unfold(page, "Export");
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: format }).click()]);
  await unfold(page, "Export");
  return file.path();
}

for (const javaScriptEnabled of [true, false]) {
  test(`entries are searched, filtered, opened and exported, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async (t) => {
    const page = await dashboard.asSuperuser(t, { javaScriptEnabled });
    await page.goto("/audit");
    await submit(page, "Filter", { Search: "NEEDLE", Action: "tool.run" });
    assert.deepEqual(await actions(page), ["tool.run"]);
    await open(page, "tool.run");
    assert.match(await panel(page).innerText(), /agent:reader@default\/dev[^]*Allow[^]*reading: allow[^]*"needle"[^]*Hash\s+[0-9a-f]{64}/);
    await follow(page.getByRole("link", { name: "All entries of its run" }));
    assert.deepEqual(await actions(page), ["tool.run.failed", "tool.run"]);

    await page.goto("/audit?decision=deny");
    await submit(page, "Filter", { Actor: "admin@" });
    assert.deepEqual(await actions(page), ["tool.run.denied", "tool.run.denied"]);
    const csv = (await readFile(await download(page, "CSV"), "utf8")).trim().split("\n");
    assert.equal(csv.length, 3);
    assert.match(csv[2], /,'=cmd\(\),/);
    const lines = (await readFile(await download(page, "NDJSON"), "utf8")).trim().split("\n");
    assert.deepEqual(lines.map((line) => JSON.parse(line).decision), ["deny", "deny"]);

    const counts = await page.locator(".histogram a").evaluateAll((bars) => bars.map((bar) => parseInt(bar.title)));
    assert.equal(counts.reduce((sum, count) => sum + count), 2);
    await follow(page.locator(".histogram a").first());
    assert.equal(await rows(page).count(), counts[0]);
  });
}

test("new entries appear by themselves, but not under an open one", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/audit?search=arrival");
  await dashboard.house.call("intern", "first-arrival");
  await open(page, "first-arrival");
  assert.equal(await page.locator("#entries").count(), 0);
});

test("the chain verifies on the page, and its export does offline", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/audit");
  await follow(page.getByRole("link", { name: "Verify the chain" }));
  await submit(page, "Sign a checkpoint");
  const checkpoint = JSON.parse(await page.locator(".boxed code").textContent());
  const verify = async (given) => {
    await submit(page, "Verify every entry", { "A checkpoint kept elsewhere": JSON.stringify(given) });
    return page.locator(".answer").innerText();
  };
  assert.match(await verify(checkpoint), /The chain is intact/);
  assert.match(await verify({ ...checkpoint, sequence: checkpoint.sequence - 1 }), /has been changed/);
  await dashboard.house.cli("audit", "verify", await download(page, "The whole chain"), "--key", checkpoint.public_key);
});

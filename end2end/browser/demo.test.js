// The pages with the demo's data.

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, open, panel, rows, submit, useDashboard } from "./support/browser.js";

const dashboard = useDashboard(undefined, "--demo");

/** Each page, and after `>` what to click on it. */
const PAGES = `/ /start /ask /approvals>tr /calls>tr /runs>tr /audit>tr /audit?new=check /costs /budgets>tr /prices?new=model
  /connections>tr /connections?new=stdio /tools>tr /agents>tr /policies>tr /policies?new=question /plans>tr /providers?new=provider
  /members>tr /keys>tr /environments>tr /organizations>tr /safeguards /configuration /account`.split(/\s+/);

async function check(page, isNarrow) {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
  // On a phone, a panel is all that shows, and a wide screen has checked it.
  if (!isNarrow || (await panel(page).count()) === 0) await assertAccessible(page);
}

for (const [screen, viewport] of Object.entries({ wide: { width: 1440, height: 900 }, narrow: { width: 360, height: 740 } })) {
  test(`every page fits a ${screen} screen and passes axe in both themes`, async (t) => {
    const page = await dashboard.asSuperuser(t, { viewport });
    for (const [address, opens] of PAGES.map((entry) => entry.split(">"))) {
      assert.equal((await page.goto(address)).status(), 200, address);
      if (opens && screen === "narrow") await check(page, true);
      if (opens) await follow(rows(page).first());
      await page.locator("aside details").evaluateAll((folded) => folded.forEach((it) => (it.open = true)));
      await check(page, screen === "narrow");
    }
  });
}

test("the charts draw the table's figures, for each period and grouping", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/costs");
  for (const [period, grouping, days] of [["7 days", "Model", 7], ["90 days", "Environment", 90], ["30 days", "Tool", 30]]) {
    await follow(page.getByRole("link", { name: period }));
    await follow(page.getByRole("navigation", { name: "Group by" }).getByRole("link", { name: grouping }));
    await page.locator("canvas").nth(2).waitFor();
    const [trend, bars] = await page.locator(".chart").evaluateAll((charts) => charts.map((it) => echarts.getInstanceByDom(it).getOption()));
    assert.equal(trend.xAxis[0].data.length, days);
    const drawn = trend.series.flatMap(({ data }) => data).reduce((sum, cost) => sum + cost);
    assert.equal(`$${drawn.toFixed(2)}`, (await page.locator(".figure").first().innerText()).replace("≥ ", ""));
    assert.equal(bars.yAxis[0].data[0], await page.locator("td.lead").first().innerText());
    await page.locator(".chart").first().hover();
  }
});

test("the amounts along an axis have the same decimals", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/costs");
  await page.locator("canvas").first().waitFor();
  const ticksUpTo = (top) =>
    page.locator(".chart").first().evaluate((element, top) => {
      const chart = echarts.getInstanceByDom(element);
      chart.setOption({ series: [{ type: "bar", data: [top] }] }, { replaceMerge: "series" });
      return chart.getZr().storage.getDisplayList(true).map(({ style }) => style.text).filter((text) => text?.startsWith("$")).join(" ");
    }, top);
  assert.equal(await ticksUpTo(2.4), "$0 $0.50 $1.00 $1.50 $2.00 $2.50");
  assert.equal(await ticksUpTo(0.024), "$0 $0.005 $0.010 $0.015 $0.020 $0.025");
  assert.equal(await ticksUpTo(2400), "$0 $500 $1,000 $1,500 $2,000 $2,500");
});

test("an unpriced model offers to add its price, and a total leads to the entries that sum to it", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/costs?by=model");
  const unpriced = rows(page).filter({ hasText: "Unpriced" });
  const model = await unpriced.locator("td.lead").innerText();
  await follow(unpriced.getByRole("link", { name: "Add the price" }));
  assert.equal(await page.getByLabel("Model", { exact: true }).inputValue(), model);

  await page.goto("/costs?by=model");
  const amounts = (cells) => cells.evaluateAll((all) => all.map((it) => Math.round(1e9 * it.title.slice(1))));
  const row = rows(page).filter({ hasText: "simulated" });
  const [total] = await amounts(row.locator("td:last-child [title^='$']"));
  await follow(row);
  const parts = await amounts(page.locator("td:last-child [title^='$']"));
  assert.ok(parts.length > 1);
  assert.equal(parts.reduce((sum, part) => sum + part), total);
});

test("a run's timeline follows it through its approval", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/runs?status=awaiting_approval");
  await open(page, "ticket-triage");
  const titles = () => page.locator(".timeline .clipped").allInnerTexts();
  assert.deepEqual((await titles()).filter((title) => !title.includes("/")), ["Started", "research", "analysis", "action"]);
  const request = await page.getByRole("link", { name: "A request for approval" }).getAttribute("href");
  await dashboard.house.cli("approvals", "approve", new URL(request, page.url()).searchParams.get("open"));
  await page.locator(".timeline").getByText("Succeeded").waitFor();
  assert.ok((await titles()).includes("helpdesk/create_support_ticket"));
});

test("the agent answers from the data, and says who answered", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/ask");
  await submit(page, "Ask", { "What do you need?": await page.getByLabel("What do you need?").getAttribute("placeholder") });
  assert.match(await page.locator(".answer").innerText(), /Asha Raman[^]*untrusted[^]*built-in planner/);
});

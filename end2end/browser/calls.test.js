import assert from "node:assert/strict";
import { test } from "node:test";

import { choose, follow, heading, open, panel, rows, submit, useDashboard } from "./support/browser.js";
import { PASSWORD, SYSTEM_TOOLS } from "./support/house.js";

const MARKUP = `<img src=x onerror="alert(1)"><b>bold`;

const dashboard = useDashboard(async (house) => {
  await house.apply(SYSTEM_TOOLS);
  await house.call("reader", "system/agentxsuite_get_agent", { agent_name: "intern" });
  await house.call("reader", "system/agentxsuite_get_agent", { agent_name: "nobody" });
  await house.call("intern", "system/agentxsuite_list_tools");
});

const column = (page, name) => page.locator(`td.${name}`).allInnerTexts();

async function atCalls(visiting) {
  const page = await visiting;
  await page.goto("/calls");
  return page;
}

/** The same tools in a place of their own, so that a test sees only its calls. */
async function furnish(organization, environment) {
  await dashboard.house.apply({ organization, environment, ...SYSTEM_TOOLS });
  return ["--org", organization, "--env", environment];
}

for (const javaScriptEnabled of [true, false]) {
  test(`calls are listed, filtered and opened, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async (t) => {
    const page = await atCalls(dashboard.asSuperuser(t, { javaScriptEnabled }));
    assert.deepEqual(await column(page, "status"), ["Denied", "Failed", "Succeeded"]);
    assert.equal((await column(page, "time"))[0].endsWith("UTC"), !javaScriptEnabled);

    await choose(page, "Agent", "reader");
    assert.deepEqual(await column(page, "status"), ["Failed", "Succeeded"]);
    await choose(page, "Outcome", "Succeeded");
    await open(page, "get_agent");
    await page.reload();
    assert.equal(await rows(page).count(), 1);
    await panel(page).locator(".timeline summary").click();
    const detail = await panel(page).innerText();
    for (const part of ["user:admin@localhost", "reading", '"agent_name": "intern"', "structuredContent", "answered"]) {
      assert.ok(detail.includes(part), `${part} is missing from:\n${detail}`);
    }

    await follow(page.getByRole("link", { name: "Close" }));
    assert.equal(await panel(page).count(), 0);
    await choose(page, "Outcome", "Denied");
    await follow(page.getByRole("link", { name: "Clear the filters" }));
    assert.equal(await rows(page).count(), 3);
  });
}

test("forms work with JavaScript off", async (t) => {
  const page = await dashboard.asNewMember(t, "ada@example.com", "viewer", { javaScriptEnabled: false });
  await page.goto("/account");
  await submit(page, "Save profile", { "First name": MARKUP });
  assert.equal(await page.getByLabel("First name").inputValue(), MARKUP);
  await submit(page, "Sign out");
  await submit(page, "Sign in", { Email: "ada@example.com", Password: PASSWORD });
  assert.equal(await page.locator(".user a").innerText(), MARKUP);
});

test("a run's id is copied, and Escape closes the panel", async (t) => {
  const page = await atCalls(dashboard.asSuperuser(t, { permissions: ["clipboard-read", "clipboard-write"] }));
  await open(page, "Denied");
  await page.getByRole("button", { name: "Copy the run's id" }).click();
  await page.locator(".copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), new URL(page.url()).searchParams.get("open"));
  await page.keyboard.press("Escape");
  await panel(page).waitFor({ state: "detached" });
});

test("Escape leaves a panel open while a choice or a tick in it is unsaved", async (t) => {
  const page = await dashboard.asSuperuser(t);
  const closesOnEscape = () =>
    page.evaluate(() => {
      let isClosed = false;
      document.querySelector("[data-on-escape]").click = () => (isClosed = true);
      document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape", bubbles: true }));
      return isClosed;
    });
  await page.goto("/providers?new=provider");
  assert.equal(await closesOnEscape(), true);
  await page.getByLabel("API", { exact: true }).selectOption("simulated");
  assert.equal(await closesOnEscape(), false);

  await page.goto("/policies?new=policy");
  await panel(page).getByRole("checkbox").check();
  assert.equal(await closesOnEscape(), false);
});

test("a page stops saying that it is live when its session ends", async (t) => {
  const page = await dashboard.asSuperuser(t);
  await page.goto("/calls");
  await page.context().clearCookies();
  await page.locator("html[data-offline]").waitFor();
});

test("a viewer sees the call but not its arguments or result", async (t) => {
  const page = await atCalls(dashboard.asNewMember(t, "grace@example.com", "viewer"));
  await open(page, "Failed");
  assert.match(await panel(page).innerText(), /need the analyst role/);
  assert.doesNotMatch(await page.content(), /nobody/);
});

test("markup stays text, invisible characters show, and numbers keep their digits", async (t) => {
  const place = await furnish("default", "markup");
  const input = `{${JSON.stringify(MARKUP)}: "</pre><script>alert(1)</script>a\u202eb\u{e0041}", "n": 1.10}`;
  await dashboard.house.call("reader", `${MARKUP}\u200b`, input, ...place);
  const page = await atCalls(dashboard.asSuperuser(t));
  await choose(page, "Environment", "markup");
  assert.deepEqual(await column(page, "lead"), [`${MARKUP}U+200B`]);
  await open(page, "bold");
  const shown = await page.locator("pre").first().innerText();
  assert.ok(shown.includes('"</pre><script>alert(1)</script>aU+202EbU+E0041",\n  "n": 1.10'), shown);
  assert.equal(await page.locator("body :is(script, b, img[onerror])").count(), 0);
});

test("another organization and its runs are not found", async (t) => {
  await dashboard.house.call("reader", "system/agentxsuite_list_tools", {}, ...(await furnish("acme", "prod")));
  const superuser = await atCalls(dashboard.asSuperuser(t));
  await choose(superuser, "Organization", "acme");
  await open(superuser, "list_tools");
  const run = new URL(superuser.url()).searchParams.get("open");

  const page = await atCalls(dashboard.asNewMember(t, "alan@example.com", "admin"));
  for (const address of [`/calls?org=acme&open=${run}`, `/calls?open=${run}`, "/?org=acme"]) {
    assert.equal((await page.goto(address)).status(), 404);
    assert.equal(await heading(page), "Not found");
  }
});

test("an empty page says what to do next, and a long one pages by cursor", async (t) => {
  const place = await furnish("default", "busy");
  const page = await atCalls(dashboard.asSuperuser(t));
  await choose(page, "Environment", "busy");
  assert.match(await page.getByRole("link", { name: "Get started" }).getAttribute("href"), /^\/start\?.*env=busy/);

  const call = () => dashboard.house.call("reader", "system/agentxsuite_list_agents", {}, ...place);
  for (let count = 0; count < 52; count++) await call();
  await page.reload();
  assert.equal(await rows(page).count(), 50);
  await call();
  await follow(page.getByRole("link", { name: "Older" }));
  assert.equal(await rows(page).count(), 2);
  await follow(page.getByRole("link", { name: "Newest" }));
  assert.equal(await rows(page).count(), 50);
});

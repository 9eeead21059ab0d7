import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, submit, useDashboard } from "./support/browser.js";
import { SYSTEM_TOOLS } from "./support/house.js";

const dashboard = useDashboard(async (house) => {
  await house.apply(SYSTEM_TOOLS);
  await house.apply({ environment: "unused" });
  await house.call("reader", "system/agentxsuite_list_agents", { enabled_only: true });
  await house.call("reader", "system/agentxsuite_get_agent", { agent_name: `a\u200b${"long".repeat(80)}` });
  await house.call("intern", "system/agentxsuite_list_tools");
});

async function check(page) {
  await assertAccessible(page);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}

for (const [screen, viewport] of Object.entries({ wide: { width: 1440, height: 900 }, narrow: { width: 360, height: 740 } })) {
  test(`a stranger's pages fit a ${screen} screen and pass axe in both themes`, async (t) => {
    const page = await dashboard.visit(t, "/sign-in", { viewport });
    await submit(page, "Sign in", { Email: "nobody@example.com", Password: "a wrong one" });
    await check(page);
    await page.goto(await dashboard.house.invite(`${screen}@example.com`, "viewer"));
    await submit(page, "Create account", { Password: "short", "Repeat the password": "short" });
    await check(page);
    await page.goto("/nowhere");
    await check(page);
  });

  test(`long text and empty pages fit a ${screen} screen and pass axe in both themes`, async (t) => {
    const page = await dashboard.asSuperuser(t, { viewport });
    await page.goto("/calls");
    await page.locator("summary", { hasText: "Outcome" }).click();
    await check(page);
    for (const hasText of ["Succeeded", "Failed", "Denied"]) {
      await page.goto("/calls");
      await follow(page.locator("tbody tr", { hasText }));
      await check(page);
    }
    for (const address of ["/?env=unused", "/tools?env=unused", "/calls?outcome=running", "/account?saved=profile"]) {
      await page.goto(address);
      await check(page);
    }
  });
}

import assert from "node:assert/strict";
import { test } from "node:test";

import { follow, heading, open, panel, rows, submit, useDashboard } from "./support/browser.js";
import { BINARY } from "./support/house.js";

const dashboard = useDashboard();

test("the first five minutes: import, an agent, its first call, and an approved write", async (t) => {
  const page = await dashboard.asSuperuser(t, { permissions: ["clipboard-read", "clipboard-write"] });
  assert.equal(await heading(page), "Get started");

  await submit(page, "Import servers", { "MCP file": "{ oops" });
  assert.match(await page.locator("[aria-invalid] + *").innerText(), /line 1/i);
  const file = JSON.stringify({ mcpServers: { crm: { command: BINARY, args: ["demo-server", "crm"] } } }, null, 2);
  // As a Windows editor saves it.
  const buffer = Buffer.from(`\ufeff${file.replaceAll("\n", "\r\n")}`);
  await page.getByLabel("Open a file").setInputFiles({ name: "claude_desktop_config.json", mimeType: "application/json", buffer });
  await page.waitForFunction(() => document.querySelector("textarea").value.includes("crm"));
  await submit(page, "Import servers");
  assert.match(await page.locator("#servers").innerText(), /crm\s+Healthy\s+3 tools/);

  await submit(page, "Add the agent", { Name: "claude" });
  await page.getByRole("button", { name: "Copy the snippet" }).first().click();
  await page.locator(".copied").waitFor();
  const { url, headers } = JSON.parse(await page.evaluate(() => navigator.clipboard.readText())).mcpServers.gatehouse;
  assert.equal(url, `${dashboard.house.url}/mcp`);
  const token = headers.Authorization.replace("Bearer ", "");

  assert.match(await (await dashboard.house.mcp(token, "crm__search_customers", { query: "Asha" })).text(), /Asha Raman/);
  await rows(page).filter({ hasText: "crm/search_customers" }).waitFor();
  assert.ok(await page.getByRole("button", { name: "Copy the token" }).isVisible(), "the token stays while the call arrives");

  const write = await dashboard.house.mcp(token, "crm__export_customer_snapshot", { customer_id: "C-1001" });
  await page.locator("#waiting", { hasText: "1" }).waitFor();
  await follow(page.getByRole("link", { name: "Approvals" }));
  await open(page, "claude");
  assert.match(await panel(page).innerText(), /claude-rules[^]*"C-1001"/);
  await submit(page, "Approve");
  assert.match(await write.text(), /Asha Raman/);

  await page.goto("/");
  assert.equal(await heading(page), "Overview");
  assert.match(await rows(page).first().innerText(), /claude\s+crm\/export_customer_snapshot\s+Succeeded\s+claude-rules.*admin@localhost/);
});

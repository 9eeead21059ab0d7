// Chromium, watched: a console error or a request to another origin fails the test that caused it.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PASSWORD, startHouse } from "./house.js";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launch() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: FLAGS });
}

/** One server and one browser for a file's tests. Each `visit` is a new person, with no cookies. */
export function useDashboard(prepare = async () => {}, ...serverOptions) {
  let browser;
  const dashboard = {
    house: undefined,

    async visit(test, address, options = {}) {
      const { url } = dashboard.house;
      const context = await browser.newContext({ baseURL: url, ...options });
      context.setDefaultTimeout(15_000);
      const page = await context.newPage();
      const complaints = watch(page, url);
      test.after(async () => {
        await context.close();
        assert.deepEqual(complaints, []);
      });
      await page.goto(address);
      return page;
    },

    async asSuperuser(test, options) {
      const page = await dashboard.visit(test, await dashboard.house.link(), options);
      await submit(page, "Sign in");
      return page;
    },

    async asNewMember(test, email, role, options) {
      const page = await dashboard.visit(test, await dashboard.house.invite(email, role), options);
      await submit(page, "Create account", { Password: PASSWORD, "Repeat the password": PASSWORD });
      return page;
    },
  };
  before(async () => {
    dashboard.house = await startHouse(...serverOptions);
    browser = await launch();
    await prepare(dashboard.house);
  });
  after(() => Promise.all([browser?.close(), dashboard.house?.stop()]));
  return dashboard;
}

function watch(page, origin) {
  const [complaints, documents] = [[], new Set()];
  page.on("request", (request) => {
    if (request.isNavigationRequest()) documents.add(request.url());
    if (new URL(request.url()).origin !== origin) complaints.push(`outside request: ${request.url()}`);
  });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => {
    // Chromium also logs the status of a page that refuses on purpose.
    const isRefusal = /status of 4\d\d/.test(message.text()) && documents.has(message.location().url.split("#")[0]);
    if (message.type() === "error" && !isRefusal) complaints.push(message.text());
  });
  return complaints;
}

/** Clicks, and gives the response that the browser ends on. */
export async function follow(locator) {
  const [response] = await Promise.all([locator.page().waitForNavigation(), locator.click()]);
  return response;
}

/** Fills in fields by their labels, and presses a button. */
export async function submit(page, button, fields = {}) {
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
  return follow(page.getByRole("button", { name: button, exact: true }));
}

export async function choose(page, menu, choice) {
  await page.locator("summary", { hasText: menu }).click();
  await follow(page.getByRole("list", { name: menu }).getByRole("link", { name: choice, exact: true }));
}

/** Opens a section or a confirmation that is folded. */
export const unfold = (page, text) => page.locator("summary").getByText(text, { exact: true }).or(page.locator(`summary:text-is("${text}")`)).click();

export const rows = (page) => page.locator("main tbody tr");
export const panel = (page) => page.getByRole("complementary");
export const open = (page, hasText) => follow(rows(page).filter({ hasText }).first());
export const heading = (page) => page.locator("h1").innerText();

export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run());
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const findings = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    assert.deepEqual(findings, [], `${page.url()} in the ${colorScheme} theme`);
  }
}

// Works the designer's canvas as a person would.

import { readFile } from "node:fs/promises";

export const WIDE = { viewport: { width: 1440, height: 900 } };

export const node = (page, key) => page.locator(`[data-node="${key}"]`);
export const edge = (page, key) => page.locator(`[data-edge="${key}"]`);
export const position = (page, key) => page.locator(`[data-card="${key}"]`).getAttribute("transform");

/** Waits until the server has answered all that was asked, and the view has been drawn. */
export async function settled(page) {
  await page.locator(".designer.ready:not([aria-busy=true])").waitFor();
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
}

export async function open(page, address = "/designer") {
  await page.goto(address);
  await settled(page);
  return page;
}

export async function middleOf(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

export async function drag(page, from, to) {
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(to.x, to.y, { steps: 6 });
  await page.mouse.up();
  await settled(page);
}

export async function drawEdge(page, from, to) {
  await drag(page, await middleOf(node(page, from).locator(".port[data-port=out]")), await middleOf(node(page, to)));
}

export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

/** Fills in the open dialog by its labels, and presses one of its buttons. */
export async function answer(page, button, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const field = dialog.getByLabel(label, { exact: true });
    await ((await field.evaluate((it) => it.localName)) === "select" ? field.selectOption(value) : field.fill(value));
  }
  await dialog.getByRole("button", { name: button, exact: true }).click();
  await settled(page);
}

export async function exported(page, format) {
  await page.locator("summary", { hasText: "Export" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText(format, { exact: true }).click()]);
  return readFile(await download.path());
}

import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, follow, submit, useDashboard } from "./support/browser.js";
import { WIDE, answer, drag, drawEdge, edge, exported, middleOf, node, open, position, press, settled } from "./support/designer.js";
import { SYSTEM_TOOLS } from "./support/house.js";

const [INTERN, READER] = ["agent:dev/intern", "agent:dev/reader"];
const MARKUP = "<script>&\u202e";
const tool = (name) => `tool:dev/system/agentxsuite_${name}`;

const dashboard = useDashboard(async (house) => {
  await house.apply({ ...SYSTEM_TOOLS, agents: { ...SYSTEM_TOOLS.agents, [MARKUP]: {} } });
  await house.apply({ environment: "prod", agents: { faraway: {} } });
});

const asAdmin = async (t, options) => open(await dashboard.asSuperuser(t, { ...WIDE, ...options }));
const outcome = async (name) => JSON.parse(await dashboard.house.call("intern", `system/agentxsuite_${name}`)).status;

test("an edge drawn on the canvas turns a denied call into an allowed one, and can be undone and redone", async (t) => {
  const page = await asAdmin(t);
  const [drawn, denied] = [edge(page, `allow ${INTERN} > ${tool("list_tools")}`), await outcome("list_tools")];
  assert.notEqual(denied, "succeeded");
  const still = await position(page, INTERN);

  await drawEdge(page, INTERN, tool("list_tools"));
  assert.match(await page.getByRole("dialog").innerText(), /Denied\s+→\s+Allowed[^]*\+ +- system\/agentxsuite_list_tools/);
  assert.equal(await outcome("list_tools"), denied);
  await assertAccessible(page);
  await answer(page, "Ask for approval");
  assert.match(await page.getByRole("dialog").innerText(), /Denied\s+→\s+Needs approval/);
  await answer(page, "Allow");
  await answer(page, "Apply");
  assert.equal(await outcome("list_tools"), "succeeded");
  assert.deepEqual([await drawn.count(), await position(page, INTERN)], [1, still]);

  await open(page);
  await press(page, "Control+z");
  assert.match(await page.getByRole("dialog").innerText(), /^Undo: [^]*Allowed\s+→\s+Denied/);
  await press(page, "Enter");
  assert.deepEqual([await drawn.count(), await outcome("list_tools")], [0, denied]);
  await press(page, "Control+Shift+z", "Enter");
  assert.equal(await outcome("list_tools"), "succeeded");

  await node(page, INTERN).click();
  await page.getByRole("link", { name: "To agentxsuite_list_tools" }).click();
  await settled(page);
  await press(page, "Delete");
  await answer(page, "Apply");
  assert.equal(await outcome("list_tools"), denied);
});

test("a wildcard lights the tools that it covers, and no others", async (t) => {
  const page = await open(await asAdmin(t), `/designer?open=${READER}`);
  const keys = (selector) => page.locator(selector).evaluateAll((all) => all.map((it) => it.dataset.node));
  const covered = (await keys("a[data-type=tool]")).filter((key) => /\/agentxsuite_(list|get)_/.test(key));
  assert.ok(covered.length > 1);
  assert.deepEqual(await keys("a[data-type=tool].lit"), covered);
});

test("a refused edge says why", async (t) => {
  const page = await asAdmin(t);
  await drawEdge(page, "agent:prod/faraway", tool("list_runs"));
  assert.match(await page.getByRole("alert").innerText(), /is in dev, and nothing in prod can reach/);
  assert.equal(await page.locator(".drawn").count(), 0);
});

test("a move and a group are saved, and arranging is undone in one step", async (t) => {
  const page = await asAdmin(t);
  const [before, start] = [await position(page, READER), await middleOf(node(page, READER))];
  await drag(page, start, { x: start.x - 90, y: start.y - 50 });
  const moved = await position(page, READER);
  assert.notEqual(moved, before);
  const wire = () => edge(page, `bound ${READER} > policy:dev/reading`).locator(".wire").getAttribute("d");
  const numbers = async () => (await wire()).match(/-?[\d.]+/g).map((number) => Math.round(number / 2));
  const stretched = await numbers();

  await node(page, INTERN).click({ modifiers: ["Shift"] });
  await page.getByRole("button", { name: "Group" }).click();
  await answer(page, "Group", { Name: "Support" });
  await open(page);
  assert.deepEqual([await position(page, READER), await page.getByRole("button", { name: "Group Support" }).count()], [moved, 1]);
  assert.ok((await numbers()).every((number, place) => Math.abs(number - stretched[place]) <= 1), "both sides draw an edge alike");

  await page.getByRole("button", { name: "Auto-arrange" }).click();
  await settled(page);
  assert.notEqual(await position(page, READER), moved);
  await press(page, "Control+z");
  assert.equal(await position(page, READER), moved);
  await press(page, "Control+z", "Control+z");
  await open(page);
  assert.deepEqual([await position(page, READER), await page.locator("[data-group]").count()], [before, 0]);
});

test("an agent dragged from the palette stands where it was dropped", async (t) => {
  const page = await asAdmin(t);
  const drop = { x: 420, y: 260 };
  await drag(page, await middleOf(page.getByRole("link", { name: "New agent" })), drop);
  await answer(page, "Review", { Name: "intern" });
  assert.match(await page.getByRole("dialog").innerText(), /Another agent is called/);
  await answer(page, "Review", { Name: "newcomer" });
  await answer(page, "Apply");
  await open(page);
  const { x, y } = await middleOf(node(page, "agent:dev/newcomer"));
  assert.ok(Math.hypot(x - drop.x, y - drop.y) < 20, `it stands at ${x}, ${y}`);

  await press(page, "Control+z", "Enter");
  assert.doesNotMatch(await dashboard.house.cli("export"), /newcomer/);
});

test("a node is moved, opened and joined by keyboard alone", async (t) => {
  const page = await asAdmin(t);
  const at = async () => (await position(page, INTERN)).match(/-?\d+/g).map(Number);
  const [x, y] = await at();
  await node(page, INTERN).focus();
  await press(page, "ArrowRight", "Shift+ArrowDown");
  assert.deepEqual(await at(), [x + 8, y + 40]);
  await press(page, "Control+z", "Control+z", "Enter");
  assert.deepEqual(await at(), [x, y]);
  assert.match(await page.getByRole("link", { name: "Open", exact: true }).getAttribute("href"), /^\/agents\?.*open=[\da-f-]{36}/);

  await press(page, "Escape", "c", "Tab");
  await page.keyboard.type("Policy reading");
  await press(page, "Tab", "Tab", "Enter", "Enter");
  assert.equal(await outcome("list_agents"), "succeeded");
  assert.equal(await page.evaluate(() => document.activeElement.dataset.node), INTERN);
  await press(page, "Control+z", "Enter");
  assert.notEqual(await outcome("list_agents"), "succeeded");
});

test("filters live in the address, and the view zooms, pans and follows the minimap", async (t) => {
  const page = await asAdmin(t);
  const box = () => node(page, READER).boundingBox();
  const first = await box();
  await press(page, "+");
  assert.ok((await box()).width > first.width * 1.2);
  await press(page, "f");
  await drag(page, { x: 900, y: 70 }, { x: 1000, y: 110 });
  assert.ok(Math.abs((await box()).x - first.x - 100) < 10);
  await page.locator(".minimap").click({ position: { x: 160, y: 50 } });
  await settled(page);
  assert.ok((await box()).x < first.x);

  await page.getByLabel("Find a node").fill("READER");
  await page.waitForURL(/search=READER/);
  assert.deepEqual(await page.locator(".node:not(.dimmed)").evaluateAll((all) => all.map((it) => it.dataset.card)), [READER]);
  await page.locator("summary", { hasText: "Types" }).click();
  await follow(page.getByRole("list", { name: "Types" }).getByRole("link", { name: "Tools" }));
  assert.match(page.url(), /search=READER.*hide=tool/);
  assert.equal(await node(page, tool("list_runs")).count(), 0);
});

test("exports hold the graph, and a name stays text", async (t) => {
  const page = await asAdmin(t);
  const svg = String(await exported(page, "SVG"));
  const read = await page.evaluate((text) => {
    const parsed = new DOMParser().parseFromString(text, "image/svg+xml");
    return { tags: [...new Set([...parsed.querySelectorAll("*")].map((it) => it.localName))].sort(), text: parsed.documentElement.textContent };
  }, svg);
  assert.deepEqual(read.tags, ["circle", "path", "rect", "svg", "text"]);
  assert.ok(read.text.includes("<script>&\\u202e") && read.text.includes("agentxsuite_list_runs"), read.text);

  const png = await exported(page, "PNG");
  const colours = await page.evaluate(async (bytes) => {
    const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
    const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
    pen.drawImage(image, 0, 0);
    return new Set(new Uint32Array(pen.getImageData(0, 0, image.width, image.height).data.buffer)).size;
  }, [...png]);
  assert.ok(colours > 100 && png.readUInt32BE(16) === 2 * svg.match(/width="(\d+)"/)[1]);

  const { nodes, positions } = JSON.parse(await exported(page, "JSON"));
  assert.ok(nodes.some(({ name, key }) => name === MARKUP && key in positions));
});

test("with JavaScript off, the graph is shown and a form joins two nodes", async (t) => {
  const page = await dashboard.asSuperuser(t, { ...WIDE, javaScriptEnabled: false });
  await page.goto("/designer");
  await follow(node(page, INTERN));
  await follow(page.getByRole("link", { name: "Join…" }));
  await page.getByLabel("To", { exact: true }).selectOption(tool("list_connections"));
  await submit(page, "Review");
  await submit(page, "Apply");
  assert.equal(await outcome("list_connections"), "succeeded");
  await submit(page, "Undo");
  await submit(page, "Apply");
  assert.notEqual(await outcome("list_connections"), "succeeded");
});

test("an area is selected and moved together, and Escape calls a move off", async (t) => {
  const page = await asAdmin(t);
  const [gate, safeguards] = [await middleOf(node(page, "system:gate")), await middleOf(node(page, "system:safeguards"))];
  const both = async () => [await position(page, "system:gate"), await position(page, "system:safeguards")];
  const before = await both();
  await page.keyboard.down("Shift");
  await drag(page, { x: gate.x, y: gate.y + 45 }, safeguards);
  await page.keyboard.up("Shift");

  await page.mouse.down();
  await page.mouse.move(safeguards.x + 60, safeguards.y + 30, { steps: 3 });
  assert.ok((await both()).every((now, place) => now !== before[place]));
  await page.keyboard.press("Escape");
  await page.mouse.up();
  assert.deepEqual(await both(), before);
});

test("on a phone, a finger pans without moving a node, two zoom, and a tap opens", async (t) => {
  const page = await asAdmin(t, { viewport: { width: 390, height: 800 }, hasTouch: true });
  const screen = await page.context().newCDPSession(page);
  const swipe = async (...moments) => {
    for (const [place, touchPoints] of moments.entries()) await screen.send("Input.dispatchTouchEvent", { type: place ? "touchMove" : "touchStart", touchPoints });
    await screen.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    await settled(page);
  };
  const gate = node(page, "system:gate");
  const [before, first, { x, y }] = [await position(page, "system:gate"), await gate.boundingBox(), await middleOf(gate)];
  await swipe([{ x, y }], [{ x: x + 30, y }], [{ x: x + 60, y: y + 40 }]);
  assert.deepEqual([Math.round((await gate.boundingBox()).x - first.x), await position(page, "system:gate")], [60, before]);
  await swipe(...[30, 45, 60].map((apart) => [-1, 1].map((side, id) => ({ id, x: x + 60 + side * apart, y: y + 40 }))));
  assert.ok((await gate.boundingBox()).width > first.width * 1.5);
  await gate.tap();
  assert.match(await page.getByRole("complementary").innerText(), /Identifies the caller/);
});

test("a viewer can look, and is offered no change", async (t) => {
  const page = await open(await dashboard.asNewMember(t, "vi@example.com", "viewer", WIDE));
  const before = await position(page, READER);
  await node(page, READER).click();
  await press(page, "ArrowRight", "Delete", "c", "a");
  assert.equal(await position(page, READER), before);
  assert.deepEqual(await page.locator(".inspector :is(button, .button), .palette, dialog").allInnerTexts(), ["Open"]);
});

for (const [screen, viewport] of Object.entries({ wide: WIDE.viewport, narrow: { width: 360, height: 740 } })) {
  test(`the designer fits a ${screen} screen and passes axe in both themes`, async (t) => {
    const page = await asAdmin(t, { viewport, hasTouch: true });
    for (const query of ["", `open=${READER}`, "ask=join", "ask=keys"]) {
      await open(page, `/designer?${query}`);
      await assertAccessible(page);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${query} is too wide`);
    }
  });
}

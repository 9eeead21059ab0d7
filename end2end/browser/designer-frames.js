// Measures the designer with 300 cards: `node designer-frames.js`. It is no test, since its figures depend on the machine.

import { launch, submit } from "./support/browser.js";
import { WIDE, open, press, settled } from "./support/designer.js";
import { startHouse } from "./support/house.js";

const [AGENTS, SERVERS, MOVES] = [46, 8, 180];

const many = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, number) => entry(number)));
const at = (sorted, share) => sorted[Math.floor((sorted.length - 1) * share)].toFixed(1);

function configuration(environment) {
  const policy = (number) => ({
    agents: [`agent-${number}`, `agent-${(number * 7 + 3) % AGENTS}`],
    allow: [`server${number % SERVERS}/agentxsuite_list_*`, `server${(number * 3) % SERVERS}/agentxsuite_get_agent`],
    approve: number % 3 ? [] : [`server${number % SERVERS}/agentxsuite_create_agent`],
  });
  return {
    environment,
    connections: many(SERVERS, (number) => [`server${number}`, { url: "agentxsuite://system" }]),
    agents: many(AGENTS, (number) => [`agent-${number}`, {}]),
    policies: many(AGENTS, (number) => [`policy-${number}`, policy(number)]),
  };
}

async function timeRequest(page, address) {
  const times = [];
  while (times.length < 9) {
    const start = performance.now();
    await (await page.request.get(address)).body();
    times.push(performance.now() - start);
  }
  console.log(`${address}: median ${at(times.sort((a, b) => a - b), 0.5)} ms`);
}

/** Sends input at 60 Hz, without waiting for the page to take it, and prints the time between frames. */
async function timeFrames(page, name, { x, y }) {
  const [input, sent] = [await page.context().newCDPSession(page), []];
  await page.waitForTimeout(500);
  await page.mouse.move(x, y);
  if (name !== "zoom") await page.mouse.down();
  await page.evaluate(() => {
    const ticks = (window.ticks = []);
    const tick = (time) => window.ticks === ticks && ticks.push(time) && requestAnimationFrame(tick);
    requestAnimationFrame(tick);
  });
  for (let step = 1; step <= MOVES; step++) {
    const wheel = { type: "mouseWheel", x, y, deltaX: 0, deltaY: Math.cos(step / 20) * 4, modifiers: 2 };
    const move = { type: "mouseMoved", x: x + Math.sin(step / 15) * 150, y: y + Math.sin(step / 23) * 200, button: "left", buttons: 1 };
    sent.push(input.send("Input.dispatchMouseEvent", name === "zoom" ? wheel : move));
    await new Promise((resolve) => setTimeout(resolve, 16));
  }
  await Promise.all(sent);
  const ticks = await page.evaluate(() => [window.ticks, (window.ticks = null)][0]);
  const frames = ticks.slice(1).map((time, place) => time - ticks[place]).sort((a, b) => a - b);
  const mean = ((ticks.at(-1) - ticks[0]) / frames.length).toFixed(1);
  console.log(`${name} at ${await page.locator(".scale").innerText()}: mean ${mean} ms, median ${at(frames, 0.5)}, 95th ${at(frames, 0.95)}`);
  await page.keyboard.press("Escape");
  await page.mouse.up();
  await settled(page);
}

function policyInSight(page) {
  return page.evaluate(() => {
    const boxes = [...document.querySelectorAll("[data-node^=policy]")].map((node) => node.getBoundingClientRect());
    const { x, y, width, height } = boxes.find((box) => box.y > 380 && box.y < 600);
    return { x: x + width / 2, y: y + height / 2 };
  });
}

const [house, browser] = [await startHouse(), await launch()];
try {
  for (const environment of ["dev", "stage", "prod"]) await house.apply(configuration(environment));
  const page = await browser.newPage({ baseURL: house.url, ...WIDE });
  await page.goto(await house.link());
  await submit(page, "Sign in");
  await open(page);
  for (const part of ["card", "node", "edge"]) console.log(`${await page.locator(`[data-${part}]`).count()} ${part}s`);
  for (const address of ["/designer", "/designer?only=json", "/designer?only=arranged"]) await timeRequest(page, address);
  for (const key of ["Escape", "f"]) {
    await press(page, key);
    await timeFrames(page, "drag", await policyInSight(page));
    await timeFrames(page, "pan", { x: 300, y: 400 });
    await timeFrames(page, "zoom", { x: 800, y: 450 });
  }
} finally {
  await Promise.all([browser.close(), house.stop()]);
}

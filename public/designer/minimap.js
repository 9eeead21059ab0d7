// The whole graph in small, with a frame around what is seen. Pressing on it moves the view there.

import * as camera from "./camera.js";
import { around, find, perFrame, root, track } from "./dom.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";

const [WIDTH, HEIGHT, PADDING] = [168, 112, 10];

const minimap = find(".minimap", HTMLElement, root);
const [canvas, frame] = [find("canvas", HTMLCanvasElement, minimap), find("div", HTMLElement, minimap)];

/** From the graph to the minimap. A very tall graph is squeezed, so that its columns stay apart. */
let lens = { x: 0, y: 0, across: 1, down: 1 };

const drawCards = perFrame(() => {
  const [box, pen] = [around([...scene.cards.values()]), canvas.getContext("2d")];
  if (!pen) return;
  [canvas.width, canvas.height] = [WIDTH * devicePixelRatio, HEIGHT * devicePixelRatio];
  if (!box) return;
  const [widest, tallest] = [(WIDTH - 2 * PADDING) / box.width, (HEIGHT - 2 * PADDING) / box.height];
  const down = Math.min(widest, tallest, 0.15);
  const across = Math.min(widest, Math.max(down, 0.1));
  lens = { across, down, x: WIDTH / 2 - (box.x + box.width / 2) * across, y: HEIGHT / 2 - (box.y + box.height / 2) * down };
  const { color, accentColor } = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const { key, x, y, width, height, element } of scene.cards.values()) {
    pen.fillStyle = selection.selected.has(key) ? accentColor : color;
    pen.globalAlpha = element.classList.contains("dimmed") ? 0.25 : 1;
    pen.fillRect(lens.x + x * across, lens.y + y * down, width * across, Math.max(1, height * down));
  }
  drawFrame();
});

function drawFrame() {
  const { x, y, width, height } = camera.seen();
  frame.style.transform = `translate(${lens.x + x * lens.across}px, ${lens.y + y * lens.down}px)`;
  Object.assign(frame.style, { width: `${width * lens.across}px`, height: `${height * lens.down}px` });
}

/** @param {PointerEvent} event */
function goTo({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  camera.centre({ x: (clientX - left - lens.x) / lens.across, y: (clientY - top - lens.y) / lens.down });
}

export function start() {
  ["load", "move"].forEach((name) => scene.changes.addEventListener(name, drawCards));
  selection.changes.addEventListener("change", drawCards);
  camera.changes.addEventListener("change", drawFrame);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCards);
  addEventListener("resize", drawCards);
  minimap.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    goTo(event);
    track(event, goTo, () => {});
  });
}

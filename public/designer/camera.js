// What part of the graph is seen. It moves one layer, so that panning paints nothing anew.

import { find, memory, perFrame, root, viewport } from "./dom.js";

/** @import {Box, Point} from "./dom.js" */
/** @typedef {Point & {scale: number}} View Where the graph's origin is in the viewport, and how large it is drawn. */

const [SMALLEST, LARGEST] = [0.04, 2];
/** Below this, only the cards' shapes and names are drawn. */
const FAR = 0.4;
/** As in the style sheet. The dots keep it at any scale, so that zooming does not paint them anew. */
const DOT_PITCH = 20;
const SETTLING_MILLISECONDS = 160;
/** Room for the legend above, and for the palette below. */
const INSET = { side: 48, top: 64, bottom: 80 };

const [world, dots, scaleLabel] = [".world", ".dots", ".scale"].map((selector) => find(selector, HTMLElement, root));
/** @type {ReturnType<typeof memory<View>>} */
const remembered = memory(`view ${new URLSearchParams(location.search).get("within")}`);

/** @type {View} */
export const view = { x: 0, y: 0, scale: 1 };
export const changes = new EventTarget();

let drawnScale = 0;
let settling = 0;

const draw = perFrame(() => {
  const { x, y, scale } = view;
  world.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
  dots.style.transform = `translate(${Math.round(x) % DOT_PITCH}px, ${Math.round(y) % DOT_PITCH}px)`;
  if (scale !== drawnScale) {
    drawnScale = scale;
    scaleLabel.textContent = `${Math.round(scale * 100)}%`;
  }
  changes.dispatchEvent(new Event("change"));
  clearTimeout(settling);
  settling = setTimeout(settle, SETTLING_MILLISECONDS);
});

let sharpScale = 0;

/** A layer that is promised to move keeps its old pixels when it is scaled. Withdrawing the promise sharpens it. */
function settle() {
  remembered.write(view);
  if (sharpScale === view.scale) return;
  sharpScale = view.scale;
  world.classList.toggle("far", view.scale < FAR);
  world.style.willChange = "auto";
  requestAnimationFrame(() => requestAnimationFrame(() => (world.style.willChange = "transform")));
}

/** @param {Partial<View>} changed */
function set(changed) {
  Object.assign(view, changed);
  draw();
}

/**
 * @param {{clientX: number, clientY: number}} event
 * @returns {Point}
 */
export function pointAt({ clientX, clientY }) {
  const { left, top } = viewport.getBoundingClientRect();
  return { x: (clientX - left - view.x) / view.scale, y: (clientY - top - view.y) / view.scale };
}

/** @returns {Box} */
export function seen() {
  const { x, y, scale } = view;
  return { x: -x / scale, y: -y / scale, width: viewport.clientWidth / scale, height: viewport.clientHeight / scale };
}

/**
 * @param {number} right In pixels of the screen.
 * @param {number} down
 */
export function pan(right, down) {
  set({ x: view.x + right, y: view.y + down });
}

/**
 * @param {number} factor
 * @param {Point} [still] The point of the graph that stays where it is; the middle of the view by default.
 */
export function zoom(factor, still = middleOf(seen())) {
  const scale = Math.min(LARGEST, Math.max(SMALLEST, view.scale * factor));
  set({ scale, x: view.x + still.x * (view.scale - scale), y: view.y + still.y * (view.scale - scale) });
}

/** @param {Point} point */
export function centre({ x, y }) {
  set({ x: viewport.clientWidth / 2 - x * view.scale, y: viewport.clientHeight / 2 - y * view.scale });
}

/**
 * @param {Box | undefined} box
 * @param {number} [smallest] If the box needs a smaller scale than this, its top left corner is shown.
 */
export function fit(box, smallest = SMALLEST) {
  if (!box) return draw();
  const side = Math.min(INSET.side, viewport.clientWidth / 12);
  const [width, height] = [viewport.clientWidth - 2 * side, viewport.clientHeight - INSET.top - INSET.bottom];
  const scale = Math.max(smallest, Math.min(1, width / box.width, height / box.height));
  const [x, y] = [side + Math.max(0, width - box.width * scale) / 2, INSET.top + Math.max(0, height - box.height * scale) / 2];
  set({ scale, x: Math.round(x - box.x * scale), y: Math.round(y - box.y * scale) });
}

/**
 * Pans no farther than it takes to bring the box out from behind the edges and the inspector.
 * @param {Box} box
 */
export function reveal(box) {
  const [frame, inspector] = [viewport.getBoundingClientRect(), root.querySelector(".inspector")?.getBoundingClientRect()];
  const isBeside = inspector && inspector.width < frame.width / 2;
  const right = (isBeside ? inspector.left : frame.right) - frame.left - 16;
  const bottom = inspector && !isBeside ? inspector.top - frame.top - 16 : frame.height - INSET.bottom;
  /** @type {(start: number, length: number, least: number, most: number) => number} */
  const shift = (start, length, least, most) => Math.max(least - start, Math.min(0, most - start - length));
  const { x, y, scale } = view;
  pan(shift(x + box.x * scale, box.width * scale, 16, right), shift(y + box.y * scale, box.height * scale, 48, bottom));
}

/**
 * Returns to the view that this tab last had, if any card is in it.
 * @param {Box[]} cards
 */
export function resume(cards) {
  const last = remembered.read();
  if (last) set(last);
  return last !== null && cards.some((card) => overlap(card, seen()));
}

/**
 * @param {Box} one
 * @param {Box} other
 */
export function overlap(one, other) {
  const sharesWidth = one.x < other.x + other.width && other.x < one.x + one.width;
  return sharesWidth && one.y < other.y + other.height && other.y < one.y + one.height;
}

/** @param {Box} box */
function middleOf({ x, y, width, height }) {
  return { x: x + width / 2, y: y + height / 2 };
}

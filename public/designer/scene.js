// The graph that the server drew: finds its parts, and moves them. The geometry repeats that of `scene.rs`.

import { around, find } from "./dom.js";

/** @import {Box, Point} from "./dom.js" */
/** @typedef {{name: string, members: string[]}} Group */
/** @typedef {{positions: Record<string, Point>, groups: Group[]}} Layout */
/** @typedef {Box & {key: string, element: SVGElement, edges: Edge[]}} Card */
/** @typedef {{key: string, element: SVGElement, card: Card}} Part A card's header, or one of its tools. */
/** @typedef {{part: Part, offset: Point}} End */
/** @typedef {{key: string, element: SVGElement, from: End, to: End, bend: number, covers: string[]}} Edge */

const GROUP_PADDING = 16;
const GROUP_TITLE = 24;

/** @type {Map<string, Card>} */
export const cards = new Map();
/** @type {Map<string, Part>} */
export const parts = new Map();
/** @type {Map<string, Edge>} */
export const edges = new Map();
/** Has the positions of hidden cards too. @type {Layout} */
export let layout = { positions: {}, groups: [] };
/** The groups' elements. @type {SVGElement[]} */
let frames = [];
/** Tells of `load` and `move`. */
export const changes = new EventTarget();

export const element = () => find("#designer-scene", HTMLElement);
export const svg = () => find("svg", SVGSVGElement, element());

/** @param {string} selector */
const all = (selector) => [...svg().querySelectorAll(selector)].filter((found) => found instanceof SVGElement);

/** Reads the scene that is now in the page. */
export function load() {
  layout = JSON.parse(element().dataset.layout ?? "");
  // From here on the camera decides what is seen.
  svg().removeAttribute("viewBox");
  [cards, parts, edges].forEach((map) => map.clear());
  for (const element of all("[data-card]")) {
    const [key, plate] = [element.dataset.card ?? "", find(".plate", SVGRectElement, element)];
    const card = { key, element, ...layout.positions[key], width: plate.width.baseVal.value, height: plate.height.baseVal.value, edges: [] };
    cards.set(key, card);
    for (const part of element.querySelectorAll("[data-node]")) {
      if (part instanceof SVGElement) parts.set(part.dataset.node ?? "", { key: part.dataset.node ?? "", element: part, card });
    }
  }
  const keys = [...parts.keys()];
  all("[data-edge]").forEach((edge) => readEdge(edge, keys));
  frames = all("[data-group]");
  changes.dispatchEvent(new Event("load"));
}

/**
 * @param {SVGElement} element
 * @param {string[]} keys Of all parts, in their order. An edge gives the tools that it covers as ranges of these.
 */
function readEdge(element, keys) {
  const { edge: key = "", from = "", to = "", covers = "[]" } = element.dataset;
  const [start, end] = [parts.get(from), parts.get(to)];
  if (!start || !end) return;
  const numbers = (element.firstElementChild?.getAttribute("d")?.match(/-?\d+/g) ?? []).map(Number);
  const [[x1, y1, , bent], [x2, y2]] = [numbers, numbers.slice(-2)];
  const edge = {
    key,
    element,
    from: { part: start, offset: { x: x1 - start.card.x, y: y1 - start.card.y } },
    to: { part: end, offset: { x: x2 - end.card.x, y: y2 - end.card.y } },
    bend: bent - y1,
    covers: /** @type {[number, number][]} */ (JSON.parse(covers)).flatMap((range) => keys.slice(...range)),
  };
  edges.set(key, edge);
  [start, end].forEach(({ card }) => card.edges.push(edge));
}

/** @param {Record<string, Point>} positions */
export function place(positions) {
  /** @type {Set<Edge>} */
  const stretched = new Set();
  for (const [key, { x, y }] of Object.entries(positions)) {
    layout.positions[key] = { x, y };
    const card = cards.get(key);
    if (!card || (card.x === x && card.y === y)) continue;
    Object.assign(card, { x, y });
    card.element.setAttribute("transform", `translate(${x} ${y})`);
    card.edges.forEach((edge) => stretched.add(edge));
  }
  stretched.forEach(drawEdge);
  groupsOf(Object.keys(positions)).forEach(drawGroup);
  changes.dispatchEvent(new Event("move"));
}

/**
 * Takes cards and their edges into a layer of their own, so that dragging them paints nothing else.
 * @param {string[]} keys
 * @returns {() => void} Puts them back.
 */
export function lift(keys) {
  const [layer, focused] = [/** @type {SVGSVGElement} */ (svg().cloneNode()), document.activeElement];
  const held = keys.flatMap((key) => cards.get(key) ?? []);
  const wires = held.flatMap((card) => card.edges);
  const elements = new Set([...groupsOf(keys), ...[...wires, ...held].map(({ element }) => element)]);
  const seats = [...elements].map((element) => {
    const seat = document.createComment("");
    element.replaceWith(seat);
    return { seat, element: layer.appendChild(element) };
  });
  layer.classList.add("lifted");
  element().append(layer);
  return () => {
    seats.forEach(({ seat, element }) => seat.replaceWith(element));
    layer.remove();
    if (focused instanceof SVGElement) focused.focus({ preventScroll: true });
  };
}

/**
 * @param {Point} from
 * @param {Point} to
 * @param {number} [bend]
 */
export function curve(from, to, bend = 0) {
  const reach = Math.max(Math.abs(to.x - from.x) / 2, 32);
  return `M${from.x} ${from.y}C${from.x + reach} ${from.y + bend} ${to.x - reach} ${to.y + bend} ${to.x} ${to.y}`;
}

/**
 * @param {Point} from
 * @param {Point} to
 */
function bracket(from, to) {
  const [trunk, turn] = [Math.min(from.x, to.x) - 24, Math.max(-12, Math.min(12, (to.y - from.y) / 2))];
  const down = `Q${trunk} ${from.y} ${trunk} ${from.y + turn}V${to.y - turn}Q${trunk} ${to.y} ${trunk + 12} ${to.y}`;
  return `M${from.x} ${from.y}H${trunk + 12}${down}L${to.x} ${to.y}`;
}

/** @param {Edge} edge */
function drawEdge({ element, from, to, bend }) {
  const [start, end] = [from, to].map(({ part: { card }, offset }) => ({ x: card.x + offset.x, y: card.y + offset.y }));
  const [reach, wire, tag] = element.children;
  const shape = element.dataset.type === "guards" ? bracket(start, end) : curve(start, end, bend);
  [reach, wire].forEach((path) => path.setAttribute("d", shape));
  tag?.setAttribute("transform", `translate(${(start.x + end.x) / 2} ${(start.y + end.y) / 2 + bend * 0.75})`);
}

/** @param {string[]} keys */
function groupsOf(keys) {
  return frames.filter((frame) => layout.groups[Number(frame.dataset.group)]?.members.some((key) => keys.includes(key)));
}

/** @param {Element} element */
function drawGroup(element) {
  const box = around(membersOf(Number(element.getAttribute("data-group"))));
  if (!box) return;
  element.setAttribute("transform", `translate(${box.x - GROUP_PADDING} ${box.y - GROUP_PADDING - GROUP_TITLE})`);
  element.firstElementChild?.setAttribute("width", String(box.width + 2 * GROUP_PADDING));
  element.firstElementChild?.setAttribute("height", String(box.height + 2 * GROUP_PADDING + GROUP_TITLE));
}

/** @param {number} group */
export function membersOf(group) {
  return (layout.groups[group]?.members ?? []).flatMap((key) => cards.get(key) ?? []);
}

/** @param {Iterable<string>} keys */
export function positionsOf(keys) {
  return Object.fromEntries([...keys].filter((key) => key in layout.positions).map((key) => [key, layout.positions[key]]));
}

/**
 * Where a part is, within the whole graph.
 * @param {Part} part
 * @returns {Box}
 */
export function boxOf({ element, card }) {
  const { y, height } = find(".target", SVGRectElement, element);
  return { x: card.x, y: card.y + y.baseVal.value, width: card.width, height: height.baseVal.value };
}

// Mouse, pen and touch: pan, zoom, select, move, draw an edge, and drag from the palette.

import * as camera from "./camera.js";
import { dataAt, find, isEditable, root, track, viewport } from "./dom.js";
import * as editor from "./editor.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";

/** @import {Point} from "./dom.js" */
/** @typedef {{move: (event: PointerEvent) => void, end: (event?: PointerEvent) => void}} Drag */

/** A press that strays less than this many pixels is a click. */
const SLOP = 4;
const GRID = 4;
/** Near the viewport's edge, a drag pans the view. */
const MARGIN = 28;
/** From a new card's corner to the pointer that drops it. */
const HOLD = { x: 100, y: 26 };

/** The fingers on the canvas. @type {Map<number, PointerEvent>} */
const fingers = new Map();
let callOff = () => {};

/** @param {number} length */
const snap = (length) => Math.round(length / GRID) * GRID;

/**
 * @param {PointerEvent} start
 * @param {() => Drag} begin Called once the pointer has really moved.
 * @param {() => void} click
 * @param {boolean} [pansAtEdges]
 */
function press(start, begin, click, pansAtEdges = false) {
  /** @type {Drag | undefined} */
  let drag;
  let [latest, frame] = [start, 0];
  const creep = () => {
    const { left, right, top, bottom } = viewport.getBoundingClientRect();
    /** @type {(at: number, least: number, most: number) => number} */
    const push = (at, least, most) => Math.min(MARGIN, Math.max(0, least + MARGIN - at)) - Math.min(MARGIN, Math.max(0, at - most + MARGIN));
    const [x, y] = [push(latest.clientX, left, right), push(latest.clientY, top, bottom)];
    if (x || y) {
      camera.pan(x / 2, y / 2);
      drag?.move(latest);
    }
    frame = requestAnimationFrame(creep);
  };
  /** @param {PointerEvent} event */
  const move = (event) => {
    latest = event;
    if (!drag && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < SLOP) return;
    if (!drag && pansAtEdges) frame = requestAnimationFrame(creep);
    (drag ??= begin()).move(event);
  };
  callOff = track(start, move, (event) => {
    cancelAnimationFrame(frame);
    if (drag) drag.end(event);
    else if (event) click();
  });
}

/** @param {PointerEvent} event */
function onPress(event) {
  if (event.pointerType === "touch" && fingers.set(event.pointerId, event).size > 1) return callOff();
  if (event.button > 1) return;
  const [port, card, edge, group] = ["port", "card", "edge", "group"].map((name) => dataAt(event.target, name));
  const part = scene.parts.get(dataAt(event.target, "node") ?? card ?? "");
  const members = group === undefined ? [] : scene.membersOf(Number(group)).map(({ key }) => key);
  const click = () => {
    if (card && event.shiftKey) selection.toggle(card);
    else if (members.length > 0) selection.select(members);
    else if (part || edge || selection.opened) editor.open(part?.key ?? edge ?? "");
    else selection.select([]);
  };
  // A finger that lands on a node mostly means to pan, so it moves only one that is selected.
  const grabs = isEditable && event.button === 0 && (event.pointerType !== "touch" || selection.selected.has(card ?? members[0]));
  if (grabs && part && port) press(event, () => drawEdge(part, port), click, true);
  else if (grabs && card) press(event, () => moveCards(event, selection.selected.has(card) ? [...selection.selected] : [card]), click, true);
  else if (grabs && event.shiftKey) press(event, () => selectArea(event), click, true);
  else if (grabs && members.length > 0) press(event, () => moveCards(event, members), click, true);
  else press(event, () => panView(event), event.button === 0 ? click : () => {});
}

/**
 * @param {PointerEvent} last
 * @returns {Drag}
 */
function panView(last) {
  // Captured, the pointer costs no search for what is under it.
  viewport.setPointerCapture(last.pointerId);
  return {
    move(event) {
      camera.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    },
    end() {},
  };
}

/**
 * @param {PointerEvent} start
 * @param {string[]} keys
 * @returns {Drag}
 */
function moveCards(start, keys) {
  const [origin, before] = [camera.pointAt(start), scene.positionsOf(keys)];
  selection.select(keys);
  viewport.setPointerCapture(start.pointerId);
  root.dataset.moving = "";
  const putBack = scene.lift(keys);
  return {
    move(event) {
      const { x, y } = camera.pointAt(event);
      const [right, down] = [snap(x - origin.x), snap(y - origin.y)];
      scene.place(Object.fromEntries(Object.entries(before).map(([key, at]) => [key, { x: at.x + right, y: at.y + down }])));
    },
    end(event) {
      delete root.dataset.moving;
      putBack();
      if (event) editor.moved(before);
      else scene.place(before);
    },
  };
}

/**
 * A line in a layer of its own.
 * @param {string} name Its class.
 */
function sketch(name) {
  const [layer, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  layer.classList.add("graph", "lifted");
  layer.appendChild(path).classList.add(name);
  scene.element().append(layer);
  return { draw: (/** @type {string} */ shape) => path.setAttribute("d", shape), remove: () => layer.remove() };
}

/**
 * @param {PointerEvent} start
 * @returns {Drag}
 */
function selectArea(start) {
  const [origin, outline, kept] = [camera.pointAt(start), sketch("marquee"), [...selection.selected]];
  return {
    move(event) {
      const { x, y } = camera.pointAt(event);
      const area = { x: Math.min(x, origin.x), y: Math.min(y, origin.y), width: Math.abs(x - origin.x), height: Math.abs(y - origin.y) };
      outline.draw(`M${origin.x} ${origin.y}H${x}V${y}H${origin.x}z`);
      selection.select([...kept, ...[...scene.cards.values()].filter((card) => camera.overlap(card, area)).map(({ key }) => key)]);
    },
    end: () => outline.remove(),
  };
}

/**
 * @param {scene.Part} part
 * @param {string} side
 * @returns {Point}
 */
function portOf(part, side) {
  const { x, y, width, height } = scene.boxOf(part);
  return { x: side === "out" ? x + width : x, y: y + height / 2 };
}

/**
 * Nodes of a fitting type are marked, but any node takes the drop: the server says why it refuses one.
 * @param {scene.Part} part
 * @param {string} side
 * @returns {Drag}
 */
function drawEdge(part, side) {
  /** @type {<T>(own: T, other: T) => [T, T]} */
  const inOrder = (own, other) => (side === "out" ? [own, other] : [other, own]);
  const fitting = [...scene.parts.values()].filter((other) => {
    const [from, to] = inOrder(part, other).map(({ element }) => element.dataset);
    return other !== part && from.joins?.split(" ").includes(to.type ?? "");
  });
  fitting.forEach(({ element }) => element.classList.add("fitting"));
  const line = sketch("drawn");
  /** @type {scene.Part | undefined} */
  let target;
  return {
    move(event) {
      const under = document.elementFromPoint(event.clientX, event.clientY);
      const found = scene.parts.get(dataAt(under, "node") ?? dataAt(under, "card") ?? "");
      target?.element.classList.remove("aimed");
      target = found === part ? undefined : found;
      target?.element.classList.add("aimed");
      const end = target && fitting.includes(target) ? portOf(target, side === "out" ? "in" : "out") : camera.pointAt(event);
      line.draw(scene.curve(...inOrder(portOf(part, side), end)));
    },
    async end(event) {
      [...fitting, target].forEach((marked) => marked?.element.classList.remove("fitting", "aimed"));
      if (event && target) {
        const [from, to] = inOrder(part.key, target.key);
        await editor.send({ do: "join", from, to });
      }
      // It stays in sight while its change is under review.
      if (!root.querySelector("dialog")) return line.remove();
      root.addEventListener("close", () => line.remove(), { capture: true, once: true });
    },
  };
}

/** @param {PointerEvent} event */
function onPalette(event) {
  const item = event.target instanceof Element ? event.target.closest("[data-new]") : null;
  if (!item || event.button !== 0) return;
  const begin = () => {
    const ghost = root.appendChild(Object.assign(document.createElement("div"), { className: "ghost floating" }));
    ghost.append(...item.cloneNode(true).childNodes);
    // So that no click follows on the item itself.
    root.setPointerCapture(event.pointerId);
    /** @type {Drag} */
    const drag = {
      move({ clientX, clientY }) {
        ghost.style.translate = `${clientX - HOLD.x}px ${clientY - HOLD.y}px`;
      },
      end(drop) {
        ghost.remove();
        if (!drop || !viewport.contains(document.elementFromPoint(drop.clientX, drop.clientY))) return;
        const { x, y } = camera.pointAt(drop);
        editor.ask(dataAt(item, "ask") ?? "", { at: { x: snap(x - HOLD.x), y: snap(y - HOLD.y) } });
      },
    };
    return drag;
  };
  press(event, begin, () => {});
}

/** @param {PointerEvent} event */
function pinch(event) {
  const last = fingers.get(event.pointerId);
  if (!last) return;
  const other = [...fingers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
  fingers.set(event.pointerId, event);
  if (!other) return;
  const [old, now] = [last, event].map((it) => Math.max(1, Math.hypot(it.clientX - other.clientX, it.clientY - other.clientY)));
  camera.pan((event.clientX - last.clientX) / 2, (event.clientY - last.clientY) / 2);
  camera.zoom(now / old, camera.pointAt({ clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 }));
}

/** A trackpad's pinch arrives as a wheel with Ctrl. @param {WheelEvent} event */
function onWheel(event) {
  event.preventDefault();
  const [x, y] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? delta : delta * 16));
  if (event.ctrlKey || event.metaKey) camera.zoom(Math.exp(-Math.max(-25, Math.min(25, y)) / 120), camera.pointAt(event));
  else if (event.shiftKey) camera.pan(-x - y, 0);
  else camera.pan(-x, -y);
}

export function start() {
  viewport.addEventListener("pointerdown", onPress);
  viewport.addEventListener("pointermove", pinch);
  addEventListener("pointerup", ({ pointerId }) => fingers.delete(pointerId));
  addEventListener("pointercancel", ({ pointerId }) => fingers.delete(pointerId));
  viewport.addEventListener("wheel", onWheel, { passive: false });
  viewport.addEventListener("dragstart", (event) => event.preventDefault());
  viewport.addEventListener("click", async (event) => {
    event.preventDefault();
    // A click with no pointer comes from Enter, or from a screen reader.
    const key = event.detail === 0 && dataAt(event.target, "node");
    if (!key) return;
    await editor.open(key);
    const details = root.querySelector(".inspector .body");
    if (details instanceof HTMLElement) details.focus();
  });
  if (isEditable) find(".palette", HTMLElement, root).addEventListener("pointerdown", onPalette);
}

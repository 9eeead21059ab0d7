// What can be undone and redone. Taking a step gives the step that leads back, which goes onto the other stack.

import { memory, root } from "./dom.js";

/** @typedef {{layout: import("./scene.js").Layout}} LayoutStep Positions to restore, and the groups. */
/** @typedef {{address: string}} DraftStep A plan's draft is its address. */
/** @typedef {{action: string, fields: Record<string, string>}} RealStep A form, which is reviewed like any other. */
/** @typedef {LayoutStep | DraftStep | RealStep} Step */
/** @typedef {"undo" | "redo"} Direction */

const MOST_STEPS = 100;

/** @type {ReturnType<typeof memory<Record<Direction, Step[]>>>} */
const remembered = memory("history");
const stacks = remembered.read() ?? { undo: [], redo: [] };

/** @param {Step} wayBack */
export function record(wayBack) {
  stacks.undo = [...stacks.undo, wayBack].slice(-MOST_STEPS);
  stacks.redo = [];
  changed();
}

/** @param {Direction} direction */
export function next(direction) {
  return stacks[direction].at(-1);
}

/**
 * @param {Direction} direction
 * @param {Step} [wayBack] None if the step could not be taken, and never will.
 */
export function taken(direction, wayBack) {
  stacks[direction].pop();
  if (wayBack) stacks[direction === "undo" ? "redo" : "undo"].push(wayBack);
  changed();
}

export function changed() {
  remembered.write(stacks);
  for (const [direction, steps] of Object.entries(stacks)) {
    root.querySelector(`.palette [data-command=${direction}]`)?.toggleAttribute("disabled", steps.length === 0);
  }
}

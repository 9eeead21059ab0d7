// The keys. `dialogs.rs` lists them for the reader.

import * as camera from "./camera.js";
import { dataAt, isEditable, root, viewport } from "./dom.js";
import * as editor from "./editor.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";

const [STEP, LEAP, PAN] = [8, 40, 64];

/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** @type {Record<string, string | undefined>} */
const COMMANDS = { "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", f: "fit", "?": "keys", g: "group", a: "arrange" };

/** Where the cards stood when the arrow key went down. Holding it is one step to undo. */
/** @type {scene.Layout["positions"] | undefined} */
let before;

/** The cards that a key acts on: the focused one, with the selection if it is part of that. */
function inHand() {
  const [card, group] = ["card", "group"].map((name) => dataAt(document.activeElement, name));
  if (group !== undefined) return scene.membersOf(Number(group)).map(({ key }) => key);
  return card && !selection.selected.has(card) ? [card] : [...selection.selected];
}

/**
 * @param {[number, number]} direction
 * @param {boolean} isFar
 */
function onArrow([right, down], isFar) {
  const [keys, length] = [isEditable ? inHand() : [], isFar ? LEAP : STEP];
  if (keys.length === 0) return camera.pan(-right * PAN, -down * PAN);
  const positions = scene.positionsOf(keys);
  before ??= positions;
  scene.place(Object.fromEntries(Object.entries(positions).map(([key, { x, y }]) => [key, { x: x + right * length, y: y + down * length }])));
  revealFocus();
}

function letGo() {
  if (before) editor.moved(before);
  before = undefined;
}

function revealFocus() {
  const part = scene.parts.get(dataAt(document.activeElement, "node") ?? "");
  const group = dataAt(document.activeElement, "group");
  const box = part ? scene.boxOf(part) : group && scene.membersOf(Number(group))[0];
  if (box) camera.reveal(box);
}

/**
 * What the key does, if anything.
 * @param {KeyboardEvent} event
 * @param {(name: string) => void} run
 * @returns {(() => unknown) | undefined}
 */
function actionOf({ key, ctrlKey, metaKey, shiftKey }, run) {
  const letter = key.toLowerCase();
  if (ctrlKey || metaKey) return ["z", "y"].includes(letter) ? () => run(letter === "y" || shiftKey ? "redo" : "undo") : undefined;
  const isOnCanvas = document.activeElement === document.body || viewport.contains(document.activeElement);
  const [node, card, group] = ["node", "card", "group"].map((name) => dataAt(document.activeElement, name));
  const [arrow, command] = [ARROWS[key], COMMANDS[letter]];
  if (key === "Escape") return () => editor.open("");
  if (command === "group" && isOnCanvas) return () => (selection.select(inHand()), run(command));
  if (command) return () => run(command);
  if (!isOnCanvas) return undefined;
  if (arrow) return () => onArrow(arrow, shiftKey);
  if (group !== undefined && [" ", "Enter"].includes(key)) return () => selection.select(inHand());
  if (!isEditable) return undefined;
  // A click on an edge leaves the focus where it was.
  const subject = scene.edges.has(selection.opened) ? selection.opened : (node ?? selection.opened);
  if (key === " " && card) return () => selection.toggle(card);
  if (letter === "c") return () => editor.ask("join", { about: subject });
  if (!["Delete", "Backspace"].includes(key) || !subject) return undefined;
  return () => editor.send(scene.edges.has(subject) ? { do: "part", edge: subject } : { do: "remove", node: subject });
}

/** @param {(name: string) => void} run Runs a command, as its button would. */
export function start(run) {
  // Ahead of the other pages' keys, which would take Escape to close an open menu.
  addEventListener(
    "keydown",
    (event) => {
      const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
      if (isTyping || event.altKey || document.querySelector("dialog[open], details.menu[open]")) return;
      if ("moving" in root.dataset) return;
      const action = actionOf(event, run);
      if (!action) return;
      event.preventDefault();
      if (!ARROWS[event.key]) letGo();
      action();
    },
    { capture: true },
  );
  addEventListener("keyup", ({ key }) => ARROWS[key] && letGo());
  addEventListener("blur", letGo);
  root.addEventListener("focusin", ({ target }) => target instanceof SVGElement && target.matches(":focus-visible") && revealFocus());
}

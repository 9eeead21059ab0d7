// What the person can ask for, whether by pointer, key or form. The server checks each and draws the result.

import * as camera from "./camera.js";
import { around, dataAt, root } from "./dom.js";
import * as history from "./history.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";
import * as server from "./server.js";

/** @import {Point} from "./dom.js" */

const OUTCOME_MILLISECONDS = 8000;
/** The smallest scale at which names can be read. */
export const LEGIBLE = 0.6;

/** What the open dialog is for: where its new node was dropped, or which stack its step came from. */
/** @type {{at?: Point, direction?: history.Direction}} */
let purpose = {};
/** Where cards stood that have been removed, in case they come back. @type {Record<string, Point>} */
const lastSeen = {};
/** The node that had the focus before a dialog or a new scene took it. */
let focused = "";

/** @param {() => Promise<void>} work */
function attempt(work) {
  return server.inTurn(work).catch((error) => tell(error instanceof Error ? error.message : String(error)));
}

/** @param {string} problem */
function tell(problem) {
  purpose = {};
  const outcome = Object.assign(document.createElement("div"), { className: "outcome floating", role: "alert", textContent: problem });
  outcome.dataset.tone = "bad";
  server.reply().replaceChildren(outcome);
}

/**
 * @param {string} address
 * @param {"panels" | "stage"} only
 * @param {server.Fields} [fields]
 */
async function show(address, only, fields) {
  const response = await server.request(server.address({ only }, address), fields);
  Object.assign(lastSeen, scene.layout.positions);
  focused = dataAt(document.activeElement, "node") ?? focused;
  if (await server.swap(response)) scene.load();
  present();
}

/** Brings to life what the server has just put into the page. */
export function present() {
  window.history.replaceState(null, "", server.reply().dataset.address);
  selection.select(selection.selected);
  selection.light(new URLSearchParams(location.search).get("open") ?? "");
  const [dialog, outcome] = [server.reply().querySelector("dialog"), server.reply().querySelector(".outcome")];
  if (outcome) setTimeout(() => outcome.remove(), OUTCOME_MILLISECONDS);
  if (!dialog) return regainFocus();
  if (purpose.direction) dialog.querySelector("h2")?.prepend(purpose.direction === "undo" ? "Undo: " : "Redo: ");
  dialog.removeAttribute("open");
  dialog.showModal();
  const first = dialog.querySelector("[autofocus]") ?? dialog.querySelector("input:not([type=hidden]), select");
  if (first instanceof HTMLElement) first.focus({ preventScroll: true });
  dialog.addEventListener("close", () => {
    purpose = {};
    dialog.remove();
    regainFocus();
  });
}

function regainFocus() {
  if (document.activeElement === document.body) scene.parts.get(focused)?.element.focus({ preventScroll: true });
}

/** @param {string} key A node's or an edge's, or empty to close the inspector. */
export function open(key) {
  const part = scene.parts.get(key);
  selection.select(part?.card.key === key ? [key] : []);
  selection.light(key);
  focused = part || root.querySelector(".inspector:focus-within") ? key || focused : "";
  return attempt(async () => {
    await show(server.address({ open: key }), "panels");
    const shown = scene.parts.get(key);
    if (!shown) return;
    // The inspector would cover the very tools that the node reaches.
    const reached = around([...scene.parts.values()].filter(({ element }) => element.matches(".lit, .opened")).map(scene.boxOf));
    if (reached) camera.reveal({ ...scene.boxOf(shown), width: reached.x + reached.width - shown.card.x });
    camera.reveal(scene.boxOf(shown));
  });
}

/**
 * @param {string} ask The name of a dialog.
 * @param {{about?: string, at?: Point}} [details]
 */
export function ask(ask, { about = "", at } = {}) {
  return attempt(() => {
    purpose = { at };
    return show(server.address({ ask, about }), "panels");
  });
}

/** @param {string} search */
export function search(search) {
  return attempt(async () => {
    await show(server.address({ search }), "stage");
    const matches = [...scene.parts.values()].filter(({ element }) => !element.classList.contains("dimmed"));
    camera.fit(around(matches.map((part) => (part.key === part.card.key && !search ? part.card : scene.boxOf(part)))), LEGIBLE);
  });
}

/**
 * Sends an edit, or the confirmation of one.
 * @param {server.Fields} fields
 * @param {string} [action]
 */
export function send(fields, action) {
  return attempt(() => post(fields, action ?? location.href));
}

/**
 * @param {server.Fields} fields
 * @param {string} action
 */
async function post(fields, action) {
  const [address, known] = [server.address({}), new Set(Object.keys(scene.layout.positions))];
  // Otherwise the new edge would rearrange the nodes that nobody has moved yet.
  if ((fields.seal && fields.do !== "publish") || purpose.at) await save({});
  await show(action, "panels", fields);
  if (server.reply().querySelector("dialog")) return;
  const { at, direction } = purpose;
  purpose = {};
  const wayBack = wayBackTo(address);
  if (direction) history.taken(direction, wayBack);
  else if (wayBack) history.record(wayBack);
  const added = [...scene.cards.values()].find(({ key }) => !known.has(key));
  if (!added) return;
  const place = at ?? (direction && lastSeen[added.key]);
  if (place) await save({ [added.key]: place });
  selection.select([added.key]);
  camera.reveal(added);
  scene.parts.get(added.key)?.element.focus({ preventScroll: true });
}

/**
 * None if nothing was changed.
 * @param {string} address The one before the edit.
 * @returns {history.Step | undefined}
 */
function wayBackTo(address) {
  const undo = server.reply().querySelector(".outcome form");
  if (undo instanceof HTMLFormElement) return { action: undo.getAttribute("action") ?? "", fields: server.fieldsOf(undo) };
  const [old, now] = [address, location.href].map((it) => new URL(it, location.href).searchParams.get("draft"));
  return old === now ? undefined : { address };
}

export function discardDraft() {
  return attempt(async () => {
    const address = server.address({});
    await show(server.address({ draft: "" }), "stage");
    history.record({ address });
  });
}

/**
 * @param {Record<string, Point>} positions
 * @param {scene.Group[]} [groups]
 */
async function save(positions, groups = scene.layout.groups) {
  const [isRegrouped, element] = [JSON.stringify(groups) !== JSON.stringify(scene.layout.groups), scene.element()];
  const isPinned = "pinned" in element.dataset;
  if (isPinned && !isRegrouped && Object.keys(positions).length === 0) return;
  // A move has been drawn already, and another may be under way.
  if (!("moving" in root.dataset)) scene.place(positions);
  const layout = { positions: isPinned ? positions : { ...scene.layout.positions, ...positions }, groups };
  await server.request(location.href, { do: "layout", layout: JSON.stringify(layout) });
  element.dataset.pinned = "";
  if (isRegrouped) await show(location.href, "stage");
}

/**
 * Saves a move that has been drawn already.
 * @param {Record<string, Point>} before Where the cards stood.
 */
export function moved(before) {
  const now = scene.positionsOf(Object.keys(before));
  if (JSON.stringify(now) === JSON.stringify(before)) return;
  history.record({ layout: { positions: before, groups: scene.layout.groups } });
  server.reply().querySelector(".outcome")?.remove();
  return attempt(() => save(scene.positionsOf(Object.keys(before))));
}

export function arrange() {
  return attempt(async () => {
    const [positions, before] = [await (await server.request(server.address({ only: "arranged" }))).json(), structuredClone(scene.layout)];
    await save(positions);
    history.record({ layout: before });
    server.reply().querySelector(".outcome")?.remove();
    camera.fit(around([...scene.cards.values()]), LEGIBLE);
  });
}

/** Asks for the name of a new group, or takes the selection out of the one that it is in. */
export function toggleGroup() {
  if (selection.selected.size === 0) return tell("Select the nodes to group first: hold Shift, and click them or drag across them.");
  return selection.group() < 0 ? ask("group") : regroup();
}

/** @param {string} [name] */
export function regroup(name) {
  const [old, members] = [scene.layout.groups, [...selection.selected]];
  const others = old.map((group) => ({ ...group, members: group.members.filter((key) => !members.includes(key)) }));
  const groups = [...others.filter((group) => group.members.length > 0), ...(name === undefined ? [] : [{ name, members }])];
  return attempt(async () => {
    await save({}, groups);
    history.record({ layout: { positions: {}, groups: old } });
  });
}

/** @param {history.Direction} direction */
export function travel(direction) {
  return attempt(async () => {
    const step = history.next(direction);
    if (!step) return;
    if ("layout" in step) {
      const layout = { positions: scene.positionsOf(Object.keys(step.layout.positions)), groups: scene.layout.groups };
      await save(step.layout.positions, step.layout.groups);
      history.taken(direction, { layout });
    } else if ("address" in step) {
      const address = server.address({});
      await show(step.address, "stage");
      history.taken(direction, { address });
    } else {
      purpose = { direction };
      // An edit of the overview keeps today's filters. Publishing goes to another version's address.
      await post(step.fields, step.fields.do === "publish" ? step.action : location.href);
    }
  });
}

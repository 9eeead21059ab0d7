// Which cards are selected, and the paths through the open node, which are lit.

import * as scene from "./scene.js";

/** The keys of cards. @type {Set<string>} */
export const selected = new Set();
/** The key of the node or edge whose details are shown. */
export let opened = "";
export const changes = new EventTarget();

/** @param {Iterable<string>} keys */
export function select(keys) {
  const wanted = [...keys].filter((key) => scene.cards.has(key));
  selected.clear();
  wanted.forEach((key) => selected.add(key));
  for (const { key, element } of scene.cards.values()) element.classList.toggle("selected", selected.has(key));
  changes.dispatchEvent(new Event("change"));
}

/** @param {string} key */
export function toggle(key) {
  select(selected.has(key) ? [...selected].filter((other) => other !== key) : [...selected, key]);
}

/** @param {string} key */
export function light(key) {
  const svg = scene.svg();
  opened = scene.parts.has(key) || scene.edges.has(key) ? key : "";
  svg.querySelectorAll(".lit, .opened").forEach((element) => element.classList.remove("lit", "opened"));
  svg.classList.toggle("focused", opened !== "");
  const edge = scene.edges.get(key);
  (edge ?? scene.parts.get(key))?.element.classList.add("opened");
  for (const { element, to, covers } of edge ? [edge] : pathsThrough(key)) {
    element.classList.add("lit");
    if (scene.parts.get(key)?.element.dataset.type === "tool") continue;
    [to.part.key, ...covers].forEach((reached) => scene.parts.get(reached)?.element.classList.add("lit"));
  }
}

/** @param {string} start */
function pathsThrough(start) {
  const all = [...scene.edges.values()];
  /** @type {Set<scene.Edge>} */
  const found = new Set();
  const [behind, ahead] = [new Set([start]), new Set([start])];
  for (const key of behind) {
    const arriving = all.filter(({ to, covers }) => to.part.key === key || covers.includes(key));
    arriving.forEach((edge) => found.add(edge) && behind.add(edge.from.part.key));
  }
  // An agent also has the policies that cover all of its environment.
  const isAgent = scene.parts.get(start)?.element.dataset.type === "agent";
  const shared = all.filter(({ element, from }) => isAgent && element.dataset.type === "covers" && behind.has(from.part.key));
  shared.forEach((edge) => found.add(edge) && ahead.add(edge.to.part.key));
  for (const key of ahead) {
    const leaving = scene.parts.get(key)?.card.edges.filter(({ from }) => from.part.key === key) ?? [];
    leaving.forEach((edge) => found.add(edge) && ahead.add(edge.to.part.key));
  }
  return found;
}

/** The place of the group that has all of the selection, or -1. */
export function group() {
  return scene.layout.groups.findIndex(({ members }) => selected.size > 0 && [...selected].every((key) => members.includes(key)));
}

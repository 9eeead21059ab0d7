// Makes the designer's picture a canvas. Without it, the links and forms of the page do the same work.

import * as camera from "./camera.js";
import { around, dataAt, isEditable, root } from "./dom.js";
import * as editor from "./editor.js";
import { savePng, saveSvg } from "./export.js";
import * as history from "./history.js";
import * as keyboard from "./keyboard.js";
import * as minimap from "./minimap.js";
import * as pointer from "./pointer.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";
import * as server from "./server.js";

const ZOOM_STEP = 1.25;
const TYPING_MILLISECONDS = 200;

/** @type {Record<string, (() => unknown) | undefined>} */
const COMMANDS = {
  "zoom-in": () => camera.zoom(ZOOM_STEP),
  "zoom-out": () => camera.zoom(1 / ZOOM_STEP),
  fit: () => camera.fit(around([...scene.cards.values()])),
  keys: () => editor.ask("keys"),
  svg: saveSvg,
  png: savePng,
  discard: editor.discardDraft,
  ...(isEditable && {
    group: editor.toggleGroup,
    arrange: editor.arrange,
    undo: () => editor.travel("undo"),
    redo: () => editor.travel("redo"),
  }),
};

/** @param {string} name */
const run = (name) => COMMANDS[name]?.();

/** @param {MouseEvent} event */
function onClick(event) {
  const { target } = event;
  if (!(target instanceof Element) || !target.closest(".designer, #designer-filters")) return;
  const [command, ask, about, open, dismiss] = ["command", "ask", "about", "open", "dismiss"].map((name) => dataAt(target, name));
  target.closest("ul")?.closest("details")?.removeAttribute("open");
  if (command) run(command);
  else if (ask) editor.ask(ask, { about });
  else if (open !== undefined) editor.open(open);
  else if (dismiss !== undefined) target.closest("dialog")?.close();
  else return;
  event.preventDefault();
}

/** @param {SubmitEvent} event */
function onSubmit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.closest(".designer, #designer-filters")) return;
  event.preventDefault();
  // A second press must not send it twice.
  if (root.ariaBusy === "true" && form.closest("dialog")) return;
  const fields = server.fieldsOf(form, event.submitter);
  // The one form of the layout names a group. Only the script knows its members.
  if (fields.do === "layout") editor.regroup(fields.name.trim());
  else editor.send(fields, form.getAttribute("action") ?? undefined);
}

function searchAsTyped() {
  const box = document.querySelector("input[name=search]");
  if (!(box instanceof HTMLInputElement)) return;
  let typing = 0;
  /** @param {Event} event */
  const soon = (event) => {
    event.preventDefault();
    clearTimeout(typing);
    typing = setTimeout(() => editor.search(box.value), TYPING_MILLISECONDS);
  };
  box.addEventListener("input", soon);
  box.form?.addEventListener("submit", soon);
}

function nameGroupButton() {
  const [button, word] = [root.querySelector("[data-command=group]"), selection.group() < 0 ? "Group" : "Ungroup"];
  if (button instanceof HTMLElement) Object.assign(button, { ariaLabel: word, title: `${word} (G)` });
}

/**
 * A draft lives only in the address. One that came by a link, and was not edited here, is still in that link.
 * @param {BeforeUnloadEvent} event
 */
function guardDraft(event) {
  if (new URLSearchParams(location.search).has("draft") && history.next("undo")) event.preventDefault();
}

minimap.start();
pointer.start();
keyboard.start(run);
searchAsTyped();
document.addEventListener("click", onClick);
document.addEventListener("submit", onSubmit);
addEventListener("beforeunload", guardDraft);
selection.changes.addEventListener("change", nameGroupButton);

root.classList.add("ready");
scene.load();
history.changed();
editor.present();
const cards = [...scene.cards.values()];
if (!camera.resume(cards)) camera.fit(around(cards), editor.LEGIBLE);
const opened = scene.parts.get(selection.opened);
if (opened) camera.reveal(scene.boxOf(opened));

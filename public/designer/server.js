// Asks the server, one request at a time so that a save is never overtaken, and puts its answers into the page.

import { find, root } from "./dom.js";

/** @typedef {Record<string, string>} Fields */

/** @type {Promise<unknown>} */
let queue = Promise.resolve();
let waiting = 0;

export const reply = () => find("#designer-reply", HTMLElement);

/**
 * An address with some parameters replaced. An empty value removes one.
 * @param {Fields} changes
 * @param {string} [base]
 */
export function address(changes, base = location.href) {
  const url = new URL(base, location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.pathname + url.search;
}

/**
 * Runs after all that was asked before it. The canvas is marked busy meanwhile.
 * @template T
 * @param {() => Promise<T>} work
 */
export function inTurn(work) {
  waiting += 1;
  root.ariaBusy = "true";
  const result = queue.then(work).finally(() => {
    waiting -= 1;
    root.ariaBusy = String(waiting > 0);
  });
  queue = result.catch(() => {});
  return result;
}

/**
 * Posts if there are fields. Throws what the person should be told.
 * @param {string} url
 * @param {Fields} [fields]
 */
export async function request(url, fields) {
  const body = fields && new URLSearchParams({ ...fields, form_token: reply().dataset.token ?? "" });
  const response = await fetch(url, { method: body ? "POST" : "GET", body }).catch(() => {
    throw new Error("Gatehouse cannot be reached. Reload the page to see what was saved.");
  });
  if (new URL(response.url).pathname === "/sign-in") throw new Error("Your session has ended. Reload the page to sign in.");
  if (response.ok) return response;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector("h1 ~ * p, h1 ~ p")?.textContent ?? `Gatehouse answered with status ${response.status}.`);
}

/**
 * Puts each part of the answer in the place of the element with its id, and tells whether the scene was among them.
 * @param {Response} response
 */
export async function swap(response) {
  const parts = [...new DOMParser().parseFromString(await response.text(), "text/html").body.children];
  for (const part of parts) {
    const old = document.getElementById(part.id);
    // What has not changed keeps its focus and its scroll position.
    if (["designer-scene", "designer-reply"].includes(part.id) || !old?.isEqualNode(part)) old?.replaceWith(part);
  }
  return parts.some((part) => part.id === "designer-scene");
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 * @returns {Fields}
 */
export function fieldsOf(form, button) {
  const entries = [...new FormData(form, button)].filter(([name]) => name !== "form_token");
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

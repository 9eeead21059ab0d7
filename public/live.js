// Keeps the parts marked `data-live` and the count of waiting calls up to date. It asks for the organization's
// pulse, which is cheap, and loads the page again only when that has moved.

import { enhance } from "./conveniences.js";

const PAUSE_MILLISECONDS = 1000;
/** A server's health changes without a pulse, so the page is loaded again after this many quiet beats anyway. */
const QUIET_BEATS = 5;

/** What the server last sent for each part or row, before it was enhanced. */
const sent = new WeakMap();

export async function keepLive() {
  const address = document.querySelector("[data-pulse]")?.getAttribute("data-pulse");
  let [shown, quiet] = [undefined, 0];
  while (address) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    if (document.hidden) continue;
    // While the server restarts, there is nothing to do but try again.
    const response = await fetch(address, { redirect: "manual" }).catch(() => null);
    const beat = response?.ok ? await response.json().catch(() => null) : null;
    document.documentElement.toggleAttribute("data-offline", !beat);
    // A refusal will not pass: the session or the membership has ended.
    if (response && !response.ok && response.status < 500) return;
    if (!beat) continue;
    showWaiting(beat.waiting);
    if (beat.pulse === shown && ++quiet < QUIET_BEATS) continue;
    [shown, quiet] = [beat.pulse, 0];
    await refresh().catch(() => (shown = undefined));
  }
}

/** @param {number} count */
function showWaiting(count) {
  const badge = document.getElementById("waiting");
  if (badge) Object.assign(badge, { textContent: count, hidden: count === 0 });
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (parts.length === 0) return;
  const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  for (const part of parts) {
    const next = fresh.getElementById(part.id);
    const body = part.getAttribute("data-live") === "in-place" && part.querySelector("tbody");
    if (next && body) updateRows(body, next);
    else if (next) replaceContent(part, next);
  }
}

/**
 * No row moves: one that has gone is dimmed, and a new one joins only if it belongs at the end.
 * @param {HTMLTableSectionElement} body
 * @param {Element} next
 */
function updateRows(body, next) {
  const rows = [...next.querySelectorAll("tbody tr")];
  const known = new Set([...body.rows].map((row) => row.id));
  for (const row of body.rows) {
    const same = rows.find(({ id }) => id === row.id);
    row.classList.toggle("gone", !same);
    if (same) replaceContent(row, same);
  }
  for (const row of rows.slice(rows.findLastIndex(({ id }) => known.has(id)) + 1)) {
    body.append(row);
    enhance(row);
  }
}

/**
 * Leaves alone what the reader is in the middle of, and keeps open what they opened.
 * @param {Element} part
 * @param {Element} next
 */
function replaceContent(part, next) {
  const selection = getSelection();
  const isInUse = part.querySelector(":focus-visible") || (selection?.isCollapsed === false && selection.containsNode(part, true));
  if (isInUse || sent.get(part) === next.innerHTML) return;
  sent.set(part, next.innerHTML);
  const label = (/** @type {Element} */ details) => details.querySelector("summary .title, summary")?.textContent;
  const opened = [...part.querySelectorAll("details")].map((details) => details.open && label(details));
  part.replaceChildren(...next.childNodes);
  part.querySelectorAll("details").forEach((details, place) => (details.open ||= opened[place] === label(details)));
  enhance(part);
}

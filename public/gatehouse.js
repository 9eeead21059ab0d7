// Conveniences for every page. Each page works without them.

const COPIED_MILLISECONDS = 1500;

/** @type {Intl.DateTimeFormatOptions} */
const MOMENT = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const toTheSecond = new Intl.DateTimeFormat(undefined, MOMENT);
const toTheMillisecond = new Intl.DateTimeFormat(undefined, { ...MOMENT, fractionalSecondDigits: 3 });

/** @param {HTMLTimeElement} time */
function showLocally(time) {
  const format = "milliseconds" in time.dataset ? toTheMillisecond : toTheSecond;
  time.textContent = format.format(new Date(time.dateTime));
  time.title = time.dateTime;
}

/** @param {HTMLButtonElement} button */
function offerToCopy(button) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.dataset.copy ?? "");
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), COPIED_MILLISECONDS);
  });
}

/** @returns {HTMLDetailsElement | null} */
function openMenu() {
  return document.querySelector("details.menu[open]");
}

/** Closes the open menu, or else the side panel. */
function dismiss() {
  const menu = openMenu();
  const close = document.querySelector("[data-on-escape]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary")?.focus();
  } else if (close instanceof HTMLElement && !document.activeElement?.matches("input, textarea")) {
    close.click();
  }
}

document.querySelectorAll("time").forEach(showLocally);

// Browsers have a clipboard only on HTTPS and on loopback.
if (window.isSecureContext) {
  [...document.querySelectorAll("button")].filter((button) => "copy" in button.dataset).forEach(offerToCopy);
}

document.addEventListener("click", ({ target }) => {
  const menu = openMenu();
  if (menu && target instanceof Node && !menu.contains(target)) menu.open = false;
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") dismiss();
});

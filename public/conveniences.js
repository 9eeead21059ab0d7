// Local times, copy buttons, file pickers, and filters that apply themselves.

const COPIED_MILLISECONDS = 1500;

/** @type {Intl.DateTimeFormatOptions} */
const MOMENT = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const toTheSecond = new Intl.DateTimeFormat(undefined, MOMENT);
const toTheMillisecond = new Intl.DateTimeFormat(undefined, { ...MOMENT, fractionalSecondDigits: 3 });

/** @param {ParentNode} root */
export function enhance(root) {
  root.querySelectorAll("time").forEach(showLocally);
  // Browsers have a clipboard only on HTTPS and on loopback.
  if (window.isSecureContext) {
    [...root.querySelectorAll("button")].filter((button) => "copy" in button.dataset).forEach(offerToCopy);
  }
  [...root.querySelectorAll("input")].filter((input) => "fills" in input.dataset).forEach(offerToOpen);
  for (const select of [...root.querySelectorAll("select")].filter((select) => select.closest(".toolbar"))) {
    select.addEventListener("change", () => select.form?.requestSubmit());
  }
}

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

/** @param {HTMLInputElement} picker */
function offerToOpen(picker) {
  picker.closest("label")?.removeAttribute("hidden");
  picker.addEventListener("change", async () => {
    const [area, file] = [document.getElementById(picker.dataset.fills ?? ""), picker.files?.[0]];
    if (area instanceof HTMLTextAreaElement && file) area.value = await file.text();
  });
}

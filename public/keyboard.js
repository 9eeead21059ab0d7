// Escape steps back, J and K move through a table, and a few letters press buttons.

/** What each key presses or focuses, where a page has it. */
const TARGETS = new Map([
  ["/", "input[type=search]"],
  ["c", ".decision textarea"],
  ["a", ".decision button[value=approve]"],
  ["r", ".decision button[value=reject]"],
]);

export function listenToKeys() {
  document.documentElement.dataset.keys = "";
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const isTyping = event.target instanceof HTMLElement && event.target.matches("input, textarea, select");
    if (event.key === "Escape") return stepBack(isTyping);
    if (isTyping) return;
    if (event.key === "j" || event.key === "k") return move(event.key === "j" ? 1 : -1);
    const selector = TARGETS.get(event.key);
    const target = selector && document.querySelector(selector);
    // A key that is held down must not decide one request after another.
    if (!(target instanceof HTMLElement) || event.repeat) return;
    event.preventDefault();
    if (target instanceof HTMLButtonElement) target.click();
    else target.focus();
  });
}

/**
 * Closes the open menu, or else leaves the field, or else closes the side panel.
 * @param {boolean} isTyping
 */
function stepBack(isTyping) {
  const [menu, close] = [document.querySelector("details.menu[open]"), document.querySelector("[data-on-escape]")];
  if (menu) {
    menu.removeAttribute("open");
    menu.querySelector("summary")?.focus();
  } else if (isTyping) {
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  } else if (close instanceof HTMLElement && !isUnsaved()) {
    close.click();
  }
}

/** Whether leaving the panel would lose something that was entered there, or that it shows only once. */
function isUnsaved() {
  const fields = [...document.querySelectorAll(".panel :is(input, textarea, select)")];
  return fields.some(isChanged) || document.querySelector(".panel .answer, .panel [aria-invalid]") !== null;
}

/** @param {Element} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement) {
    const options = [...field.options];
    return field.selectedOptions[0] !== (options.find((option) => option.defaultSelected) ?? options[0]);
  }
  if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked !== field.defaultChecked;
  return (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) && field.value !== field.defaultValue;
}

/**
 * Opens the next row, or the one before.
 * @param {number} step
 */
function move(step) {
  const rows = [...document.querySelectorAll("main tbody tr[id]")];
  const open = rows.findIndex((row) => row.hasAttribute("aria-current"));
  if (!isUnsaved()) rows[open < 0 ? 0 : open + step]?.querySelector("a")?.click();
}

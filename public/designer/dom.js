// The designer's root element, and what all of its modules share.

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box */

/**
 * An element that the server always renders.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`The page has no ${selector}`);
}

/**
 * The `data-` attribute of the event's target, or of the nearest element around it that has one.
 * @param {EventTarget | null} target
 * @param {string} name
 */
export function dataAt(target, name) {
  const element = target instanceof Element ? target.closest(`[data-${name}]`) : null;
  return element?.getAttribute(`data-${name}`) ?? undefined;
}

export const root = find(".designer", HTMLElement);
export const viewport = find(".viewport", HTMLElement, root);
export const isEditable = "editable" in root.dataset;

/**
 * Runs `work` at most once a frame, however often the result is called.
 * @param {() => void} work
 */
export function perFrame(work) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      work();
    });
  };
}

/**
 * @param {Box[]} boxes
 * @returns {Box | undefined}
 */
export function around(boxes) {
  if (boxes.length === 0) return undefined;
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  return { x, y, width: right - x, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

/**
 * Follows one pointer until it is lifted. `end` is given nothing if the gesture is called off.
 * @param {PointerEvent} start
 * @param {(event: PointerEvent) => void} move
 * @param {(event?: PointerEvent) => void} end
 * @returns {() => void} Calls it off.
 */
export function track(start, move, end) {
  const listening = new AbortController();
  const options = { signal: listening.signal, capture: true };
  /** @param {PointerEvent} [event] */
  const finish = (event) => {
    if (listening.signal.aborted) return;
    listening.abort();
    end(event);
  };
  addEventListener("pointermove", (event) => event.pointerId === start.pointerId && move(event), options);
  addEventListener("pointerup", (event) => event.pointerId === start.pointerId && finish(event), options);
  addEventListener("pointercancel", (event) => event.pointerId === start.pointerId && finish(), options);
  addEventListener("keydown", (event) => event.key === "Escape" && finish(), options);
  return () => finish();
}

/**
 * Something that this tab keeps for this canvas across page loads. Where storage is off or full, it keeps nothing.
 * @template T
 * @param {string} name
 */
export function memory(name) {
  const key = `designer ${name} ${root.dataset.canvas}`;
  return {
    /** @returns {T | null} */
    read() {
      try {
        return JSON.parse(sessionStorage.getItem(key) ?? "null");
      } catch {
        return null;
      }
    },
    /** @param {T} value */
    write(value) {
      try {
        sessionStorage.setItem(key, JSON.stringify(value));
      } catch {
        // It then lasts as long as the page.
      }
    },
  };
}

// Pictures of the graph, in the colours of the present theme.
//
// Both are made from one list of plain shapes. Loading the SVG as an image would be shorter, but the
// Content-Security-Policy would then have to let in `blob:` images.

import { root } from "./dom.js";
import * as scene from "./scene.js";
import * as selection from "./selection.js";

/** @typedef {{element: SVGGraphicsElement, matrix: DOMMatrix, opacity: number, style: Record<string, string>}} Shape */

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = 32;
/** Within what every browser's canvas holds. */
const [LONGEST_SIDE, MOST_PIXELS] = [16_000, 16_000_000];
const GEOMETRY = ["d", "x", "y", "width", "height", "rx", "cx", "cy", "r"];
const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "stroke-linejoin"];
const TYPE = ["font-family", "font-size", "font-weight", "text-anchor"];

/** The graph as it looks at full size, with nothing selected. */
function survey() {
  const [svg, selected, opened] = [scene.svg(), [...selection.selected], selection.opened];
  selection.select([]);
  selection.light("");
  root.classList.add("exporting");
  const { x, y, width, height } = svg.getBBox();
  const box = { x: Math.floor(x) - MARGIN, y: Math.floor(y) - MARGIN, width: Math.ceil(width) + 2 * MARGIN, height: Math.ceil(height) + 2 * MARGIN };
  const shapes = [...shapesIn(svg, new DOMMatrix(), 1)];
  root.classList.remove("exporting");
  selection.select(selected);
  selection.light(opened);
  return { box, shapes, background: getComputedStyle(root).backgroundColor };
}

/**
 * @param {Element} parent
 * @param {DOMMatrix} outer
 * @param {number} faded
 * @returns {Generator<Shape>}
 */
function* shapesIn(parent, outer, faded) {
  for (const element of parent.children) {
    const computed = getComputedStyle(element);
    if (!(element instanceof SVGGraphicsElement) || computed.display === "none") continue;
    const transforms = Array.from({ length: element.transform.baseVal.length }, (_, place) => element.transform.baseVal.getItem(place));
    const matrix = transforms.reduce((all, one) => all.multiply(one.matrix), outer);
    const opacity = faded * Number(computed.opacity);
    if (element.childElementCount > 0 || element instanceof SVGGElement) {
      yield* shapesIn(element, matrix, opacity);
    } else if (computed.fill !== "none" || computed.stroke !== "none") {
      const names = element instanceof SVGTextElement ? [...PAINT, ...TYPE] : PAINT;
      yield { element, matrix, opacity, style: Object.fromEntries(names.map((name) => [name, computed.getPropertyValue(name)])) };
    }
  }
}

/**
 * @param {string} name
 * @param {Record<string, unknown>} attributes
 */
function make(name, attributes) {
  const element = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) if (value !== null) element.setAttribute(key, String(value));
  return element;
}

export function saveSvg() {
  const { box, shapes, background } = survey();
  const svg = make("svg", { width: box.width, height: box.height, viewBox: Object.values(box).join(" ") });
  svg.append(make("rect", { ...box, fill: background }));
  for (const { element, matrix, opacity, style } of shapes) {
    const geometry = Object.fromEntries(GEOMETRY.map((name) => [name, element.getAttribute(name)]));
    svg.appendChild(make(element.localName, { ...geometry, ...style, opacity, transform: matrix })).textContent = element.textContent;
  }
  download(new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }), "designer.svg");
}

export function savePng() {
  const { box, shapes, background } = survey();
  const scale = Math.min(2, LONGEST_SIDE / Math.max(box.width, box.height), Math.sqrt(MOST_PIXELS / (box.width * box.height)));
  const canvas = Object.assign(document.createElement("canvas"), { width: box.width * scale, height: box.height * scale });
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.fillStyle = background;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  const toCanvas = new DOMMatrix().scale(scale).translate(-box.x, -box.y);
  for (const shape of shapes) {
    pen.setTransform(toCanvas.multiply(shape.matrix));
    paint(pen, shape);
  }
  canvas.toBlob((blob) => blob && download(blob, "designer.png"));
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Shape} shape
 */
function paint(pen, { element, opacity, style }) {
  /** @param {string} name */
  const number = (name) => Number(element.getAttribute(name));
  Object.assign(pen, { fillStyle: style.fill, strokeStyle: style.stroke, globalAlpha: opacity * Number(style["fill-opacity"]) });
  if (element instanceof SVGTextElement) {
    pen.font = `${style["font-weight"]} ${style["font-size"]} ${style["font-family"]}`;
    pen.textAlign = style["text-anchor"] === "end" ? "right" : "left";
    return pen.fillText(element.textContent ?? "", number("x"), number("y"));
  }
  const path = new Path2D(element.getAttribute("d") ?? "");
  if (element instanceof SVGRectElement) path.roundRect(number("x"), number("y"), number("width"), number("height"), number("rx"));
  if (element instanceof SVGCircleElement) path.arc(number("cx"), number("cy"), number("r"), 0, 2 * Math.PI);
  if (style.fill !== "none") pen.fill(path);
  if (style.stroke === "none") return;
  const lineWidth = parseFloat(style["stroke-width"]);
  Object.assign(pen, { globalAlpha: opacity, lineWidth, lineCap: style["stroke-linecap"], lineJoin: style["stroke-linejoin"] });
  pen.setLineDash((style["stroke-dasharray"].match(/[\d.]+/g) ?? []).map(Number));
  pen.stroke(path);
}

/**
 * @param {Blob} blob
 * @param {string} name
 */
function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Has ECharts draw the charts that the server described, in the page's colours.

const LIBRARY = "/assets/echarts-5.5.1.min.js";
const COLOURS = 6;
/** A name may take this share of a chart's width, at about this many pixels a character. */
const [NAME_SHARE, CHARACTER_PIXELS] = [0.45, 7];

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;

/**
 * The part of ECharts that is used here.
 * @typedef {{ setOption(option: object): void, resize(): void, dispose(): void }} Chart
 * @typedef {{ init(element: HTMLElement, theme: object): Chart }} ECharts
 */

export async function drawCharts() {
  const elements = [...document.querySelectorAll("div")].filter((element) => "chart" in element.dataset);
  if (elements.length === 0) return;
  document.documentElement.dataset.charts = "";
  const echarts = await load();
  let charts = elements.map((element) => draw(echarts, element));
  const resizes = new ResizeObserver(() => charts.forEach((chart) => chart.resize()));
  elements.forEach((element) => resizes.observe(element));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    charts.forEach((chart) => chart.dispose());
    charts = elements.map((element) => draw(echarts, element));
  });
}

/** @returns {Promise<ECharts>} */
function load() {
  return new Promise((resolve, reject) => {
    const onload = () => resolve(Reflect.get(window, "echarts"));
    document.head.append(Object.assign(document.createElement("script"), { src: LIBRARY, onload, onerror: reject }));
  });
}

/**
 * @param {ECharts} echarts
 * @param {HTMLElement} element
 */
function draw(echarts, element) {
  const isMoney = "dollars" in element.dataset;
  const chart = echarts.init(element, theme(element, isMoney));
  chart.setOption({ ...JSON.parse(element.dataset.chart ?? "{}"), animation: false });
  return chart;
}

/**
 * @param {HTMLElement} element
 * @param {boolean} isMoney
 */
function theme(element, isMoney) {
  const [tick, precise] = isMoney ? [dollarTick, (/** @type {number} */ value) => dollars(value, 2, 4)] : [compact, whole];
  // A canvas cannot read a variable, nor choose between its light and its dark value.
  const colour = (/** @type {string} */ name) => {
    element.style.color = `var(--${name})`;
    return getComputedStyle(element).color;
  };
  const [muted, line] = [colour("ink-muted"), { lineStyle: { color: colour("line") } }];
  const [text, bare] = [{ color: muted, fontSize: 12 }, { axisTick: { show: false }, axisLine: line }];
  const label = (/** @type {string} */ name) => category(name, Math.floor((element.clientWidth * NAME_SHARE) / CHARACTER_PIXELS));
  return {
    color: Array.from({ length: COLOURS }, (_, index) => colour(`series-${index + 1}`)),
    textStyle: { fontFamily: getComputedStyle(element).fontFamily },
    legend: { textStyle: text, icon: "circle", itemWidth: 8, itemHeight: 8, itemGap: 16, padding: [4, 0] },
    categoryAxis: { ...bare, axisLabel: { ...text, hideOverlap: true, formatter: label } },
    valueAxis: { ...bare, minInterval: isMoney ? 0 : 1, splitLine: line, axisLabel: { ...text, hideOverlap: true, formatter: tick } },
    bar: { barMaxWidth: 22, barCategoryGap: "30%" },
    pie: { minShowLabelAngle: 10, label: { ...text, lineHeight: 16 }, itemStyle: { borderColor: colour("surface"), borderWidth: 2 } },
    tooltip: {
      // Drawn on the canvas, so that a name is never taken for markup.
      renderMode: "richText",
      confine: true,
      valueFormatter: precise,
      backgroundColor: colour("surface-raised"),
      borderColor: colour("line-strong"),
      textStyle: { color: colour("ink"), fontSize: 12 },
      axisPointer: { type: "none" },
    },
  };
}

/**
 * The ticks of an axis share their decimals: none, cents, or as many as the step between them has.
 * @param {number} value
 * @param {number} place The axis begins at zero, so the value is this many steps.
 */
function dollarTick(value, place) {
  const step = place > 0 ? value / place : 1;
  const power = Number(step.toExponential(0).split("e")[1]);
  return dollars(value, power < 0 ? Math.max(2, -power) : 0);
}

/**
 * @param {number} value
 * @param {number} minimumFractionDigits
 * @param {number} [maximumFractionDigits]
 */
function dollars(value, minimumFractionDigits, maximumFractionDigits = minimumFractionDigits) {
  return value.toLocaleString("en-US", { style: "currency", currency: "USD", minimumFractionDigits, maximumFractionDigits });
}

/**
 * @param {string} name
 * @param {number} longest
 */
function category(name, longest) {
  const day = /^\d{4}-\d\d-\d\d$/.test(name) && new Date(name);
  if (day && !Number.isNaN(day.getTime())) return day.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
  return name.length > longest ? `${name.slice(0, longest - 1)}…` : name;
}

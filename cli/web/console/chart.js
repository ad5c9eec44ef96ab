// Lines over time, which follow their box's width and the colour scheme.

import { rounded } from "./format.js";

const COLOURS = ["#1098ad", "#f08c00", "#7950f2", "#37b24d", "#e64980", "#4263eb", "#a9793d", "#d9480f"];
const BAND = "#868e96";
const DAY = 86_400;
const SECONDS = [
  1,
  2,
  5,
  15,
  30,
  60,
  120,
  300,
  900,
  1800,
  3600,
  7200,
  21_600,
  ...[1, 2, 7, 30, 90, 365, 3650, 36_500].map((days) => days * DAY),
];
const FRACTIONS = [0.001, 0.005, 0.02, 0.1, 0.5];
const NUMBERS = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const MOST_DOTTED = 60;
export const MOST_LINES = COLOURS.length;

/** @param {string} name */
function theme(name) {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** @param {number} seconds @param {number} precision */
function clock(seconds, precision) {
  const time = new Date(Math.round(seconds * 1000));
  const day = time.toLocaleDateString("sv");
  if (precision >= DAY) return day;
  const ofDay = time.toLocaleTimeString(
    "en-GB",
    precision < 1 ? { fractionalSecondDigits: 3, hour: "2-digit", minute: "2-digit", second: "2-digit" } : {},
  );
  return precision >= 21_600 ? `${day.slice(5)} ${ofDay.slice(0, 5)}` : ofDay;
}

/** The one at or before the pointer, or else the last. @param {import("uplot")} plot @param {number} line @param {number | null} at */
function legendValue(plot, line, at) {
  return [...plot.data[line]].findLast((value, index) => value !== null && index <= (at ?? Infinity));
}

/** @param {Line} line @param {number} index @returns {import("uplot").Series} */
function strokeOf({ label, colour, style }, index) {
  const stroke = style === "edge" || style === "dots" ? BAND : (colour ?? COLOURS[index]);
  /** A lone value has no line to show it. @type {import("uplot").Series.Points.Show} */
  const hasDots = (plot, own) => {
    const values = [...plot.data[own]].filter((value) => value !== null).length;
    return style ? style === "dots" || values === 1 : values <= MOST_DOTTED;
  };
  return {
    label,
    stroke,
    width: style ? 1 : 2,
    ...(style === "dots" && { paths: () => null }),
    dash: style === "limit" ? [5, 5] : undefined,
    points: { show: hasDots, fill: stroke, size: style ? 3 : 6 },
    spanGaps: true,
    value: (plot, _, own, at) => {
      const value = legendValue(plot, own, at);
      return typeof value === "number" ? rounded(value) : "–";
    },
  };
}

/** @param {Line[]} lines @param {boolean} isTime @returns {Omit<import("uplot").Options, "width" | "height">} */
function optionsOf(lines, isTime) {
  const axis = { stroke: theme("--quiet"), grid: { stroke: theme("--line"), width: 1 }, ticks: { show: false } };
  const edge = lines.findIndex((line) => line.style === "edge") + 1;
  const margin = isTime ? 30 : 1;
  const stepOf = isTime ? clock : String;
  /** @type {import("uplot").Axis.Values} */
  const values = (_plot, ticks, _axis, _space, step) => ticks.map((tick) => stepOf(tick, step));
  /** @type {import("uplot").Axis.Size} */
  const size = (_, labels) => 24 + 7 * Math.max(3, ...(labels ?? []).map((label) => label.length));
  /** @type {import("uplot").Range.Function} */
  const range = ({ data: [steps] }) => {
    const [first, last] = [steps[0], steps[steps.length - 1]];
    return first === last ? [first - margin, last + margin] : [first, last];
  };
  return {
    scales: { x: { time: false, range } },
    axes: [
      { ...axis, size: 30, space: 76, values, incrs: isTime ? [...FRACTIONS, ...SECONDS] : NUMBERS },
      { ...axis, size },
    ],
    padding: [8, 44, 0, 0],
    series: [
      { label: isTime ? "time" : "row", value: (plot, _, own, at) => stepOf(legendValue(plot, own, at) ?? 0, 1) },
      ...lines.map(strokeOf),
    ],
    bands: edge ? [{ series: [edge, edge + 1], fill: `${BAND}40` }] : [],
    cursor: { drag: { x: false } },
  };
}

const scheme = matchMedia("(prefers-color-scheme: dark)");

export class Chart {
  /** @param {HTMLElement} box @param {number} height */
  constructor(box, height) {
    this.box = box;
    this.height = height;
    this.labels = "";
    this.repaint = () => this.plot?.redraw(false, true);
    /** @type {import("uplot") | undefined} */
    this.plot = undefined;
    const sizes = new ResizeObserver(() => {
      if (!box.isConnected) this.clear();
      else if (box.clientWidth > 0 && box.clientWidth !== this.plot?.width)
        requestAnimationFrame(() => this.plot?.setSize({ width: box.clientWidth, height }));
    });
    sizes.observe(box);
  }

  clear() {
    scheme.removeEventListener("change", this.repaint);
    this.plot?.destroy();
    this.plot = undefined;
  }

  /** @param {number[]} steps ascending; seconds, if `isTime` @param {Line[]} lines @param {boolean} isTime */
  draw(steps, lines, isTime = true) {
    const labels = JSON.stringify([isTime, lines.map((line) => line.label)]);
    /** @type {import("uplot").AlignedData} */
    const data = [steps, ...lines.map((line) => line.values)];
    this.box.hidden = steps.length === 0 || lines.length === 0;
    if (this.plot && labels === this.labels && !this.box.hidden) return this.plot.setData(data);
    this.clear();
    if (this.box.hidden || !this.box.isConnected) return;
    this.labels = labels;
    scheme.addEventListener("change", this.repaint);
    const size = { width: this.box.clientWidth, height: this.height };
    this.plot = new window.uPlot({ ...size, ...optionsOf(lines, isTime) }, data, this.box);
  }
}

// Lines over time, which follow their box's width and the colour scheme.

/** @typedef {{ label: string, values: (number | null)[], colour?: string, isLimit?: boolean }} Line */

const COLOURS = ["#1098ad", "#f08c00", "#7950f2", "#37b24d", "#e64980", "#4263eb", "#a9793d", "#868e96"];
const SECONDS = [1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800, 2_592_000, 31_536_000, 315_360_000];
export const MOST_LINES = COLOURS.length;

/** @param {string} name */
function theme(name) {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name);
}

export class Chart {
  /** @param {HTMLElement} box @param {number} height */
  constructor(box, height) {
    this.box = box;
    this.height = height;
    this.labels = "";
    /** @type {import("uplot") | undefined} */
    this.plot = undefined;
    new ResizeObserver(() => box.clientWidth > 0 && this.plot?.setSize({ width: box.clientWidth, height })).observe(
      box,
    );
  }

  /** @param {number[]} steps ascending; seconds, if `isTime` @param {Line[]} lines @param {boolean} isTime */
  draw(steps, lines, isTime = true) {
    const labels = JSON.stringify([isTime, lines.map((line) => line.label)]);
    /** @type {import("uplot").AlignedData} */
    const data = [steps, ...lines.map((line) => line.values)];
    this.box.hidden = steps.length === 0 || lines.length === 0;
    if (this.box.hidden) return;
    if (this.plot && labels === this.labels) return this.plot.setData(data);
    this.plot?.destroy();
    this.labels = labels;
    const axis = { stroke: theme("--quiet"), grid: { stroke: theme("--line"), width: 1 }, ticks: { show: false } };
    const series = lines.map(({ label, colour, isLimit }, index) => ({
      label,
      stroke: colour ?? COLOURS[index],
      width: isLimit ? 1 : 2,
      dash: isLimit ? [5, 5] : undefined,
      points: isLimit ? { show: false } : {},
      spanGaps: true,
    }));
    const clock = (/** @type {unknown} */ _, /** @type {number[]} */ ticks) => {
      const isLong = ticks[ticks.length - 1] - ticks[0] > 86_400;
      return ticks.map((tick) =>
        isLong ? new Date(tick * 1000).toLocaleDateString("sv") : new Date(tick * 1000).toLocaleTimeString("en-GB"),
      );
    };
    this.plot = new window.uPlot(
      {
        width: this.box.clientWidth,
        height: this.height,
        scales: { x: { time: isTime } },
        axes: [
          { ...axis, size: 30, space: 90, ...(isTime ? { values: clock, incrs: SECONDS } : {}) },
          { ...axis, size: 56 },
        ],
        series: [{ label: isTime ? "time" : "row" }, ...series],
        cursor: { drag: { x: false } },
      },
      data,
      this.box,
    );
  }
}

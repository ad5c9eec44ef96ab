// The server's load: its bottleneck, its stages, its sinks and its memory.

import { bottlenecks, loadsOf, percent } from "./bottleneck.js";
import { card, figures, make, outcome, patch } from "./dom.js";
import { bytes, count, moment } from "./format.js";
import { grid } from "./grid.js";
import { link } from "./places.js";
import { sinkList } from "./sinks.js";

const LARGEST_LISTED = 20;

/** @param {Reading} reading */
function stageList({ stats, longBefore: before }) {
  const loads = before && loadsOf(stats, before);
  const boxes = stats.stages.map(({ stage, threads, depth }, index) => {
    const load = loads?.[index];
    const rates = { "msg/s": load ? count(load.rate) : "–", busy: load ? percent(load.own) : "–" };
    const numbers = make("dl", {}, ...figures({ threads: count(threads), queue: count(depth), ...rates }));
    const title = threads ? "" : "It runs on the thread of the stage before it";
    return make("li", { title }, make("strong", {}, stage), numbers, make("progress", { value: load?.own ?? 0 }));
  });
  return make("ol", { className: "stages" }, ...boxes);
}

/** @param {Stats} stats */
function memoryList({ statements }) {
  const largest = statements.filter((own) => own.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const rows = largest.slice(0, LARGEST_LISTED).map(({ name, held, keys, forgotten, ...own }) => ({
    name: name.startsWith("table ") ? link("table", name.slice(6)) : link("watch", name),
    memory: bytes(own.bytes),
    held,
    keys,
    "keys forgotten": forgotten,
  }));
  return grid("Those that hold the most", rows, { keyOf: (row) => row.name.href });
}

/** @returns {Page} */
export function healthPage() {
  const [load, sinks, memory, place] = [card(), make("div"), card(), outcome()];

  /** @param {Reading} reading */
  function draw(reading) {
    const { stats } = reading;
    const verdicts = bottlenecks(reading).map(({ words, isBad }) =>
      make("p", { className: isBad ? "problem" : "" }, words),
    );
    patch(load, make("h1", {}, "Health"), make("div", { className: "stack" }, ...verdicts), stageList(reading));
    patch(sinks, sinkList(stats.sinks, place));
    const used = bytes(stats.statements.reduce((sum, own) => sum + own.bytes, 0));
    const totals = figures({
      state: stats.max_memory ? `${used} of ${bytes(stats.max_memory)}` : used,
      journal: `${bytes(stats.journal_bytes)} ${stats.durable ? "on disk" : "in memory"}`,
      [`${stats.clock} clock`]: stats.time && moment(stats.time),
      "events that wait for lateness": stats.waiting > 0 && count(stats.waiting),
    });
    patch(memory, make("h2", {}, "Memory"), make("dl", { className: "figures" }, ...totals), memoryList(stats));
  }

  return { root: make("div", { className: "stack" }, load, card(make("h2", {}, "Sinks"), sinks, place), memory), draw };
}

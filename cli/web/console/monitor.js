// One statement's latest rows, as a table and a chart.

import { follow, statementPath } from "./api.js";
import { openCauses } from "./causes.js";
import { Chart, MOST_LINES } from "./chart.js";
import { byId, make, moment, show, throttled } from "./dom.js";

const KEPT = 400;
const IN_TABLE = 100;
const ROW_COUNT = "rows";
const NO_KEY = "nothing";

const chart = new Chart(byId("chart"), 170);
const [charted, key] = ["chart-column", "chart-key"].map((id) => byId(id, HTMLSelectElement));
const pause = byId("pause");
const [table, head, body] = [byId("rows"), make("tr"), make("tbody")];
table.append(make("thead", {}, head), body);

/** @type {import("./api.js").Row[]} */
let rows = [];
let path = "";
let reading = new AbortController();
/** Each row's line of the table, which is kept so that a click or the focus does not lose it. */
let lineOf = new WeakMap();

/** @param {HTMLSelectElement} select @param {string[]} names @param {string} first the choice, until the user makes one */
function offer(select, names, first) {
  const chosen = names.includes(select.dataset.chosen ?? "") ? (select.dataset.chosen ?? "") : first;
  if (JSON.stringify([...select.options].map((option) => option.value)) !== JSON.stringify(names)) {
    select.replaceChildren(...names.map((name) => make("option", { value: name }, name)));
  }
  select.value = chosen;
}

/** @param {string[]} columns */
function drawChart(columns) {
  const numeric = columns.filter((column) => rows.some((row) => typeof row[column] === "number"));
  const valuesOf = (/** @type {string} */ column) => [...new Set(rows.map((row) => show(row[column])))].sort();
  const keys = columns.filter((column) => valuesOf(column).length <= MOST_LINES);
  offer(charted, [...new Set([...numeric, ROW_COUNT])], numeric[0] ?? ROW_COUNT);
  const telling = keys.filter((column) => !numeric.includes(column) && valuesOf(column).length > 1);
  offer(key, [...new Set([NO_KEY, ...keys])], telling[0] ?? NO_KEY);
  const times = rows.map((row) => Date.parse(row._time ?? "") / 1000);
  const isTime = times.every((time, index) => time >= (times[index - 1] ?? time));
  const height = (/** @type {import("./api.js").Row} */ row) =>
    numeric.includes(charted.value) ? row[charted.value] : row._seq;
  const hasKey = keys.includes(key.value);
  const lines = (hasKey ? valuesOf(key.value) : [charted.value]).map((label) => ({
    label,
    values: rows.map((row) => {
      const value = height(row);
      return typeof value === "number" && (!hasKey || show(row[key.value]) === label) ? value : null;
    }),
  }));
  chart.draw(isTime ? times : rows.map((row) => row._seq), lines, isTime);
}

/** @param {import("./api.js").Row} row @param {string[]} columns */
function line(row, columns) {
  const cells = columns.map((name) =>
    make("td", { className: typeof row[name] === "number" ? "number" : "" }, show(row[name])),
  );
  const open = () => openCauses(path, row);
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    open();
  };
  const start = [make("td", { className: "number quiet" }, String(row._seq)), make("td", {}, moment(row._time))];
  return make("tr", { tabIndex: 0, title: "Show its causes", onclick: open, onkeydown }, ...start, ...cells);
}

function draw() {
  const columns = [...new Set(rows.flatMap(Object.keys))].filter((name) => !["_type", "_seq", "_time"].includes(name));
  if (head.dataset.columns !== JSON.stringify(columns)) {
    head.dataset.columns = JSON.stringify(columns);
    const title = (/** @type {string} */ name) =>
      make("th", { className: rows.some((row) => typeof row[name] === "number") ? "number" : "" }, name);
    head.replaceChildren(make("th", { className: "number" }, "#"), make("th", {}, "time"), ...columns.map(title));
    lineOf = new WeakMap();
  }
  for (const row of rows.slice(-IN_TABLE).filter((row) => !lineOf.has(row))) {
    lineOf.set(row, line(row, columns));
    body.prepend(lineOf.get(row));
  }
  while (body.children.length > Math.min(IN_TABLE, rows.length)) body.lastElementChild?.remove();
  table.hidden = rows.length === 0;
  byId("no-rows").hidden = rows.length > 0;
  drawChart(columns);
}

const drawSoon = throttled(() => pause.ariaPressed !== "true" && draw());

/** @param {boolean} isPaused */
function setPaused(isPaused) {
  pause.ariaPressed = String(isPaused);
  pause.textContent = isPaused ? "Resume" : "Pause";
  drawSoon();
}

pause.onclick = () => setPaused(pause.ariaPressed !== "true");
for (const select of [charted, key]) {
  select.onchange = () => {
    select.dataset.chosen = select.value;
    draw();
  };
}

/** @param {string | undefined} name */
export function watch(name) {
  reading.abort();
  reading = new AbortController();
  rows = [];
  setPaused(false);
  draw();
  if (name === undefined) return;
  path = `${statementPath(name)}/rows`;
  const onRow = (/** @type {import("./api.js").Row} */ row) => {
    if (rows.push(row) > KEPT) rows.shift();
    drawSoon();
  };
  follow(path, { last: KEPT, signal: reading.signal, onStart: () => (rows = []), onRow });
}

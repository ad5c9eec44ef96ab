// The ship's page: its containers, and one's readings against its thresholds.

import { json, lines, route } from "../console/api.js";
import { Chart } from "../console/chart.js";
import { button, byId, figures, make, patch, problem, quiet } from "../console/dom.js";
import { show } from "../console/format.js";
import { Latest } from "../console/latest.js";
import { paced, startPulse } from "../console/pulse.js";
import { awaitRow } from "../console/stream.js";
import { WARNINGS, activeItem, activeOf, toneOf, warningItem } from "./alarms.js";
import { forgetPress, outcomeOf, scenarioButtons } from "./scenarios.js";

/** @type {Record<string, string>} */
const UNITS = { Temperature: "°C", Humidity: "%", Pressure: "hPa" };
const LEVELS = { low: "#e0b000", medium: "#f76707", high: "#e03131" };

/** All that is known of one run of the server. @param {string} started */
const voyageOf = (started) => ({
  started,
  readings: new Latest(["types", "Reading", "events"], 900),
  warnings: new Latest(WARNINGS, 50),
  /** @type {Fields[]} */
  containers: [],
  /** @type {Fields[]} */
  thresholds: [],
  /** @type {import("./alarms.js").Active[]} */
  active: [],
  readAt: 0,
  /** @type {unknown} */
  failure: undefined,
});

const chart = new Chart(byId("chart"), 300);
let voyage = voyageOf("");
let isLive = false;
let parameter = "Temperature";

const isKnown = () => isLive && voyage.readAt > 0 && !voyage.failure;
const chosen = () => voyage.containers[Number(location.hash.slice(1))] ?? voyage.containers[0] ?? {};

/** @param {Fields} container @param {number} index */
function containerItem(container, index) {
  const { containerId, area, cargo } = container;
  const worst = voyage.active.find((own) => own.container === containerId);
  const latest = isKnown() && voyage.readings.rows.findLast((own) => own.containerId === containerId);
  const tone = !latest ? "" : worst ? toneOf(worst.level) : "good";
  const pill = make(
    "span",
    { className: `pill ${tone}` },
    latest ? `${Number(latest.temperature).toFixed(0)} °C` : "unknown",
  );
  const label = make("span", {}, show(containerId), make("small", {}, `${area} · ${cargo}`));
  return make("li", {}, make("a", { href: `#${index}`, ariaCurrent: String(container === chosen()) }, label, pill));
}

function drawReadings() {
  const { containerId, cargo } = chosen();
  patch(byId("container"), containerId === undefined ? "" : `${containerId} · ${cargo}`);
  const choose = (/** @type {string} */ name) => () => {
    parameter = name;
    draw();
  };
  const tab = (/** @type {string} */ name) => button(name, choose(name), name === parameter ? "primary" : "");
  patch(byId("parameters"), ...Object.keys(UNITS).map(tab));
  const own = voyage.readings.rows.filter((reading) => reading.containerId === containerId);
  const values = own.map((row) => Number(row[parameter.toLowerCase()]));
  const limits = voyage.thresholds.find((row) => row.containerId === containerId && row.parameter === parameter) ?? {};
  const levels = Object.entries(LEVELS).filter(([level]) => typeof limits[level] === "number");
  const amount = (/** @type {unknown} */ value) => `${show(value)} ${UNITS[parameter]}`;
  const numbers = levels.map(([level]) => [`${level} limit`, amount(limits[level])]);
  const now = isKnown() && values.length > 0 ? amount(values.at(-1)) : "unknown";
  patch(byId("numbers"), ...figures({ now, ...Object.fromEntries(numbers) }));
  /** @type {Line[]} */
  const limitLines = levels.map(([label, colour]) => ({
    label,
    colour,
    style: "limit",
    values: own.map(() => Number(limits[label])),
  }));
  const times = own.map((row) => Date.parse(row._time ?? "") / 1000);
  chart.draw(times, [{ label: parameter, values }, ...limitLines]);
}

function draw() {
  const { containers, active, warnings, readAt, failure } = voyage;
  patch(byId("containers"), ...containers.map(containerItem));
  drawReadings();
  patch(byId("outcome"), outcomeOf(warnings.rows, readAt) ?? quiet("What comes of it is told here."));
  const calm = isKnown() ? "All is well." : "The state of the ship is unknown.";
  patch(
    byId("calm"),
    isLive && Boolean(failure) && problem(failure),
    (active.length === 0 || !isKnown()) && quiet(calm),
  );
  patch(byId("active"), ...active.map(activeItem));
  patch(byId("warning-list"), ...warnings.rows.toReversed().map(warningItem));
}

const load = paced(async () => {
  if (!isLive || document.hidden) return;
  const [own, readAt] = [voyage, performance.now()];
  const rowsOf = async (/** @type {string} */ table) => (await lines(route(["tables", table, "rows"]))).rows;
  try {
    // One after another, which leaves connections for other tabs.
    own.containers = (await rowsOf("Containers")).sort((a, b) =>
      show(a.containerId).localeCompare(show(b.containerId)),
    );
    own.thresholds = await rowsOf("Thresholds");
    await own.readings.update();
    await own.warnings.update();
    [own.active, own.readAt, own.failure] = [activeOf(await json("/v1/alarms")), readAt, undefined];
    awaitRow(WARNINGS, own.warnings.newest ?? 0, load);
  } catch (error) {
    own.failure = error;
  }
  draw();
});

function refresh() {
  draw();
  load();
}

byId("scenarios").append(...scenarioButtons(chosen, refresh));
addEventListener("hashchange", draw);
startPulse((reading) => {
  isLive = reading.isLive;
  if (reading.stats.started !== voyage.started) {
    voyage = voyageOf(reading.stats.started);
    forgetPress();
  }
  refresh();
});

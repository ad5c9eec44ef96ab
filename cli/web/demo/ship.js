// The ship's page: its containers, one's readings against its thresholds, the scenarios and the warnings.

import { call, follow, lines } from "../console/api.js";
import { openCauses } from "../console/causes.js";
import { Chart } from "../console/chart.js";
import { byId, make, moment, show, throttled } from "../console/dom.js";

const READINGS = "/v1/types/Reading/events";
const WARNINGS = "/v1/types/Warning/events";
const UNITS = { Temperature: "°C", Humidity: "%", Pressure: "hPa" };
const LEVELS = { low: "#e0b000", medium: "#f76707", high: "#e03131" };
const SCENARIOS = ["Overheating", "Fire", "Spreading fire", "Breaking", "Unauthorized opening", "Permitted opening"];
const READINGS_KEPT = 900;
const WARNINGS_KEPT = 50;
const ALARM_MS = 30_000;

const [containers, thresholds] = await Promise.all(
  ["Containers", "Thresholds"].map((table) => lines(`/v1/tables/${table}/rows`)),
);
const chart = new Chart(byId("chart"), 330);
/** @type {import("../console/api.js").Row[]} */
let readings = [];
/** @type {import("../console/api.js").Row[]} */
let warnings = [];
let parameter = "Temperature";

const chosen = () => containers[Number(location.hash.slice(1))] ?? containers[0];
const tone = (/** @type {unknown} */ level) => (level === "High" ? "bad" : "warn");

const links = containers.map(({ containerId, area, cargo }, index) => {
  const label = make("span", {}, show(containerId), make("small", {}, `${area} · ${cargo}`));
  return make("a", { href: `#${index}` }, label, make("span", { className: "pill" }));
});
const tabs = Object.keys(UNITS).map((name) =>
  make("button", { value: name, onclick: () => draw((parameter = name)) }, name),
);

function draw(shown = parameter) {
  containers.forEach(({ containerId }, index) => {
    const recent = warnings.filter(
      (own) => own.containerId === containerId && Date.now() - Date.parse(own._time ?? "") < ALARM_MS,
    );
    const worst = recent.find(({ level }) => level === "High") ?? recent[0];
    const latest = readings.findLast((own) => own.containerId === containerId);
    links[index].ariaCurrent = String(containers[index] === chosen());
    const textContent = latest ? `${Number(latest.temperature).toFixed(0)} °C` : "…";
    Object.assign(links[index].lastChild ?? {}, {
      className: `pill ${worst ? tone(worst.level) : "good"}`,
      textContent,
    });
  });
  tabs.forEach((tab) => (tab.className = tab.value === shown ? "primary" : ""));
  const { containerId, cargo } = chosen();
  byId("container").textContent = `${containerId} · ${cargo}`;
  const own = readings.filter((reading) => reading.containerId === containerId);
  const limits = thresholds.find((row) => row.containerId === containerId && row.parameter === shown);
  const measured = {
    label: `${shown}, ${UNITS[/** @type {keyof UNITS} */ (shown)]}`,
    values: own.map((row) => Number(row[shown.toLowerCase()])),
  };
  const limitLines = Object.entries(LEVELS).map(([label, colour]) => ({
    label,
    colour,
    isLimit: true,
    values: own.map(() => Number(limits?.[label])),
  }));
  chart.draw(
    own.map((row) => Date.parse(row._time ?? "") / 1000),
    [measured, ...limitLines],
  );
}

/** @param {string} scenario */
async function trigger(scenario) {
  const path = `/v1/demo/${encodeURIComponent(show(chosen().containerId))}/${scenario.toLowerCase().replace(" ", "-")}`;
  const failure = await call(path, { method: "POST" }).then(
    () => "",
    (error) => `${scenario} could not be started: ${error.message}`,
  );
  Object.assign(byId("failure"), { hidden: !failure, textContent: failure });
}

/** @param {import("../console/api.js").Row} warning */
function addWarning(warning) {
  const words = show(warning.kind)
    .replace(/(?<=.)[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)
    .replace(" measurement", "");
  const heading = make(
    "span",
    { className: "heading" },
    make("strong", {}, words),
    make("span", { className: `pill ${tone(warning.level)}` }, show(warning.level)),
  );
  const detail = make("small", {}, moment(warning._time), ` · ${warning.containerId} · ${warning.area}`);
  byId("calm").hidden = true;
  const list = byId("warning-list");
  list.prepend(
    make(
      "li",
      {},
      make(
        "button",
        { title: "Show its causes", onclick: () => openCauses(WARNINGS, warning) },
        heading,
        show(warning.detail),
        detail,
      ),
    ),
  );
  if (warnings.push(warning) > WARNINGS_KEPT) {
    warnings.shift();
    list.lastElementChild?.remove();
  }
  drawSoon();
}

const drawSoon = throttled(draw);
const { signal } = new AbortController();
byId("containers").append(...links.map((link) => make("li", {}, link)));
byId("parameters").append(...tabs);
byId("scenarios").append(...SCENARIOS.map((name) => make("button", { onclick: () => trigger(name) }, name)));
window.onhashchange = () => draw();
follow(READINGS, {
  last: READINGS_KEPT,
  signal,
  onStart: () => (readings = []),
  onRow: (reading) => {
    if (readings.push(reading) > READINGS_KEPT) readings.shift();
    drawSoon();
  },
});
follow(WARNINGS, {
  last: WARNINGS_KEPT,
  signal,
  onStart: () => {
    warnings = [];
    byId("warning-list").replaceChildren();
  },
  onRow: addWarning,
});
draw();

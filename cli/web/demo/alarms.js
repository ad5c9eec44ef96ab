// The ship's alarms that are active, and its warnings.

import { openCauses } from "../console/causes.js";
import { make } from "../console/dom.js";
import { moment, show } from "../console/format.js";

export const WARNINGS = ["types", "Warning", "events"];
const LEVELS = ["Low", "Medium", "High"];
/** @type {Record<string, string>} */
const TITLES = {
  Fire: "Possible fire",
  SpreadingFire: "Spreading fire",
  Broken: "Breaking",
  Intrusion: "Unauthorized opening",
};

/** @typedef {{ alarm: string, title: string, level: string, container?: string, area: string, since: unknown }} Active */

/** @param {unknown} level */
export const toneOf = (level) => (level === "High" ? "bad" : "warn");

/** Of a measurement's alarms, only the highest. The gravest come first. @param {Alarm[]} alarms @returns {Active[]} */
export function activeOf(alarms) {
  const all = alarms.flatMap(({ name, keys }) =>
    keys.map(({ containerId, area, parameter, level, since, latest }) => ({
      alarm: name,
      title: TITLES[name] ?? (parameter ? `${parameter} out of threshold` : name),
      level: show(level ?? (name === "Intrusion" ? "Medium" : "High")),
      container: containerId === undefined ? undefined : show(containerId),
      area: show(area ?? Object(latest).area),
      since,
    })),
  );
  all.sort((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level));
  return all.filter(
    (own) =>
      own ===
      all.find((other) => other.title === own.title && other.container === own.container && other.area === own.area),
  );
}

/** @param {string} title @param {unknown} level */
function heading(title, level) {
  const pill = make("span", { className: `pill ${toneOf(level)}` }, show(level));
  return make("span", { className: "heading" }, make("strong", {}, title), pill);
}

/** @param {Active} active */
export function activeItem({ title, level, container, area, since }) {
  const detail = make("small", {}, `${container ?? area} · since `, moment(since));
  return make("li", { key: `${title} ${container} ${area}` }, heading(title, level), detail);
}

/** @param {Row} warning */
export function titleOf({ kind }) {
  return show(kind)
    .replace(/(?<=.)[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)
    .replace(" measurement", "");
}

/** @param {Row} warning */
export function warningItem(warning) {
  const detail = make("small", {}, moment(warning._time), ` · ${warning.containerId} · ${warning.area}`);
  const properties = { title: "Show its causes", onclick: () => openCauses(warning, WARNINGS) };
  const content = make("button", properties, heading(titleOf(warning), warning.level), show(warning.detail), detail);
  return make("li", { key: `${warning._seq} ${warning._time}` }, content);
}

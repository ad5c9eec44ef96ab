// The tree of events behind a row.

import { lines, route } from "./api.js";
import { attempt, make, openDialog, outcome, quiet } from "./dom.js";
import { exact, moment, show } from "./format.js";
import { columnsOf } from "./grid.js";

/** @param {Fields} fields @param {(value: unknown) => string} asText */
function describe(fields, asText) {
  const words = (/** @type {typeof asText} */ own) =>
    columnsOf([fields])
      .map((name) => `${name}=${own(fields[name])}`)
      .join("  ");
  return make("code", { title: words(exact) }, words(asText));
}

/** @param {Cause[]} causes @returns {HTMLElement} */
function tree(causes) {
  const items = causes.map((cause) => {
    if (cause.omitted) return make("li", { className: "quiet" }, `and ${cause.omitted} more`);
    const label = [make("strong", {}, cause.type), " ", moment(cause.time), describe(cause.event, show)];
    if (!cause.causes) return make("li", {}, ...label);
    const summary = make("summary", {}, ...label);
    return make("li", {}, make("details", { open: causes.length < 5 }, summary, tree(cause.causes)));
  });
  return make("ul", { className: "tree" }, ...items);
}

/** Its number may be another row's by now. @param {Row} row @param {string[]} feed */
async function storedCauses(row, feed) {
  const { rows } = await lines(route(feed, { after: row._seq - 1, limit: 1, why: true }));
  const { _why, ...stored } = rows[0] ?? {};
  if (exact(stored) !== exact(row)) throw new Error("The server no longer has this row, so its causes are gone.");
  return _why;
}

/** @param {Row} row @param {string[]} [feed] where it came from, unless it has its causes with it */
export function openCauses(row, feed) {
  const [place, own] = [outcome(), make("div", { className: "tree" }, moment(row._time), describe(row, exact))];
  openDialog(`${row._type}, row ${row._seq}`, own, make("h2", {}, "Caused by"), place);
  const find = async () => {
    const causes = feed ? await storedCauses(row, feed) : row._why;
    return [causes?.length ? tree(causes) : quiet("No causes are kept for this row; the setting is track_causes.")];
  };
  attempt(place, find, "Looking…");
}

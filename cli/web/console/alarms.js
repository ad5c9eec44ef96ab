// The alarms that are active now.

import { ask, parse, route, warningsOf } from "./api.js";
import { bar, card, make, patch, quiet } from "./dom.js";
import { count, counted, exact, lasting, moment, sameName } from "./format.js";
import { asParameters, filterBox, grid } from "./grid.js";
import { link } from "./places.js";

const MOST_KEYS = 100;
const MOST_CALM_NAMED = 50;

/** The key's own fields come before `since`. @param {Fields} fields */
const keyOf = (fields) => exact(Object.values(fields).slice(0, Object.keys(fields).indexOf("since")));

/** @param {Alarm} alarm @param {string | null} now by the engine's clock */
function section({ name, active, found, keys }, now) {
  const rows = keys.toReversed().map((fields) => {
    const age = lasting((Date.parse(now ?? "") - Date.parse(exact(fields.since))) / 1000);
    const since = make("span", {}, moment(fields.since), now && ` (${age})`);
    return Object.fromEntries(Object.entries({ ...fields, since }).filter(([column]) => column !== "active"));
  });
  const part = [found < active && `${count(found)} found`, keys.length < found && `the latest ${keys.length} shown`];
  const total = make("span", { className: "pill bad" }, `${count(active)} active`);
  const title = bar(make("h2", {}, link("watch", name)), quiet(part.filter(Boolean).join(", ")), total);
  return make("div", { className: "stack", key: name }, title, grid(`Active keys of ${name}`, rows, { keyOf }));
}

/** @param {string} only one alarm's name, or empty @param {() => void} reload @returns {Page} */
export function alarmsPage(only, reload) {
  const [list, filter] = [
    make("div", { className: "stack" }, quiet("Waiting for the server…")),
    filterBox("Text, or a condition such as sensor = 7", reload),
  ];

  /** @param {Reading} reading */
  async function load({ stats }) {
    const response = await ask(route(["alarms"], { ...asParameters(filter.text), last: MOST_KEYS })).catch((error) => {
      patch(list);
      throw error;
    });
    /** @type {Alarm[]} */
    const all = parse(await response.text());
    const alarms = all.filter(({ name }) => !only || sameName(name, only));
    const [raised, calm] = [alarms.filter((own) => own.active > 0), alarms.filter((own) => own.active === 0)];
    const names = calm.slice(0, MOST_CALM_NAMED).flatMap((own) => [", ", link("watch", own.name)]);
    const example = make("pre", {}, "Warm = Reading(value > 8) FOR 10 min PER sensor");
    patch(
      list,
      ...warningsOf(response).map((words) => make("p", { className: "warn" }, words)),
      ...(alarms.length === 0
        ? [
            quiet(only ? `There is no alarm ${only}.` : "No statement is an alarm. This would be one:"),
            !only && example,
          ]
        : []),
      alarms.length > 0 && raised.length === 0 && make("p", {}, "No alarm is active."),
      ...raised.map((own) => section(own, stats.clock === "event" ? stats.time : stats.now)),
      calm.length > 0 && quiet(`${counted(calm.length, "alarm")} with no active key: `, ...names.slice(1)),
    );
  }

  return { root: card(make("h1", {}, only ? `Active keys of ${only}` : "Active alarms"), filter.root, list), load };
}

// Trying a statement on the stored events, before it is saved.

import { json, route } from "./api.js";
import { openCauses } from "./causes.js";
import { warningList } from "./codebox.js";
import { make, quiet } from "./dom.js";
import { counted, moment } from "./format.js";
import { grid } from "./grid.js";

const PERIODS = { "": "all stored events", "1d": "the last day", "1h": "the last hour", "5min": "the last 5 minutes" };

export function periodMenu() {
  const options = Object.entries(PERIODS).map(([value, label]) => make("option", { value }, `on ${label}`));
  return make("select", { ariaLabel: "What to try it on" }, ...options);
}

/** @param {string} name @param {import("./codebox.js").CodeBox} box @param {string} period */
export async function tryOut(name, box, period) {
  const path = route(["statements", name, "try"], { period: period || undefined });
  /** @type {{ events: number, since: string | null, count: number, rows: Row[], warnings: Warning[] }} */
  const { events, since, count, rows, warnings } = await box.check(json(path, { method: "POST", body: box.value }));
  const gave = [
    `It gave ${counted(count, "row")}${period && " in that period,"} on ${counted(events, "stored event")}`,
    since && " since ",
    moment(since),
  ];
  const summary = events + count > 0 ? gave : ["No event of the types that it needs is stored for that period"];
  const shown = count > rows.length ? ` These are the last ${rows.length}.` : "";
  return [
    make("p", {}, ...summary, `. Nothing was saved.${shown}`),
    events > 0 && count === 0 && quiet("A window that is still open, or a deadline that is yet to come, gives no row."),
    warningList(warnings),
    grid("Rows that it would give", rows.toReversed(), { open: (row) => openCauses(row) }),
  ];
}

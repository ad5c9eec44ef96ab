// How the sinks are doing, and what to do with rows that one cannot deliver.

import { call, lines, route } from "./api.js";
import { attempt, bar, button, make, openDialog, outcome, quiet } from "./dom.js";
import { lagOf } from "./flow.js";
import { counted, moment } from "./format.js";
import { grid } from "./grid.js";
import { link } from "./places.js";
import { readNow } from "./pulse.js";
import { confirmRemoval } from "./removal.js";

const MOST_SHOWN = 100;

/** @param {string} name */
function openSetAside(name) {
  const [list, place] = [outcome(), outcome()];
  const fill = async () => {
    const { rows } = await lines(route(["sinks", name, "set-aside"]));
    const shown = rows.slice(-MOST_SHOWN).map((own) => ({ ...own, time: moment(own.time) }));
    return [quiet(`${counted(rows.length, "row")} set aside.`), grid("Rows set aside", shown)];
  };
  const resend = async () => {
    const sending = call(route(["sinks", name, "resend"], { all: true }), { method: "POST" });
    await sending.finally(() => attempt(list, fill));
    return [quiet("They have been delivered.")];
  };
  const lost = [make("p", {}, "They will never be delivered.")];
  const all = route(["sinks", name, "set-aside"], { all: true });
  const giveUp = () => confirmRemoval("the rows set aside", lost, all, () => attempt(list, fill));
  const actions = bar(
    button("Send them again", () => attempt(place, resend)),
    button("Give them up", giveUp, "danger"),
  );
  openDialog(`Set aside by ${name}`, list, actions, place);
  attempt(list, fill);
}

/** @param {Sink[]} sinks @param {HTMLElement} place for what comes of an action */
export function sinkList(sinks, place) {
  const items = sinks.map((sink) => {
    const { name, statement, stuck } = sink;
    const skip = async () => {
      await call(route(["sinks", name, "skip"], { seq: stuck?.seq }), { method: "POST" });
      readNow();
    };
    return make(
      "li",
      { key: name, className: "stack" },
      make("p", {}, make("strong", {}, name), " delivers ", link("watch", statement), `: ${lagOf(sink)}`),
      stuck && make("pre", {}, stuck.answer),
      bar(
        stuck && button(`Set row ${stuck.seq} aside`, () => attempt(place, skip)),
        sink.set_aside > 0 && button("See the rows set aside", () => openSetAside(name)),
      ),
    );
  });
  return items.length > 0
    ? make("ul", { className: "notices" }, ...items)
    : quiet("The server's settings have no sink.");
}

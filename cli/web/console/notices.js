// What was rejected, late or dropped, with repeats grouped and each with its event.

import { json } from "./api.js";
import { bar, card, make, patch, quiet } from "./dom.js";
import { count, moment } from "./format.js";
import { hashOf, link } from "./places.js";

const KINDS = { "": "All", rejected: "Rejected", late: "Late", dropped: "Dropped", warning: "Warnings" };

/** @param {Example} example @param {string} key */
function exampleOf({ message, event }, key, label = make("span")) {
  const words = make("p", {}, label, message);
  return make("div", { className: "lasting stack", key }, words, event !== null && make("pre", {}, event));
}

/** @param {NoticeGroup[]} groups */
export function noticeList(groups) {
  const items = groups.map(({ id, kind, statement, count: total, first, examples: [latest, ...earlier] }) => {
    const when =
      total > 1 ? [`${count(total)} times, from `, moment(first), " to ", moment(latest.time)] : [moment(first)];
    const pill = make("span", { className: `pill ${kind === "rejected" ? "bad" : "warn"}` }, kind);
    const before = earlier.map((own) => exampleOf(own, own.time, make("span", {}, moment(own.time), " ")));
    return make(
      "li",
      { key: `${id} ${first}`, className: "stack" },
      bar(pill, quiet(...when), statement !== null && link("watch", statement)),
      exampleOf(latest, "latest"),
      earlier.length > 0 && make("details", {}, make("summary", {}, "The ones before"), ...before),
    );
  });
  return make("ul", { className: "notices" }, ...items);
}

/** @param {string} kind empty for all @returns {Page} */
export function noticesPage(kind) {
  const list = make("div", { className: "stack" }, quiet("Waiting for the server…"));
  const tabs = Object.entries(KINDS).map(([own, label]) =>
    make("a", { className: "button", href: hashOf("notices", own), ariaCurrent: String(own === kind) }, label),
  );

  /** @param {Reading} reading */
  async function load({ stats }) {
    /** @type {NoticeGroup[]} */
    const all = await json("/v1/notices");
    const groups = all.filter((group) => !kind || group.kind === kind);
    const told = groups.filter((group) => group.kind !== "warning").reduce((sum, group) => sum + group.count, 0);
    const counts = ["rejected", "late", "dropped"].filter((own) => !kind || own === kind);
    const untold = counts.reduce((sum, own) => sum + stats.since_start[own], 0) - told;
    const why = "from a file, taken as now, or in a group that has made room for newer ones";
    patch(
      list,
      quiet(
        groups.length + untold > 0 ? "Since" : "None since",
        " the server started at ",
        moment(stats.started),
        ". Earlier ones are not kept.",
      ),
      noticeList(groups),
      untold > 0 && make("p", { className: "warn" }, `${count(untold)} more are only counted: they were ${why}.`),
    );
  }

  return { root: card(make("h1", {}, "Notices"), bar(...tabs), list), load };
}

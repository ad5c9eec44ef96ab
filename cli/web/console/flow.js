// What feeds a statement, and what it feeds.

import { make } from "./dom.js";
import { count, counted, lasting, sameName } from "./format.js";
import { link } from "./places.js";

const MOST_NAMED = 20;

/** @param {Reading} reading @param {string | null} type */
export function readersOf({ statements }, type) {
  return statements.filter((own) => own.reads.some((read) => sameName(type, read)));
}

/** @param {Reading} reading @param {string} type */
export const makersOf = ({ statements }, type) => statements.filter((own) => sameName(own.produces, type));

/** @param {Reading} reading @param {string} name */
export const sinksOf = ({ stats }, name) => stats.sinks.filter((sink) => sameName(sink.statement, name));

/** @param {Statement[]} statements */
export function linksTo(statements) {
  const named = statements.slice(0, MOST_NAMED).flatMap((own) => [", ", link("watch", own.name)]);
  const more = statements.length - MOST_NAMED;
  return [...named.slice(1), more > 0 && ` and ${count(more)} more`];
}

/** @param {Sink} sink */
export function lagOf({ behind, stuck, set_aside }) {
  const lag = behind > 0 ? `${counted(behind, "row")} behind` : "up to date";
  const trying = stuck && `stuck at row ${stuck.seq} for ${lasting(stuck.seconds)}`;
  return [lag, trying, set_aside > 0 && `${count(set_aside)} set aside`].filter(Boolean).join(", ");
}

/** @param {Reading} reading @param {Statement} statement */
export function flowOf(reading, statement) {
  const sources = statement.reads.map((type) => {
    const isTable = reading.stats.statements.some((own) => own.name === `table ${type}`);
    const makers = makersOf(reading, type);
    const name = isTable ? ["table ", link("table", type)] : [makers.length > 0 ? type : link("send", type)];
    const origin = makers.length > 0 ? [", made by ", ...linksTo(makers)] : [!isTable && ", sent from outside"];
    return make("dd", {}, ...name, ...origin);
  });
  const readers = readersOf(reading, statement.produces);
  const uses = readers.length > 0 ? [", read by ", ...linksTo(readers)] : [", which no statement reads"];
  const targets = [
    ...(statement.produces ? [make("dd", {}, statement.produces, ...uses)] : []),
    ...sinksOf(reading, statement.name).map((sink) =>
      make("dd", {}, "sink ", make("a", { className: "link", href: "#health" }, sink.name), `, ${lagOf(sink)}`),
    ),
  ];
  const part = (/** @type {string} */ title, /** @type {Node[]} */ items) =>
    make("div", {}, make("dt", {}, title), ...(items.length > 0 ? items : [make("dd", {}, "nothing")]));
  const stages = [make("dd", {}, statement.route.join(" → "))];
  return make("dl", { className: "flow" }, part("Fed by", sources), part("Feeds", targets), part("Stages", stages));
}

// A statement's page: its text, its figures, its place among the others, and its rows.

import { json, route } from "./api.js";
import { warningList } from "./codebox.js";
import { bar, button, card, figures, make, patch, quiet } from "./dom.js";
import { Drafts } from "./drafts.js";
import { flowOf, linksTo, readersOf, sinksOf } from "./flow.js";
import { bytes, count, sameName } from "./format.js";
import { noticeList } from "./notices.js";
import { hashOf } from "./places.js";
import { readNow } from "./pulse.js";
import { confirmRemoval } from "./removal.js";
import { RowsView } from "./rows.js";
import { firstEventHelp } from "./send.js";

/** @param {Reading} reading @param {Statement} statement */
function remove(reading, { name, produces, in_rules_file }) {
  const [readers, sinks] = [readersOf(reading, produces), sinksOf(reading, name).map((sink) => sink.name)];
  const warn = (/** @type {import("./dom.js").Child[]} */ ...words) => make("p", { className: "warn" }, ...words);
  const consequences = [
    readers.length > 0 && warn(`These read the ${produces} that it makes: `, ...linksTo(readers), "."),
    sinks.length > 0 && warn(`These sinks deliver its rows: ${sinks.join(", ")}.`),
    readers.length + sinks.length === 0 && quiet("No statement or sink depends on it."),
    in_rules_file && warn("The rules file has it, so the next start creates it again."),
    make("p", {}, "Its state is dropped, and the console no longer shows its rows."),
  ];
  confirmRemoval(name, consequences, route(["statements", name]), readNow);
}

/** @param {Reading} reading @param {string} name */
function figuresOf({ stats }, name) {
  const own = stats.statements.find((each) => each.name === name);
  if (!own) return [];
  const always = { events: count(own.events), rows: count(own.rows), memory: bytes(own.bytes) };
  const { held, keys, pending, dropped, forgotten } = own;
  const others = Object.entries({ held, keys, pending, dropped, "keys forgotten": forgotten });
  return figures({
    ...always,
    ...Object.fromEntries(others.map(([label, total]) => [label, total > 0 && count(total)])),
  });
}

/** @param {string} name @param {() => void} reload @returns {Page} */
export function statementPage(name, reload) {
  const [head, below, troubles] = [card(), make("div", { className: "stack" }), card()];
  const drafts = new Drafts(`statement/${name}`);
  const hasDraft = Boolean(drafts.own() ?? drafts.other());
  const edit = () =>
    make("a", { className: "button", href: hashOf("edit", name) }, hasDraft ? "Edit the draft" : "Edit");
  /** @type {{ identity: string, view: RowsView } | undefined} */
  let rows;
  /** @type {{ reading?: Reading, warnings: Warning[], help?: HTMLElement }} */
  let more = { warnings: [] };
  /** @type {Reading} */
  let latest;
  troubles.hidden = true;

  /** @param {Reading} reading */
  function draw(reading) {
    latest = reading;
    const statement = reading.statements.find((own) => sameName(own.name, name));
    // Row numbers begin anew in a new statement, and may in a new server.
    const identity = statement ? `${reading.stats.started} ${statement.stream}` : "";
    if (identity !== rows?.identity) {
      rows = statement && { identity, view: new RowsView(statement, reload) };
      [more, troubles.hidden] = [{ warnings: [] }, true];
      below.replaceChildren(...(rows ? [rows.view.root] : []));
    }
    if (!statement || !rows) {
      const why = quiet("It has been deleted, has expired, or never was.");
      return patch(head, bar(make("h1", {}, `There is no statement ${name}`), hasDraft && edit()), why);
    }
    const keys =
      statement.is_alarm && make("a", { className: "button", href: hashOf("alarms", statement.name) }, "Active");
    patch(
      head,
      bar(
        make("h1", {}, statement.name),
        keys,
        edit(),
        button("Delete", () => remove(latest, statement), "danger"),
      ),
      make("pre", { ariaLabel: "Its text" }, statement.text),
      warningList(more.warnings),
      make("dl", { className: "figures" }, ...figuresOf(reading, statement.name)),
      flowOf(reading, statement),
      more.help?.cloneNode(true),
    );
    Object.assign(rows.view, { statement, isLive: reading.isLive }).draw();
  }

  /** @param {Reading} reading */
  async function load(reading) {
    const own = rows;
    await own?.view.load();
    if (!own || more.reading === reading) return;
    /** @type {[Statement | undefined, NoticeGroup[]]} */
    const [statement, notices] = await Promise.all([
      json(route(["statements", name])).catch(() => undefined),
      json("/v1/notices"),
    ]);
    const isUnfed = reading.stats.statements.some((each) => sameName(each.name, name) && each.events + each.rows === 0);
    const help = statement && isUnfed ? await firstEventHelp(reading, statement) : undefined;
    if (own !== rows) return;
    more = { reading, warnings: statement?.warnings ?? [], help };
    const its = notices.filter((group) => sameName(group.statement, name));
    troubles.hidden = its.length === 0;
    patch(troubles, make("h2", {}, "Its notices"), noticeList(its));
    draw(latest);
  }

  return { root: make("div", { className: "stack" }, head, troubles, below), draw, load };
}

// The console's frame: which view is open, the list of statements, and the figures that are read every second.

import { call, statementPath } from "./api.js";
import { byId, count, figures, make, moment, openDialog } from "./dom.js";
import { edit } from "./editor.js";
import { watch } from "./monitor.js";
import { drawStages } from "./stages.js";

const MOST_LISTED = 300;
const search = byId("search", HTMLInputElement);

/** @type {import("./api.js").Statement[]} */
let statements = [];
/** @type {{ stats: import("./api.js").Stats, at: number }[]} the last two */
let readings = [];
/** @type {import("./api.js").Statement | undefined} with its warnings */
let lastSaved;
let openView = "";

function place() {
  const [view, name = ""] = location.hash.slice(1).split("/");
  const named = statements.find((statement) => encodeURIComponent(statement.name) === name);
  if (view === "new" || view === "declarations") return { view, statement: undefined };
  const statement = named ?? statements[0];
  return { view: !statement ? "welcome" : named && view === "edit" ? "edit" : "watch", statement };
}

/** @param {string} what @param {string} path @param {() => void} then */
function confirmRemoval(what, path, then) {
  const note = make("p", {}, "Its state is dropped, and cannot be brought back.");
  const remove = async () => {
    try {
      await call(path, { method: "DELETE" });
      dialog.close();
      then();
    } catch (error) {
      Object.assign(note, {
        className: "problem",
        textContent: error instanceof Error ? error.message : String(error),
      });
    }
  };
  const dialog = openDialog(
    `Delete ${what}?`,
    note,
    make("button", { className: "danger", onclick: remove }, "Delete"),
  );
}

async function listDeclarations() {
  const ofKind = async (/** @type {string} */ kind) => {
    /** @type {{ name: string, text: string }[]} */
    const all = await (await call(`/v1/${kind}`)).json();
    return all.map(({ name, text }) => {
      const onclick = () => confirmRemoval(name, `/v1/${kind}/${encodeURIComponent(name)}`, listDeclarations);
      return make(
        "div",
        { className: "heading" },
        make("pre", {}, text),
        make("button", { className: "danger", onclick }, "Delete"),
      );
    });
  };
  byId("declaration-list").replaceChildren(...(await Promise.all(["types", "tables", "contexts"].map(ofKind))).flat());
}

function openPlace() {
  const { view, statement } = place();
  if (openView === `${view}/${statement?.name}`) return;
  openView = `${view}/${statement?.name}`;
  const section = { watch: "monitor", new: "editor", edit: "editor" }[view] ?? view;
  ["welcome", "monitor", "editor", "declarations"].forEach((id) => (byId(id).hidden = id !== section));
  watch(view === "watch" ? statement?.name : undefined);
  if (view === "declarations") listDeclarations();
  if (section !== "editor") return;
  const isTaken = (/** @type {string} */ name) =>
    statements.some((own) => own.name.toLowerCase() === name.toLowerCase());
  edit(statement, isTaken, async (saved) => {
    lastSaved = saved;
    await read();
    location.hash = `watch/${encodeURIComponent(saved.name)}`;
  });
}

/** @param {Map<string, import("./api.js").StatementStats>} figuresOf */
function drawList(figuresOf) {
  const shown = statements
    .filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()))
    .slice(0, MOST_LISTED);
  const list = byId("statements");
  const names = JSON.stringify(shown.map(({ name }) => name));
  if (list.dataset.names !== names) {
    list.dataset.names = names;
    const link = (/** @type {string} */ name) =>
      make(
        "a",
        { href: `#watch/${encodeURIComponent(name)}` },
        make("span", {}, name),
        make("small", { title: "Rows" }),
      );
    list.replaceChildren(...shown.map(({ name }) => make("li", {}, link(name))));
  }
  const chosen = place().statement;
  list.querySelectorAll("a").forEach((link, index) => {
    link.ariaCurrent = String(shown[index] === chosen);
    if (link.lastChild) link.lastChild.textContent = count(figuresOf.get(shown[index].name)?.rows ?? 0);
  });
}

/** @param {import("./api.js").Statement} statement @param {import("./api.js").StatementStats | undefined} own */
function drawStatement({ name, text }, own) {
  byId("monitor-name").textContent = name;
  if (byId("monitor-text").textContent !== text) byId("monitor-text").textContent = text;
  byId("edit", HTMLAnchorElement).href = `#edit/${encodeURIComponent(name)}`;
  byId("delete").onclick = () => confirmRemoval(name, statementPath(name), read);
  const warnings = lastSaved?.name === name ? (lastSaved.warnings ?? []) : [];
  byId("warnings").replaceChildren(
    ...warnings.map(({ warning, help }) => make("li", {}, help ? `${warning}; ${help}` : warning)),
  );
  const { events = 0, rows = 0, held = 0, keys = 0, pending = 0, dropped = 0 } = own ?? {};
  const totals = Object.entries({ events, rows, held, keys, pending, dropped }).map(([label, total]) => [
    label,
    count(total),
  ]);
  byId("monitor-figures").replaceChildren(...figures(Object.fromEntries(totals)));
}

function draw() {
  const [before, now = before] = readings;
  if (!now) return;
  openPlace();
  const [{ stats }, { statement }, seconds] = [now, place(), Math.max(0.001, (now.at - before.at) / 1000)];
  const figuresOf = new Map(stats.statements.map((own) => [own.name, own]));
  byId("totals").replaceChildren(
    ...figures({
      "events/s": count(Math.max(0, stats.events - before.stats.events) / seconds),
      events: count(stats.events),
      rejected: count(stats.rejected),
      late: count(stats.late),
      clock: stats.clock,
      journal: stats.durable ? "on disk" : "in memory",
    }),
  );
  Object.assign(byId("failure"), { hidden: !stats.failure, textContent: stats.failure });
  const notices = stats.notices.map(({ time, message }) => make("li", {}, moment(time), message));
  const nothing = make("li", { className: "quiet" }, "Nothing has been rejected, late or dropped.");
  byId("notices").replaceChildren(...(notices.length ? notices : [nothing]));
  drawList(figuresOf);
  drawStages(stats.stages, before.stats.stages, seconds, statement);
  if (statement) drawStatement(statement, figuresOf.get(statement.name));
}

async function read() {
  try {
    const [stats, listed] = await Promise.all(
      ["/v1/stats", "/v1/statements"].map(async (path) => (await call(path)).json()),
    );
    statements = listed;
    readings = [...readings.slice(-1), { stats, at: performance.now() }];
  } catch {
    Object.assign(byId("connection"), { className: "pill bad", textContent: "Not connected" });
    return;
  }
  Object.assign(byId("connection"), { className: "pill good", textContent: "Live" });
  draw();
}

async function keepReading() {
  if (!document.hidden) await read();
  setTimeout(keepReading, 1000);
}

byId("first-event").textContent =
  `curl '${location.origin}/v1/events?type=Reading' -d '{"sensor": "pump", "value": 21.5}'`;
search.oninput = draw;
window.onhashchange = draw;
keepReading();

// A table's page: its rows, and queries.

import { json, lines, route } from "./api.js";
import { CodeBox } from "./codebox.js";
import { attempt, bar, button, card, make, outcome, patch, problem, quiet } from "./dom.js";
import { count, counted, exact, quotedName, sameName } from "./format.js";
import { asParameters, filterBox, grid } from "./grid.js";
import { readNow } from "./pulse.js";
import { clockOf } from "./records.js";
import { openRow, openUpload } from "./table-changes.js";

const PAGE = 50;
const MOST_ANSWERS_SHOWN = 500;
/** Each look copies the table, so a larger one is read only when the user asks. */
const LARGEST_FOLLOWED = 20_000;

/** @param {string[]} warnings */
const warn = (warnings) => warnings.map((warning) => make("p", { className: "warn" }, warning));

/** @param {string} table */
function queryForm(table) {
  const [box, place] = [new CodeBox("Query", ""), outcome()];
  box.value = `SELECT COUNT(*) AS n FROM ${/^\w+$/.test(table) ? table : quotedName(table)}`;
  const run = async () => {
    const { rows, warnings } = await box.check(lines("/v1/query", { method: "POST", body: box.value }));
    const part = rows.length > MOST_ANSWERS_SHOWN ? `, of which these are the first ${MOST_ANSWERS_SHOWN}` : "";
    return [
      quiet(`${counted(rows.length, "row")}${part}.`),
      ...warn(warnings),
      grid("Answer", rows.slice(0, MOST_ANSWERS_SHOWN)),
    ];
  };
  const form = make(
    "form",
    { className: "card brief" },
    make("h2", {}, "Query"),
    box.root,
    bar(make("button", {}, "Run")),
    place,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(place, run);
  };
  return form;
}

/** @param {string} name @param {() => void} reload @returns {Page} */
export function tablePage(name, reload) {
  const [head, body] = [
    make("div", { className: "stack" }),
    make("div", { className: "stack" }, quiet("Waiting for the server…")),
  ];
  let [offset, isAsked] = [0, true];
  /** @type {Stats} */
  let latest;
  const turnTo = (/** @type {number} */ to) => {
    [offset, isAsked] = [to, true];
    reload();
  };
  const again = () => readNow().then(() => turnTo(offset));
  const filter = filterBox("Text, or a condition such as high > 8", () => turnTo(0));

  /** @param {Declaration} table @param {boolean} isFollowed */
  async function listRows(table, isFollowed) {
    const [from, isFiltered] = [offset, Boolean(filter.text)];
    const parameters = { ...asParameters(filter.text), offset: from, limit: PAGE + 1 };
    const { rows, warnings } = await lines(route(["tables", name, "rows"], parameters));
    const shown = rows.slice(0, PAGE);
    const keyOf = (/** @type {Fields} */ row) => exact(table.key.map((field) => row[field]));
    const none = from > 0 ? "There are no more rows." : isFiltered ? "No row matches." : "It has no rows.";
    const range = `Rows ${count(from + 1)} to ${count(from + shown.length)}, by their last update. Choose one to change it.`;
    return [
      grid("Rows", shown, { keyOf, open: (row) => openRow(table, row, () => clockOf(latest), again) }),
      bar(
        Object.assign(
          button("Previous", () => turnTo(Math.max(0, from - PAGE))),
          { disabled: from === 0 },
        ),
        Object.assign(
          button("Next", () => turnTo(from + PAGE)),
          { disabled: rows.length <= PAGE },
        ),
        !isFollowed && button("Refresh", again),
        quiet(shown.length > 0 ? range : none, !isFollowed && " A table of this size is not followed live."),
      ),
      ...warn(warnings),
    ];
  }

  /** @param {Reading} reading */
  async function load({ stats }) {
    latest = stats;
    /** @type {Declaration | undefined} */
    const table = (await json("/v1/tables")).find((/** @type {Declaration} */ own) => sameName(own.name, name));
    filter.root.hidden = !table;
    body.hidden = !table;
    if (!table) return patch(head, make("h1", {}, `There is no table ${name}`));
    const size = stats.statements.find((own) => own.name === `table ${table.name}`)?.held ?? 0;
    const add = button("Add a row", () => openRow(table, undefined, () => clockOf(latest), again));
    const title = make("h1", {}, table.name, " ", make("small", {}, counted(size, "row")));
    patch(
      head,
      bar(
        title,
        add,
        button("Upload", () => openUpload(table.name, again)),
      ),
      make("pre", {}, table.text),
    );
    if (!isAsked && size > LARGEST_FOLLOWED) return;
    isAsked = false;
    patch(body, ...(await listRows(table, size <= LARGEST_FOLLOWED).catch((error) => [problem(error)])));
  }

  return { root: make("div", { className: "stack" }, card(head, filter.root, body), queryForm(name)), load };
}

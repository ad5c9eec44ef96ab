// One statement's rows: live or paused, filtered, and page by page.

import { openCauses } from "./causes.js";
import { bar, button, card, make, patch, problem, quiet } from "./dom.js";
import { moment } from "./format.js";
import { asParameters, filterBox, grid } from "./grid.js";
import { Latest } from "./latest.js";
import { Plot } from "./plot.js";
import { awaitRow, closeStream } from "./stream.js";

const PAGE = 50;
const MOST_CHARTED = 4000;
const MOST_BYTES_CHARTED = 4 << 20;

export class RowsView {
  /** @param {Statement} statement @param {() => void} reload */
  constructor(statement, reload) {
    this.statement = statement;
    this.reload = reload;
    this.feed = ["statements", statement.name, "rows"];
    this.isLive = true;
    this.isPaused = false;
    /** @type {number[]} the `before` of each page that led here */
    this.ends = [];
    this.filter = filterBox("Text, or a condition such as value > 8", () => this.turnTo([]));
    this.listed = new Latest(this.feed, PAGE, asParameters(this.filter.text));
    /** @type {Latest | undefined} */
    this.charted = undefined;
    /** @type {unknown} */
    this.failure = undefined;
    this.plot = new Plot(statement.text);
    this.controls = bar();
    this.body = make("div", { className: "stack" });
    this.root = card(this.controls, this.filter.root, this.plot.root, this.body);
  }

  /** @param {number[]} ends */
  turnTo(ends) {
    [this.ends, this.isPaused, this.charted, this.failure] = [ends, ends.length > 0, undefined, undefined];
    this.listed = new Latest(this.feed, PAGE, { ...asParameters(this.filter.text), before: ends.at(-1) });
    this.draw();
    this.reload();
  }

  pause() {
    this.isPaused = true;
    closeStream();
    this.draw();
  }

  async load() {
    const { listed } = this;
    const isWanted = (/** @type {Latest} */ own) => () =>
      listed === this.listed && (!this.isPaused || own.newest === undefined);
    try {
      if (isWanted(listed)()) await listed.update(isWanted(listed));
      if (listed !== this.listed) return;
      this.failure = undefined;
      if (listed.rows.length === PAGE && !this.charted) {
        this.draw();
        const most = Math.min(MOST_CHARTED, Math.ceil(MOST_BYTES_CHARTED / listed.bytesOfARow));
        this.charted = new Latest(this.feed, most, listed.parameters);
      }
      const { charted } = this;
      if (charted && charted.newest !== listed.newest && isWanted(charted)()) await charted.update(isWanted(charted));
      if (!this.isPaused && this.root.isConnected) awaitRow(this.feed, listed.newest ?? 0, this.reload);
    } catch (error) {
      if (listed === this.listed) this.failure = error;
    }
    this.draw();
  }

  /** The rows are listed newest first, so an edit stands above the last row from before it. @param {Row[]} rows */
  markEdits(rows) {
    const end = this.ends.at(-1) ?? Infinity;
    const editAfter = (/** @type {Row} */ row, /** @type {number} */ index) =>
      this.statement.edits.findLast(
        (own) => own.first_row > row._seq && own.first_row <= (rows[index - 1]?._seq ?? end),
      );
    const edits = new Map(rows.map((row, index) => [row, editAfter(row, index)]));
    return (/** @type {Row} */ row) => {
      const edit = edits.get(row);
      return edit && ["Edited at ", moment(edit.time), ". The rows below are from the earlier text."];
    };
  }

  whyEmpty() {
    if (!this.isLive) return "Its rows cannot be read while the server does not answer.";
    if (this.listed.newest === undefined) return this.filter.text ? "Searching…" : "Loading…";
    if (this.listed.unsearchedBefore) return "None of the rows searched so far matches. Older goes on.";
    if (this.ends.length > 0) return "No older row is kept.";
    if (this.filter.text)
      return `No stored row ${asParameters(this.filter.text).where ? "meets that" : "has that text"}.`;
    return this.listed.newest > 0
      ? "Retention has removed all its rows."
      : "No rows yet. They appear as they are made.";
  }

  draw() {
    const { listed, ends } = this;
    const rows = listed.rows.toReversed();
    const older = rows.length === PAGE ? rows[PAGE - 1]._seq : (listed.unsearchedBefore ?? 1);
    const toggle = this.isPaused
      ? button("Resume", () => this.turnTo([]), "primary")
      : button("Pause", () => this.pause());
    const here = ends.length > 0 ? ends : [(listed.newest ?? 0) + 1];
    patch(
      this.controls,
      make("h2", {}, ends.length > 1 ? "Older rows" : this.isPaused ? "Rows, paused" : "Latest rows"),
      Object.assign(
        button("Newer", () => this.turnTo(ends.slice(0, -1))),
        { disabled: ends.length < 2 },
      ),
      Object.assign(
        button("Older", () => this.turnTo([...here, older])),
        { disabled: older <= 1 },
      ),
      toggle,
    );
    const open = (/** @type {Row} */ row) => openCauses(row, this.feed);
    patch(
      this.body,
      Boolean(this.failure) && this.isLive && problem(this.failure),
      grid("Rows", rows, { open, above: this.markEdits(rows) }),
      rows.length > 0
        ? quiet("Choose a row to see its causes.")
        : !(this.failure && this.isLive) && quiet(this.whyEmpty()),
      ...listed.warnings.map((warning) => make("p", { className: "warn" }, warning)),
    );
    this.plot.draw(this.charted?.rows.length ? this.charted.rows : listed.rows);
  }
}

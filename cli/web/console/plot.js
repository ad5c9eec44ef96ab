// A chart of rows, with its menus.

import { Chart, MOST_LINES } from "./chart.js";
import { bar, button, make, patch, quiet } from "./dom.js";
import { counted, exact } from "./format.js";
import { columnsOf } from "./grid.js";
import { flattened, likelyKey, likelyValue } from "./guesses.js";
import { seriesOf } from "./series.js";

const LINES_AT_FIRST = 3;
const natural = new Intl.Collator("en", { numeric: true }).compare;

/** A menu whose choice is a guess until the user makes one. */
class Menu {
  /** @param {string} label @param {string} none @param {() => void} onChange */
  constructor(label, none, onChange) {
    this.none = none;
    /** @type {string | undefined} */
    this.chosen = undefined;
    this.select = make("select", { ariaLabel: label });
    this.select.onchange = () => {
      this.chosen = this.select.value;
      onChange();
    };
    this.root = make("label", {}, `${label} `, this.select);
  }

  /** Returns the choice, which is empty for none. @param {string[]} names @param {string | undefined} guess */
  offer(names, guess) {
    const all = [...names, ""];
    patch(this.select, ...all.map((value) => make("option", { key: value, value }, value || this.none)));
    const value = all.find((name) => name === this.chosen) ?? guess ?? "";
    if (this.select.value !== value) this.select.value = value;
    return value;
  }
}

export class Plot {
  /** @param {string} text the statement's */
  constructor(text) {
    this.text = text;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<string, string[]>} by column, the keys that the user has given a line */
    this.picked = new Map();
    this.value = new Menu("Chart", "row number", () => this.redraw());
    this.key = new Menu("by", "nothing", () => this.redraw());
    this.adding = make("select", { ariaLabel: "Add a line" });
    this.chips = make("span", { className: "heading" });
    this.caption = quiet();
    const box = make("div", { className: "chart" });
    this.chart = new Chart(box, 200);
    const menus = bar(this.value.root, this.key.root, this.chips, this.adding);
    this.root = make("div", { className: "stack", hidden: true }, menus, box, this.caption);
  }

  /** @param {Row[]} rows */
  draw(rows) {
    if (rows === this.rows) return;
    this.rows = rows;
    this.redraw();
  }

  /** @param {string} column @param {string[]} keys */
  chooseAmong(column, keys) {
    const chosen = this.picked.get(column) ?? keys.slice(0, keys.length <= MOST_LINES ? MOST_LINES : LINES_AT_FIRST);
    const pick = (/** @type {string[]} */ own) => {
      this.picked.set(column, own);
      this.redraw();
    };
    const chip = (/** @type {string} */ key) => {
      const own = button(`${key.slice(0, 24)} ×`, () => pick(chosen.filter((other) => other !== key)));
      return Object.assign(own, { ariaLabel: `Remove the line of ${key}` });
    };
    const rest = keys.filter((key) => !chosen.includes(key));
    patch(this.chips, ...(keys.length > 1 ? chosen.map(chip) : []));
    // An open menu must not change under the user's hand.
    if (document.activeElement !== this.adding) {
      const options = rest.map((key) => make("option", { key, value: key }, key.slice(0, 60)));
      patch(this.adding, make("option", {}, "Add a line…"), ...options);
    }
    this.adding.hidden = rest.length === 0;
    this.adding.onchange = () => {
      const { value } = this.adding;
      this.adding.selectedIndex = 0;
      this.adding.blur();
      pick([...chosen, value].slice(-MOST_LINES));
    };
    return keys.length > 1 ? { chosen, others: rest.length } : { chosen: keys, others: 0 };
  }

  redraw() {
    const rows = this.rows.map((row) => flattened(row));
    this.root.hidden = rows.length === 0;
    const columns = columnsOf(rows);
    const numeric = columns.filter((column) => rows.some((row) => typeof row[column] === "number"));
    const guess = likelyKey(rows, columns, numeric, this.text);
    const value = this.value.offer(numeric, likelyValue(rows, numeric, guess));
    const together = guess.join(" and ");
    const key = this.key.offer(guess.length > 1 ? [together, ...columns] : columns, value ? together : undefined);
    const parts = key === together ? guess : [key];
    const keyOf = (/** @type {Row} */ row) =>
      key ? parts.map((part) => exact(row[part])).join(" / ") : value || "row number";
    const keys = [...new Set(rows.map(keyOf))].sort(natural);
    const { chosen, others } = this.chooseAmong(key, keys);
    const { steps, lines, isTime } = seriesOf(rows, (row) => (value ? row[value] : row._seq), keyOf, chosen);
    this.chart.draw(steps, lines, isTime);
    const band =
      others > 0
        ? ` The ${isTime ? "band spans" : "grey dots are"} the other ${counted(others, "key")}; filter for one to see more of it.`
        : "";
    patch(this.caption, `${counted(rows.length, "row")}, by ${isTime ? "time" : "number"}.${band}`);
  }
}

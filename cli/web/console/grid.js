// Rows as a table, and the box that filters them.

import { bar, make } from "./dom.js";
import { exact, moment, show } from "./format.js";
import { here, rememberFilter } from "./places.js";

const DESCRIBING = ["_type", "_seq", "_time", "_why"];
const LONGEST_CELL = 300;

/** @param {Fields[]} rows */
export const columnsOf = (rows) => [...new Set(rows.flatMap(Object.keys))].filter((name) => !DESCRIBING.includes(name));

/** @param {unknown} value */
const alignment = (value) => (typeof value === "number" || JSON.isRawJSON?.(value) ? "number" : "");

/** @param {unknown} value */
function cell(value) {
  if (value instanceof Node) return make("td", {}, value);
  const className = value === null ? "quiet" : alignment(value);
  return make("td", { className, title: exact(value).slice(0, 1000) }, show(value).slice(0, LONGEST_CELL));
}

/**
 * @template {Fields} Own
 * @param {string} label
 * @param {Own[]} rows
 * @param {object} [options]
 * @param {(row: Own) => string} [options.keyOf] for rows that have no number
 * @param {(row: Own) => void} [options.open]
 * @param {(row: Own) => (Node | string)[] | undefined} [options.above] a remark for a line above the row
 */
export function grid(label, rows, { keyOf, open, above } = {}) {
  const [columns, isNumbered] = [columnsOf(rows), rows.some((row) => "_seq" in row)];
  const title = (/** @type {string} */ name) =>
    make("th", { className: rows.some((row) => alignment(row[name])) ? "number" : "" }, name);
  const head = [...(isNumbered ? [make("th", { className: "number" }, "_seq"), make("th", {}, "_time")] : [])];
  const lines = rows.flatMap((row) => {
    const start = isNumbered
      ? [make("td", { className: "number quiet" }, show(row._seq)), cell(moment(row._time))]
      : [];
    const key = keyOf?.(row) ?? show(row._seq);
    const cells = columns.map((name) => cell(Object.hasOwn(row, name) ? row[name] : undefined));
    const line = make("tr", { key, className: isNumbered ? "lasting" : "" }, ...start, ...cells);
    if (open) {
      line.tabIndex = 0;
      line.onclick = () => getSelection()?.isCollapsed === false || open(row);
      line.onkeydown = (event) => {
        if (event.key !== "Enter") return;
        event.preventDefault();
        open(row);
      };
    }
    const [remark, colSpan] = [above?.(row), columns.length + start.length];
    const mark = remark && make("tr", { key: `above ${key}`, className: "mark" }, make("td", { colSpan }, ...remark));
    return mark ? [mark, line] : [line];
  });
  const heading = make("thead", {}, make("tr", {}, ...head, ...columns.map(title)));
  const table = make("table", { ariaLabel: label }, heading, make("tbody", {}, ...lines));
  return make("div", { className: "scroll", key: label, hidden: rows.length === 0 }, table);
}

/** What looks like a comparison is a condition, unless it is in double quotes. @param {string} text */
export function asParameters(text) {
  const quoted = text.match(/^"(.*)"$/)?.[1];
  const isCondition = /[\w`)]\s*(!?=|[<>])|\s(LIKE\s+'|REGEXP\s+'|IN\s*\(|IS\s+(NOT\s+)?NULL|BETWEEN\s.*\sAND\s)/i;
  return quoted === undefined && isCondition.test(text) ? { where: text } : { search: (quoted ?? text) || undefined };
}

/** @param {string} placeholder @param {() => void} onChange */
export function filterBox(placeholder, onChange) {
  const input = make("input", { type: "search", placeholder, ariaLabel: "Filter rows", value: here().filter });
  input.autocapitalize = "off";
  const own = { root: make("form", {}, bar(input, make("button", {}, "Find"))), text: input.value };
  const apply = () => {
    own.text = input.value.trim();
    rememberFilter(own.text);
    onChange();
  };
  own.root.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  input.oninput = () => input.value === "" && own.text !== "" && apply();
  return own;
}

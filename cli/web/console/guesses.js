// What a chart should show before the user has said: which columns tell sources apart, and which one measures.

import { exact } from "./format.js";

const NAMES_A_KEY = /(^|[_.])id$|[a-z]Id$/;
const DEEPEST = 3;

/** With a column `a.b` for what is nested. @template {Fields} Own @param {Own} fields @returns {Own} */
export function flattened(fields, depth = 1) {
  const isNested = (/** @type {unknown} */ value) => value?.constructor === Object && depth < DEEPEST;
  if (!Object.values(fields).some(isNested)) return fields;
  const entries = Object.entries(fields).flatMap(([name, value]) => {
    if (!isNested(value)) return [[name, value]];
    return Object.entries(flattened(Object(value), depth + 1)).map(([inner, own]) => [`${name}.${inner}`, own]);
  });
  return Object.fromEntries(entries);
}

/** The columns that the statement groups by, under their own names or those after AS. @param {string[]} columns @param {string} text */
function groupedBy(columns, text) {
  const lists = [...text.matchAll(/\b(?:PER|GROUP\s+BY|PARTITION\s+BY)\s+((?:[\w.]+\s*,\s*)*[\w.]+)/gi)];
  const paths = lists.flatMap((own) => own[1].toLowerCase().split(/[\s,]+/));
  const renamed = [...text.toLowerCase().matchAll(/([\w.]+)\s+as\s+(\w+)/g)].filter((own) => paths.includes(own[1]));
  const names = [...paths.map((path) => path.split(".").at(-1)), ...renamed.map((own) => own[2])];
  return columns.filter((column) => names.includes(column.toLowerCase()));
}

/**
 * Those grouped by. Else the text or id with the most values that repeat. Else a first number that is whole, is not
 * worked out and does not just count up, if another is left to chart.
 * @param {Row[]} rows @param {string[]} columns @param {string[]} numeric @param {string} text
 */
export function likelyKey(rows, columns, numeric, text) {
  const sizes = new Map(columns.map((column) => [column, new Set(rows.map((row) => exact(row[column]))).size]));
  const size = (/** @type {string} */ column) => sizes.get(column) ?? 0;
  const varying = columns.filter((column) => size(column) > 1);
  const grouped = groupedBy(varying, text);
  if (grouped.length > 0) return grouped;

  const isWorkedOut = (/** @type {string} */ column) =>
    column.includes("(") || [...text.matchAll(/\)\s+AS\s+(\w+)/gi)].some((own) => own[1] === column);
  const rankOf = (/** @type {string} */ column) => {
    const [sample, repeats] = [rows.findLast((row) => row[column] != null)?.[column], size(column) <= rows.length / 2];
    const isLabel = typeof sample === "string" ? !/^\d{4}-\d\d-\d\dT/.test(sample) : NAMES_A_KEY.test(column);
    if (isLabel) return repeats ? 3 : typeof sample === "string" ? 1 : 0;
    const isWhole = column === numeric[0] && rows.every((row) => Number.isInteger(row[column] ?? 0));
    const counts = rows.every((row, index) => index === 0 || Number(row[column]) >= Number(rows[index - 1][column]));
    return isWhole && numeric.length > 1 && !counts && !isWorkedOut(column) ? 2 : 0;
  };
  const ranked = varying.map((column) => ({ column, rank: rankOf(column) })).filter((own) => own.rank > 0);
  ranked.sort((a, b) => b.rank - a.rank || size(b.column) - size(a.column));
  return ranked.slice(0, 1).map((own) => own.column);
}

/** A fraction is the surest sign of a measurement. @param {Row[]} rows @param {string[]} numeric @param {string[]} key */
export function likelyValue(rows, numeric, key) {
  const others = numeric.filter((column) => !key.includes(column) && !NAMES_A_KEY.test(column));
  return others.find((column) => rows.some((row) => Number(row[column]) % 1)) ?? others[0];
}

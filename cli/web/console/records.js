// Typing a record into a form, and what the server made of it.

import { Refusal, json, parse } from "./api.js";
import { bar, button, make, problem } from "./dom.js";
import { count, exact } from "./format.js";

const MOST_ERRORS_SHOWN = 10;

/** A later time would make other senders' events late. @param {Stats} stats */
export const clockOf = (stats) => (stats.clock === "event" && stats.time) || stats.now;

/** Text stays text where that is declared. Elsewhere, what reads as JSON is JSON. @param {Field} field @param {string} text */
function valueOf({ type }, text) {
  try {
    return type === "TEXT" ? text : parse(text);
  } catch {
    return text;
  }
}

/**
 * A field that is left empty is left out, and one that is left as it was keeps its very value.
 * @param {Field[]} fields
 * @param {{ given?: Fields, fixed?: string[], clock?: () => string }} options
 */
export function recordForm(fields, { given = {}, fixed = [], clock }) {
  const inputs = fields.map(({ name, type }) => {
    const value = Object.hasOwn(given, name) && given[name] !== null ? exact(given[name]) : "";
    const input = make("input", { value, readOnly: fixed.includes(name), ariaLabel: name, spellcheck: false });
    input.autocapitalize = "off";
    const now = clock && type === "TIMESTAMP" && !input.readOnly && button("Clock", () => (input.value = clock()));
    const label = make("label", { className: "field" }, type ? `${name} · ${type}` : name, bar(input, now));
    return { input, label, first: input.value };
  });
  const read = () => {
    const entries = fields.flatMap((field, index) => {
      const { input, first } = inputs[index];
      if (input.value === first && Object.hasOwn(given, field.name)) return [[field.name, given[field.name]]];
      return input.value === "" ? [] : [[field.name, valueOf(field, input.value)]];
    });
    return /** @type {Fields} */ (Object.fromEntries(entries));
  };
  return { root: make("div", { className: "fields" }, ...inputs.map((own) => own.label)), read };
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Receipt>} */
export function sendRecords(path, options) {
  return json(path, options).catch((error) =>
    error instanceof Refusal && "accepted" in error.problem ? error.problem : Promise.reject(error),
  );
}

/** @param {Receipt} receipt */
export function describeReceipt({ accepted, rejected, late, waiting, duplicates, errors, warning }) {
  const others = {
    rejected,
    "late, so statements that use time skipped it": late,
    waiting,
    "known by its _id": duplicates,
  };
  const parts = Object.entries(others).flatMap(([label, total]) => (total ? [`${count(total)} ${label}`] : []));
  return [
    make(
      "p",
      { className: rejected || late ? "warn" : "news" },
      `${[`${count(accepted)} accepted`, ...parts].join(", ")}.`,
    ),
    ...errors
      .slice(0, MOST_ERRORS_SHOWN)
      .map(({ line, reason }) => problem(accepted + rejected > 1 ? `Line ${line}: ${reason}` : reason)),
    warning && make("p", { className: "warn" }, warning),
  ];
}

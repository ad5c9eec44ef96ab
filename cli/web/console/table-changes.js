// Changing a table's rows: one in a form, or many from a file.

import { lines, route } from "./api.js";
import { attempt, bar, button, make, openDialog, outcome, quiet } from "./dom.js";
import { exact, quotedName } from "./format.js";
import { describeReceipt, recordForm, sendRecords } from "./records.js";

/** @param {unknown} value */
const literal = (value) => (typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : exact(value));

/** The row that the table has now for this one's key, however that is spelt. @param {Declaration} table @param {Fields} row */
async function stored({ name, key, fields }, row) {
  const tests = fields
    .filter((field) => key.includes(field.name))
    .map(({ name, type }) => {
      const value = type === "ANY" ? literal(row[name]) : `CAST(${literal(row[name])} AS ${type})`;
      return `${quotedName(name)} ${row[name] === null ? "IS NULL" : `= ${value}`}`;
    });
  return (await lines(route(["tables", name, "rows"], { where: tests.join(" AND "), limit: 1 }))).rows.at(0);
}

/** @param {Declaration} table @param {Fields | undefined} row none for a new one @param {() => string} clock @param {() => void} then */
export function openRow(table, row, clock, then) {
  const [record, place] = [recordForm(table.fields, { given: row, fixed: row ? table.key : [], clock }), outcome()];
  /** What the user knows the table to have. */
  let seen = exact(row);
  const change = (/** @type {string} */ method) => async () => {
    const typed = record.read();
    const keyless = table.key.find((field) => !Object.hasOwn(typed, field));
    if (keyless) throw new Error(`${keyless} is in the key, so it needs a value.`);
    const now = exact(await stored(table, typed));
    if (now !== seen) {
      seen = now;
      const what = now ? `The table now has ${now} for this key.` : "This row has been deleted meanwhile.";
      throw new Error(`${what} Press again to go on all the same.`);
    }
    const receipt = await sendRecords(route(["tables", table.name, "rows"]), { method, body: exact(typed) });
    then();
    if (receipt.rejected + receipt.late > 0 || receipt.waiting || receipt.warning) return describeReceipt(receipt);
    dialog.close();
  };
  const remove = row && button("Delete the row", () => attempt(place, change("DELETE")), "danger");
  const actions = bar(make("button", { className: "primary" }, "Save"), remove);
  const form = make("form", { className: "stack" }, record.root, actions, place);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(place, change("PUT"));
  };
  const dialog = openDialog(`${row ? "A" : "A new"} row of ${table.name}`, form);
}

/** @param {string} table @param {() => void} then */
export function openUpload(table, then) {
  const [input, place] = [make("input", { type: "file", required: true, ariaLabel: "File" }), outcome()];
  const replaces = make("input", { type: "checkbox" });
  const upload = async () => {
    const [body] = input.files ?? [];
    if (/\.(xlsx?|ods|numbers)$/i.test(body.name)) throw new Error("A workbook cannot be read. Save its sheet as CSV.");
    // The server reads what starts as JSON as that, whatever it is called.
    const format = /\.xml(\.gz)?$/i.test(body.name) ? "application/xml" : "text/csv";
    const headers = { "Content-Type": format, ...(/\.gz$/i.test(body.name) && { "Content-Encoding": "gzip" }) };
    const path = route(["tables", table, "rows"], { replace: replaces.checked });
    return describeReceipt(await sendRecords(path, { method: "PUT", body, headers }).finally(then));
  };
  const form = make(
    "form",
    { className: "stack" },
    quiet("CSV with a header, JSON or XML. A row takes the place of the one with its key."),
    input,
    make("label", { className: "check" }, replaces, "Delete all other rows, also those whose line is rejected"),
    bar(make("button", { className: "primary" }, "Upload")),
    place,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(place, upload, "Uploading…");
  };
  openDialog(`Upload to ${table}`, form);
}

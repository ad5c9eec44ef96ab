// The tree of events behind a row.

import { lines } from "./api.js";
import { make, moment, openDialog, show } from "./dom.js";

/** @param {Record<string, unknown>} fields */
function describe(fields) {
  const own = Object.entries(fields).filter(([name]) => !["_type", "_seq", "_time", "_why"].includes(name));
  return make("code", {}, own.map(([name, value]) => `${name}=${show(value)}`).join("  "));
}

/** @param {import("./api.js").Cause[]} causes @returns {HTMLElement} */
function tree(causes) {
  const items = causes.map((cause) => {
    if (cause.omitted) return make("li", { className: "quiet" }, `and ${cause.omitted} more`);
    const label = [make("strong", {}, cause.type), " ", moment(cause.time), describe(cause.event)];
    if (!cause.causes) return make("li", {}, ...label);
    return make(
      "li",
      {},
      make("details", { open: causes.length < 5 }, make("summary", {}, ...label), tree(cause.causes)),
    );
  });
  return make("ul", { className: "tree" }, ...items);
}

/** @param {string} path where the row came from @param {import("./api.js").Row} row */
export async function openCauses(path, row) {
  const place = make("p", { className: "quiet" }, "Looking…");
  openDialog(
    `${row._type}, row ${row._seq}`,
    make("div", { className: "tree" }, moment(row._time), describe(row)),
    make("h2", {}, "Caused by"),
    place,
  );
  try {
    const [stored] = await lines(`${path}?after=${row._seq - 1}&limit=1&why=true`);
    if (stored?._why?.length) place.replaceWith(tree(stored._why));
    else place.textContent = "No causes are kept for this row; the setting is track_causes.";
  } catch (error) {
    place.textContent = String(error instanceof Error ? error.message : error);
  }
}

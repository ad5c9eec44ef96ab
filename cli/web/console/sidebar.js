// The list of statements.

import { byId, make, patch } from "./dom.js";
import { count, sameName } from "./format.js";
import { hashOf, here } from "./places.js";

const MOST_LISTED = 300;
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {Reading} reading */
export function drawSidebar(reading) {
  search.oninput = () => drawSidebar(reading);
  const { view, name: chosen } = here();
  const rowsOf = new Map(reading.stats.statements.map((own) => [own.name, own.rows]));
  const found = reading.statements.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));
  const items = found.slice(0, MOST_LISTED).map(({ name }) => {
    const ariaCurrent = String(["watch", "edit"].includes(view) && sameName(name, chosen));
    const label = [make("span", {}, name), make("small", { title: "Rows" }, count(rowsOf.get(name) ?? 0))];
    return make("li", { key: name }, make("a", { href: hashOf("watch", name), ariaCurrent }, ...label));
  });
  const more = found.length - items.length;
  patch(byId("statements"), ...items, more > 0 && make("li", { className: "quiet" }, `and ${count(more)} more`));
}

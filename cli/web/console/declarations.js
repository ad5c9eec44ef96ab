// Event types, tables and contexts: the list, and declaring one.

import { json, route } from "./api.js";
import { CodeBox } from "./codebox.js";
import { attempt, bar, button, card, make, outcome, patch, quiet } from "./dom.js";
import { Drafts } from "./drafts.js";
import { linksTo, makersOf, readersOf } from "./flow.js";
import { sameName } from "./format.js";
import { hashOf } from "./places.js";
import { confirmRemoval } from "./removal.js";

/** @type {Record<string, string>} */
const KINDS = { TABLE: "tables", EVENT: "types", CONTEXT: "contexts" };
const EXAMPLE = "CREATE TABLE Limits (sensor TEXT, high FLOAT) KEY sensor";

/** Without its comments. @param {string} text */
const bare = (text) => text.replace(/--.*|\/\*[^]*?\*\//g, " ");

/** The route that a declaration goes to. @param {string} text */
function routeOf(text) {
  const [, keyword, quoted, name] =
    bare(text).match(/^\s*CREATE\s+(EVENT|TABLE|CONTEXT)\s+(?:`((?:[^`]|``)+)`|([^\s(;]+))/i) ?? [];
  if (!keyword) throw new Error("Begin with CREATE EVENT, CREATE TABLE or CREATE CONTEXT, and a name.");
  return route([KINDS[keyword.toUpperCase()], name ?? quoted.replaceAll("``", "`")]);
}

/** @param {Reading} reading @param {string} context */
function rulesIn({ statements }, context) {
  const named = (/** @type {string} */ text) =>
    bare(text)
      .match(/\bCONTEXT\s+(?:`([^`]+)`|([^\s;]+))/i)
      ?.slice(1)
      .join("");
  return statements.filter(({ text }) => sameName(named(text), context));
}

/** @param {string} _name @param {() => void} reload @returns {Page} */
export function declarationsPage(_name, reload) {
  const drafts = new Drafts("declaration");
  const keep = () => (box.value ? drafts.keep({ name: "", text: box.value }) : drafts.discard());
  const [box, offer] = [new CodeBox("Declaration", EXAMPLE, keep), make("div", { className: "stack" })];
  box.value = drafts.own()?.text ?? "";
  const takeOver = (/** @type {Draft} */ draft) => {
    box.value = draft.text;
    keep();
  };
  const [list, place] = [make("div", {}, quiet("Waiting for the server…")), outcome()];
  const declare = async () => {
    /** @type {Declaration} */
    const { name } = await box.check(json(routeOf(box.value), { method: "PUT", body: box.value }));
    drafts.discard();
    box.value = "";
    reload();
    return [make("p", { className: "news" }, `${name} is declared.`)];
  };
  const hint = quiet("To add a field, declare it again with that field.");
  const actions = bar(make("button", { className: "primary" }, "Declare"), hint);
  const form = make(
    "form",
    { className: "card brief" },
    make("h1", {}, "Declare a type, a table or a context"),
    offer,
    box.root,
    actions,
    place,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(place, declare);
  };

  /** @param {Reading} reading @param {string} kind @param {Declaration} declaration */
  function item(reading, kind, { name, text }) {
    const users =
      kind === "contexts"
        ? rulesIn(reading, name)
        : [...new Set([...readersOf(reading, name), ...makersOf(reading, name)])];
    const consequences = [
      users.length > 0 &&
        make("p", { className: "warn" }, "These depend on it, and must go first: ", ...linksTo(users), "."),
      kind === "tables" && make("p", {}, "Its rows are dropped."),
    ];
    const open = (/** @type {string} */ view, /** @type {string} */ label) =>
      make("a", { className: "button", href: hashOf(view, name), ariaLabel: `${label}: ${name}` }, label);
    const actions = bar(
      make("h2", {}, name),
      kind === "tables" && open("table", "Rows"),
      kind === "types" && open("send", "Send"),
      button("Delete", () => confirmRemoval(name, consequences, route([kind, name]), reload), "danger"),
    );
    const used = users.length > 0 && quiet("Used by ", ...linksTo(users));
    return make("li", { key: `${kind}/${name}`, className: "stack" }, actions, make("pre", {}, text), used);
  }

  /** @param {Reading} reading */
  async function load(reading) {
    const ofKind = async (/** @type {string} */ kind) =>
      /** @type {Declaration[]} */ (await json(route([kind]))).map((own) => item(reading, kind, own));
    const items = (await Promise.all(Object.values(KINDS).map(ofKind))).flat();
    patch(list, items.length > 0 ? make("ul", { className: "notices" }, ...items) : quiet("Nothing is declared."));
  }

  return {
    root: make("div", { className: "stack" }, form, card(list)),
    draw: () => patch(offer, drafts.offer(takeOver)),
    load,
  };
}

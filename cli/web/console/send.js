// Sending an event: from a form, and how to do it with curl.

import { json, route } from "./api.js";
import { attempt, bar, card, make, outcome, patch, quiet } from "./dom.js";
import { makersOf } from "./flow.js";
import { exact, sameName } from "./format.js";
import { hashOf } from "./places.js";
import { clockOf, describeReceipt, recordForm, sendRecords } from "./records.js";
import { token } from "./session.js";

/** @typedef {{ name: string, fields: Field[] }} Input */

/** @type {Input} */
const EXAMPLE = {
  name: "Reading",
  fields: [
    { name: "sensor", type: "TEXT" },
    { name: "value", type: "FLOAT" },
  ],
};

/** @param {string} text */
const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The token's own text stays off the screen. @param {string} type @param {string} body */
function curl(type, body) {
  const header = token() ? ' -H "Authorization: Bearer $LISEP_TOKEN"' : "";
  return `curl ${forShell(location.origin + route(["events"], { type }))}${header} -d ${forShell(body)}`;
}

/** The event clock needs each event to have a time. @param {Stats} stats @param {Field[]} fields */
function withTime({ clock }, fields) {
  const hasTime = fields.some(({ name, type }) => type === "TIMESTAMP" || /^([_@]?time(stamp)?|ts)$/i.test(name));
  return clock === "event" && !hasTime ? [...fields, { name: "time", type: "TIMESTAMP" }] : fields;
}

/** A field that statements read into, as in pos.temp, gets that inside. @param {Reading} reading @param {string} field */
function innerFields({ statements }, field) {
  const paths = statements.flatMap(({ text }) => [...text.matchAll(/(\w+)\.([a-z_]\w*)/gi)]);
  const inner = paths.filter((own) => sameName(own[1], field)).map((own) => [own[2], 1]);
  return inner.length > 0 ? Object.fromEntries(inner) : undefined;
}

/** @param {Reading} reading @param {Input} input */
function sample(reading, { fields }) {
  const { stats } = reading;
  /** @type {Fields} */
  const values = {
    TEXT: "a",
    FLOAT: 21.5,
    BOOL: true,
    TIMESTAMP: stats.clock === "event" ? clockOf(stats) : stats.started,
  };
  const flat = withTime(stats, fields).map(({ name, type }) => [
    name,
    values[type ?? ""] ?? innerFields(reading, name) ?? 1,
  ]);
  return exact(Object.fromEntries(flat));
}

/** @param {Reading} reading @param {Input} input */
function help(reading, input) {
  const form = make("a", { className: "link", href: hashOf("send", input.name) }, "from a form");
  const words = make("p", {}, "Send an event ", form, ", or from a program:");
  return make("div", { className: "stack" }, words, make("pre", {}, curl(input.name, sample(reading, input))));
}

/** For a type from outside that leads to this statement. @param {Reading} reading @param {Statement} statement */
export async function firstEventHelp(reading, statement) {
  /** @type {Input[]} */
  const inputs = await json("/v1/inputs");
  const types = new Set(statement.reads);
  for (const type of types) {
    const input = inputs.find((own) => sameName(own.name, type));
    if (input) return help(reading, input);
    makersOf(reading, type).forEach((maker) => maker.reads.forEach((own) => types.add(own)));
  }
}

/** @returns {Page} */
export function welcomePage() {
  const root = card();

  /** @param {Reading} reading */
  function draw(reading) {
    if (reading.statements.length > 0) return location.replace(hashOf("watch", reading.statements[0].name));
    const add = make("a", { className: "link", href: "#new" }, "Add one");
    patch(root, make("h1", {}, "No statements yet"), make("p", {}, add, " first."), help(reading, EXAMPLE));
  }

  return { root, draw };
}

/** @param {string} first the type to begin with @returns {Page} */
export function sendPage(first) {
  const [known, fields, command, place] = [
    make("datalist", { id: "types" }),
    make("div", { className: "stack" }),
    make("pre"),
    outcome(),
  ];
  const type = make("input", { value: first, required: true, spellcheck: false, autocomplete: "off" });
  type.setAttribute("list", known.id);
  const isJson = make("input", { type: "checkbox" });
  const text = make("textarea", { ariaLabel: "Events as JSON", rows: 5, spellcheck: false, hidden: true });
  const remark = make("p", { className: "warn" });
  /** @type {Input[]} */
  let inputs = [];
  /** @type {Reading | undefined} */
  let latest;
  let [form, formFields, isFirstLoad] = [recordForm([], {}), "", true];
  const body = () => (text.hidden ? exact(form.read()) : text.value);

  function draw(reading = latest) {
    latest = reading;
    if (!reading) return;
    const input = inputs.find((own) => sameName(own.name, type.value.trim()));
    const own = input?.fields.length ? withTime(reading.stats, input.fields) : [];
    if (exact(own) !== formFields) {
      [form, formFields] = [recordForm(own, { clock: () => clockOf((latest ?? reading).stats) }), exact(own)];
      const hint =
        'With no declared type, a value is read as JSON if it can be: 7 is a number, "7" is text, and {"a": 7} is nested.';
      fields.replaceChildren(form.root, quiet(own.some((field) => field.type === null) && hint));
    }
    fields.hidden = isJson.checked || own.length === 0;
    [text.hidden, text.placeholder] = [!fields.hidden, sample(reading, own.length > 0 && input ? input : EXAMPLE)];
    const isRead = reading.statements.some(({ reads }) => reads.some((read) => sameName(read, type.value.trim())));
    patch(
      remark,
      !isRead && type.value.trim() !== "" && "No statement reads this type, so its events are only stored.",
    );
    patch(command, curl(type.value.trim() || EXAMPLE.name, ["", "{}"].includes(body()) ? text.placeholder : body()));
  }

  async function load() {
    /** @type {Input[][]} */
    const [needed, declared] = await Promise.all([json("/v1/inputs"), json("/v1/types")]);
    inputs = [...needed, ...declared.filter(({ name }) => !needed.some((own) => own.name === name))];
    patch(known, ...inputs.map(({ name }) => make("option", { value: name })));
    if (isFirstLoad) [type.value, isFirstLoad] = [type.value || (inputs[0]?.name ?? ""), false];
    draw();
  }

  const send = async () => {
    if (body().trim() === "") throw new Error("There is no event to send.");
    const path = route(["events"], { type: type.value.trim() });
    return describeReceipt(await sendRecords(path, { method: "POST", body: body() }));
  };
  const root = make(
    "form",
    { className: "card", oninput: () => draw() },
    make("h1", {}, "Send an event"),
    make("label", { className: "field" }, "Type", type, known),
    remark,
    fields,
    text,
    bar(
      make("button", { className: "primary" }, "Send"),
      make("label", { className: "check" }, isJson, "Write it as JSON"),
    ),
    place,
    quiet("The same from a program:"),
    command,
  );
  isJson.oninput = () => {
    // Once it has been typed in, the default no longer shows.
    text.defaultValue = exact(form.read());
  };
  root.onsubmit = (event) => {
    event.preventDefault();
    attempt(place, send, "Sending…");
  };
  return { root, draw, load };
}

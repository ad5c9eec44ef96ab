// Building the page. Strings always become text nodes, so no event can bring markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 * @returns {Kind}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`the page has no ${id}`);
  return /** @type {Kind} */ (element);
}

/** @param {Record<string, string>} values */
export function figures(values) {
  return Object.entries(values).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value)));
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} number */
export function count(number) {
  return number < 10_000 ? Math.round(number).toLocaleString("en") : compact.format(number);
}

/** @param {unknown} value */
export function show(value) {
  return typeof value === "string" ? value : value === undefined ? "" : JSON.stringify(value);
}

/** In the viewer's zone, with the date unless it is today's. @param {string | null | undefined} text */
export function moment(text) {
  if (!text) return make("time");
  const time = new Date(text);
  const day = time.toDateString() === new Date().toDateString() ? "" : `${time.toLocaleDateString("sv")} `;
  return make("time", { dateTime: text, title: text }, day + time.toLocaleTimeString("en-GB"));
}

/** @param {string} title @param {(Node | string)[]} contents */
export function openDialog(title, ...contents) {
  const close = make("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const heading = make("div", { className: "heading" }, make("h1", {}, title), close);
  const dialog = make(
    "dialog",
    { className: "card", ariaLabel: title, onclose: () => dialog.remove() },
    heading,
    ...contents,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Runs `draw` at most five times a second, however often it is asked for. @param {() => void} draw */
export function throttled(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      draw();
    }, 200);
  };
}

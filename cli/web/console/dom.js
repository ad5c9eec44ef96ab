// Building the page. Strings always become text nodes, so no event can bring markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>> & { key?: string | number }} properties `key` is for `patch`
 * @param {Child[]} children
 */
export function make(tag, { key, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  if (key !== undefined) element.dataset.key = String(key);
  element.append(...present(children));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no ${id}`);
  return element;
}

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/** A `lasting` element tells of the past, so it can stay as it is while the user has it in hand. @param {Node} node */
function isInHand(node) {
  if (!(node instanceof HTMLElement && node.classList.contains("lasting"))) return false;
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.contains(document.activeElement);
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  [old.onclick, old.onkeydown] = [fresh.onclick, fresh.onkeydown];
  patch(old, ...fresh.childNodes);
}

/**
 * Gives `parent` these children, changing only what differs, so that selection, focus and open details stay.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const unused = Map.groupBy([...parent.childNodes], keyOf);
  const wanted = present(children).map((child) => {
    const fresh = typeof child === "string" ? new Text(child) : child;
    const old = unused.get(keyOf(fresh))?.shift();
    if (old && !isInHand(old)) update(old, fresh);
    return old ?? fresh;
  });
  [...unused.values()].flat().forEach((old) => isInHand(old) || old.remove());
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {string} label @param {() => unknown} onclick */
export function button(label, onclick, className = "") {
  return make("button", { type: "button", className, onclick }, label);
}

/** @param {Child[]} children */
export const bar = (...children) => make("div", { className: "heading" }, ...children);

/** @param {Child[]} children */
export const card = (...children) => make("section", { className: "card" }, ...children);

/** @param {Child[]} children */
export const quiet = (...children) => make("p", { className: "quiet" }, ...children);

/** @param {unknown} error */
export function problem(error) {
  return make("p", { className: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/** @param {Record<string, Child>} values */
export function figures(values) {
  const pairs = Object.entries(values).filter(([, value]) => value);
  return pairs.map(([key, value]) => make("div", { key }, make("dt", {}, key), make("dd", {}, value)));
}

/** @param {string} title @param {Child[]} contents */
export function openDialog(title, ...contents) {
  const heading = bar(
    make("h1", {}, title),
    button("Close", () => dialog.close()),
  );
  const onclose = () => dialog.remove();
  const dialog = make("dialog", { className: "card", ariaLabel: title, onclose }, heading, ...contents);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Does what a user has asked for, once at a time, and shows in `place` what came of it.
 * @param {HTMLElement} place @param {() => Promise<Child[] | void>} action
 */
export async function attempt(place, action, meanwhile = "Working…") {
  if (place.ariaBusy === "true") return;
  place.ariaBusy = "true";
  place.replaceChildren(quiet(meanwhile));
  place.replaceChildren(...present((await action().catch((error) => [problem(error)])) ?? []));
  place.ariaBusy = "false";
}

/** Where `attempt` tells the outcome. */
export const outcome = () => make("div", { className: "stack", ariaLive: "polite" });

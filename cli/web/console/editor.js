// Adding and editing a statement, with a mistake marked where it is.

import { Refusal, call, statementPath } from "./api.js";
import { byId, make } from "./dom.js";

const [form, marks, problem] = ["editor", "editor-marks", "editor-problem"].map((id) => byId(id));
const name = byId("editor-name", HTMLInputElement);
const text = byId("editor-text", HTMLTextAreaElement);

/** The marks lie behind the text, and also give the box its height. @param {import("./api.js").Problem} [mistake] */
function mark(mistake) {
  const bytes = new TextEncoder().encode(text.value);
  const part = (/** @type {number} */ from, /** @type {number | undefined} */ to) =>
    new TextDecoder().decode(bytes.slice(from, to));
  const { start, end = start } = mistake ?? {};
  if (start === undefined || end === undefined) marks.replaceChildren(`${text.value}\n`);
  else
    marks.replaceChildren(
      part(0, start),
      make("mark", {}, part(start, end) || " "),
      `${part(Math.max(end, start), undefined)}\n`,
    );
  problem.hidden = !mistake;
  text.ariaInvalid = String(start !== undefined);
  if (!mistake) return;
  const place = mistake.line ? `Line ${mistake.line}, column ${mistake.column}: ` : "";
  problem.replaceChildren(
    make("strong", {}, place + mistake.error),
    ...(mistake.help ? [make("br"), mistake.help] : []),
  );
}

text.oninput = () => mark();

/**
 * @param {import("./api.js").Statement | undefined} statement
 * @param {(name: string) => boolean} isTaken
 * @param {(saved: import("./api.js").Statement) => void} onSaved
 */
export function edit(statement, isTaken, onSaved) {
  byId("editor-title").textContent = statement ? "Edit statement" : "New statement";
  byId("editor-hint").textContent = statement ? "A changed statement starts with empty windows." : "";
  byId("editor-cancel", HTMLAnchorElement).href = statement ? `#watch/${encodeURIComponent(statement.name)}` : "#";
  [name.value, name.readOnly, text.value] = [statement?.name ?? "", Boolean(statement), statement?.text ?? ""];
  mark();
  (statement ? text : name).focus();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const id = name.value.trim();
    if (!statement && isTaken(id)) return mark({ error: `There is already a statement named ${id}.` });
    try {
      onSaved(await (await call(statementPath(id), { method: "PUT", body: text.value })).json());
    } catch (error) {
      mark(error instanceof Refusal ? error.problem : { error: "The server cannot be reached." });
    }
  };
}

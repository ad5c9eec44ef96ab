// A box for text in the language, with a mistake marked where it is.

import { Refusal } from "./api.js";
import { make } from "./dom.js";

/** @param {Place} place */
const positionOf = ({ line, column, end }) => (line && end ? `Line ${line}, column ${column}: ` : "");

/** @param {Warning[]} warnings */
export function warningList(warnings) {
  const item = (/** @type {Warning} */ own) =>
    make("li", {}, positionOf(own) + own.warning, own.help && `; ${own.help}`);
  return make("ul", { className: "warn", ariaLabel: "Warnings", hidden: warnings.length === 0 }, ...warnings.map(item));
}

export class CodeBox {
  /** @param {string} label @param {string} placeholder @param {() => void} [onInput] */
  constructor(label, placeholder, onInput) {
    this.text = make("textarea", { ariaLabel: label, placeholder, required: true, spellcheck: false });
    this.text.autocapitalize = "off";
    this.requests = 0;
    // The marks lie behind the text, and also give the box its height.
    this.marks = make("pre", { ariaHidden: "true" });
    this.root = make("div", { className: "code" }, this.marks, this.text);
    this.text.oninput = () => {
      this.mark();
      onInput?.();
    };
  }

  get value() {
    return this.text.value;
  }

  set value(text) {
    this.text.value = text;
    this.mark();
  }

  /** @param {Place} [place] */
  mark({ start, end = start } = {}) {
    const bytes = new TextEncoder().encode(this.value);
    const part = (/** @type {number} */ from, to = bytes.length) => new TextDecoder().decode(bytes.slice(from, to));
    this.text.ariaInvalid = String(start !== undefined);
    if (start === undefined || end === undefined) return this.marks.replaceChildren(`${this.value}\n`);
    const marked = make("mark", {}, part(start, end) || " ");
    this.marks.replaceChildren(part(0, start), marked, `${part(Math.max(end, start))}\n`);
  }

  /**
   * Waits for the answer to a request with the text, which cannot change meanwhile.
   * @template Answer @param {Promise<Answer>} request
   */
  async check(request) {
    this.text.readOnly = ++this.requests > 0;
    try {
      return await request;
    } catch (error) {
      if (error instanceof Refusal) {
        this.mark(error.problem);
        error.message = positionOf(error.problem) + error.message;
      }
      throw error;
    } finally {
      this.text.readOnly = --this.requests > 0;
    }
  }
}

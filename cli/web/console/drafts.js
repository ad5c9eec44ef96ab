// Text that has been typed and not saved. A tab has its own through reloads, and leaves a copy for when it is closed.

import { bar, button, quiet } from "./dom.js";

if (!sessionStorage.getItem("tab")) sessionStorage.setItem("tab", String(Math.random()));

/** @type {Map<string, string>} those that the browser had no room for */
const unstored = new Map();
addEventListener("beforeunload", (event) => unstored.size > 0 && event.preventDefault());

export class Drafts {
  /** @param {string} subject */
  constructor(subject) {
    this.start = `draft/${encodeURIComponent(subject.toLowerCase())}/`;
    this.key = this.start + sessionStorage.getItem("tab");
  }

  /** @returns {Draft | undefined} */
  own() {
    return JSON.parse(unstored.get(this.key) ?? sessionStorage.getItem(this.key) ?? "null") ?? undefined;
  }

  /** The key of another tab's. */
  other() {
    return Object.keys(localStorage).find((key) => key.startsWith(this.start) && key !== this.key);
  }

  /** An offer of another tab's, while this one has none to lose. @param {(draft: Draft) => void} take */
  offer(take) {
    const key = this.other();
    if (!key || this.own()) return undefined;
    const takeOver = () => {
      const draft = JSON.parse(localStorage.getItem(key) ?? "null");
      localStorage.removeItem(key);
      if (draft) take(draft);
    };
    return bar(quiet("Another tab, open or closed, has an unsaved draft."), button("Go on with it", takeOver));
  }

  /** @param {Draft} draft */
  keep(draft) {
    try {
      [sessionStorage, localStorage].forEach((storage) => storage.setItem(this.key, JSON.stringify(draft)));
      unstored.delete(this.key);
    } catch {
      unstored.set(this.key, JSON.stringify(draft));
    }
  }

  discard() {
    unstored.delete(this.key);
    [sessionStorage, localStorage].forEach((storage) => storage.removeItem(this.key));
  }
}

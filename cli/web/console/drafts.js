// Text that has been typed and not saved. Each tab stores its own, so none overwrites another's.

if (!sessionStorage.getItem("tab")) sessionStorage.setItem("tab", String(Math.random()));

/** @type {Map<string, string>} those that the browser had no room for */
const unstored = new Map();
addEventListener("beforeunload", (event) => unstored.size > 0 && event.preventDefault());

export class Drafts {
  /** @param {string} subject */
  constructor(subject) {
    this.start = `draft/${encodeURIComponent(subject.toLowerCase())}/`;
    this.own = this.start + sessionStorage.getItem("tab");
    /** @type {[string, string] | undefined} another tab's, which this one goes on from */
    this.adopted = undefined;
  }

  /** This tab's, else another's, which may have been closed. @returns {Draft | undefined} */
  find() {
    const stored = Object.entries({ ...localStorage, ...Object.fromEntries(unstored) });
    const found = stored.find(([key]) => key === this.own) ?? stored.find(([key]) => key.startsWith(this.start));
    if (found && found[0] !== this.own) this.adopted = found;
    return found && JSON.parse(found[1]);
  }

  /** @param {Draft} draft */
  keep(draft) {
    this.discard();
    try {
      localStorage.setItem(this.own, JSON.stringify(draft));
    } catch {
      unstored.set(this.own, JSON.stringify(draft));
    }
  }

  discard() {
    unstored.delete(this.own);
    localStorage.removeItem(this.own);
    if (this.adopted && localStorage.getItem(this.adopted[0]) === this.adopted[1])
      localStorage.removeItem(this.adopted[0]);
  }
}

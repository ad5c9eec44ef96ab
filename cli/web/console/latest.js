// The latest rows of a feed, kept up to date by asking only for what is new.

import { lines, route } from "./api.js";

export class Latest {
  /** @param {string[]} feed @param {number} most @param {Fields} parameters a filter, and `before` */
  constructor(feed, most, parameters = {}) {
    this.feed = feed;
    this.most = most;
    this.parameters = parameters;
    /** @type {Row[]} oldest first */
    this.rows = [];
    /** @type {number | undefined} the last that was looked at */
    this.newest = undefined;
    /** @type {number | undefined} where a search that ran out of time goes on */
    this.unsearchedBefore = undefined;
    /** @type {string[]} */
    this.warnings = [];
    this.bytesOfARow = 1;
  }

  /** @param {() => boolean} isWanted asked when the answer has come */
  async update(isWanted = () => true) {
    const answer = await lines(route(this.feed, { ...this.parameters, last: this.most, after: this.newest }));
    if (!isWanted()) return;
    const stop = Number(answer.headers.get("lisep-next-before")) || undefined;
    // What was found before a gap in the search must not pass for the rows next to these.
    if (stop) [this.rows, this.unsearchedBefore] = [[], stop];
    if (this.newest === undefined || answer.warnings.length > 0) this.warnings = answer.warnings;
    if (answer.rows.length > 0) this.bytesOfARow = answer.size / answer.rows.length;
    this.newest = Number(answer.headers.get("lisep-next-after") ?? answer.headers.get("lisep-newest"));
    if (answer.rows.length > 0) this.rows = [...this.rows, ...answer.rows].slice(-this.most);
  }
}

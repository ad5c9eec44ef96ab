// The console's addresses, such as #watch/NAME?q=text.

import { make } from "./dom.js";

/** @type {{ hash: string, words: string[] } | undefined} */
let news;

/** @param {string} view @param {string} [name] */
export const hashOf = (view, name) => `#${view}${name === undefined ? "" : `/${encodeURIComponent(name)}`}`;

/** @param {string} view @param {string} name */
export const link = (view, name) => make("a", { className: "link", href: hashOf(view, name) }, name);

export function here() {
  const [, view, name = "", query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?\??(.*)$/) ?? [];
  // Unlike decodeURIComponent, this takes a stray percent sign.
  const decoded = new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
  return { view, name: decoded, filter: new URLSearchParams(query).get("q") ?? "" };
}

/** So that a reload or a copied address has it. @param {string} filter */
export function rememberFilter(filter) {
  history.replaceState(null, "", location.hash.split("?")[0] + (filter && `?${new URLSearchParams({ q: filter })}`));
}

/** @param {string} hash @param {string[]} words what has just been done, to be told there */
export function go(hash, words) {
  news = { hash, words };
  location.hash = hash;
}

export function takeNews() {
  const words = news?.hash === (location.hash || "#") ? news.words : [];
  news = undefined;
  return words;
}

// Asking before something is deleted.

import { call } from "./api.js";
import { attempt, bar, button, openDialog, outcome } from "./dom.js";

/**
 * @param {string} what
 * @param {import("./dom.js").Child[]} consequences
 * @param {string} path
 * @param {() => void} then
 */
export function confirmRemoval(what, consequences, path, then) {
  const place = outcome();
  const remove = async () => {
    await call(path, { method: "DELETE" });
    dialog.close();
    then();
  };
  const sure = bar(button("Delete", () => attempt(place, remove), "danger"));
  const dialog = openDialog(`Delete ${what}?`, ...consequences, place, sure);
}

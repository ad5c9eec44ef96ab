// The one stream of a whole browser, which has only six connections to a server. It brings word of a new row, and the
// page then asks for what it shows. The tab that was last in front has it, and the others go by their pulse.

import { call, route } from "./api.js";

const claims = new BroadcastChannel("stream");
let isOurs = false;
let open = { path: "", end: new AbortController() };

export function closeStream() {
  open.end.abort();
  open = { path: "", end: new AbortController() };
}

function claim() {
  isOurs = !document.hidden;
  if (isOurs) claims.postMessage("");
  else closeStream();
}

/**
 * Calls `onRow` once the feed has a row after this one. EventSource would not do: it cannot send the token.
 * @param {string[]} feed @param {number} after @param {() => void} onRow
 */
export async function awaitRow(feed, after, onRow) {
  const path = route(feed, { after, limit: 1 });
  if (!isOurs || open.path === path) return;
  closeStream();
  const own = Object.assign(open, { path });
  const answer = call(path, { signal: own.end.signal, headers: { Accept: "text/event-stream" } });
  // The pulse tells of a lost server, and its next turn opens the stream again.
  const text = await answer.then((response) => response.text()).catch(() => "");
  own.path = "";
  if (text.includes(`id: ${after + 1}\n`)) onRow();
}

claims.onmessage = () => {
  isOurs = false;
  closeStream();
};
document.addEventListener("visibilitychange", claim);
addEventListener("focus", claim);
claim();

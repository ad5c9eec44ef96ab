// The console's frame: which page is open, and the header.

import { alarmsPage } from "./alarms.js";
import { declarationsPage } from "./declarations.js";
import { byId, card, figures, make, patch, problem } from "./dom.js";
import { editorPage } from "./editor.js";
import { count, moment } from "./format.js";
import { healthPage } from "./health.js";
import { noticesPage } from "./notices.js";
import { hashOf, here, takeNews } from "./places.js";
import { paced, readNow, startPulse } from "./pulse.js";
import { sendPage, welcomePage } from "./send.js";
import { signOut, token } from "./session.js";
import { drawSidebar } from "./sidebar.js";
import { statementPage } from "./statement.js";
import { closeStream } from "./stream.js";
import { tablePage } from "./table.js";

/** Each gets the name in the address, and a way to have its `load` run. @type {Map<string, (name: string, reload: () => void) => Page>} */
const PAGES = new Map([
  ["watch", statementPage],
  ["edit", editorPage],
  ["new", editorPage],
  ["alarms", alarmsPage],
  ["notices", noticesPage],
  ["health", healthPage],
  ["declarations", declarationsPage],
  ["table", tablePage],
  ["send", sendPage],
  ["", welcomePage],
]);
const TAB_OF = new Map(Object.entries({ watch: "", edit: "", new: "", table: "declarations" }));

/** @type {Reading | undefined} */
let reading;
/** @type {Page | undefined} */
let page;
let load = () => {};

/** @param {Reading} reading */
function drawHeader({ stats, before }) {
  const total = (/** @type {string} */ kind) => {
    const [number, href] = [stats.since_start[kind], hashOf("notices", kind)];
    return make("a", { href, className: number ? "link warn" : "link", ariaLabel: `${number} ${kind}` }, count(number));
  };
  const totals = figures({
    "events/s": before ? count((stats.events - before.stats.events) / before.seconds) : "–",
    events: count(stats.since_start.events),
    rejected: total("rejected"),
    late: total("late"),
    dropped: stats.since_start.dropped > 0 && total("dropped"),
    "since the start at": moment(stats.started),
  });
  patch(byId("totals"), ...totals);
  Object.assign(byId("demo"), { hidden: !stats.page, href: `/${stats.page}` });
  byId("sign-out").hidden = !token();
}

function draw() {
  if (!reading) return;
  drawHeader(reading);
  drawSidebar(reading);
  page?.draw?.(reading);
  load();
}

function openPage() {
  const { view, name } = here();
  closeStream();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const reload = paced(async () => {
    if (page !== own || !reading?.isLive || document.hidden) return;
    const failure = await own.load?.(reading).catch(problem);
    if (page === own) patch(byId("trouble"), reading.isLive && failure instanceof Node && failure);
  });
  /** @type {Page} */
  const own = PAGES.get(view)?.(name, reload) ?? { root: card(make("h1", {}, "There is no such page")) };
  [page, load] = [own, reload];
  byId("page").replaceChildren(own.root);
  byId("trouble").replaceChildren();
  patch(byId("news"), ...takeNews().map((words) => make("p", { className: "news" }, words)));
  const tab = TAB_OF.get(view) ?? view;
  document.body.dataset.tab = tab;
  for (const link of byId("tabs").querySelectorAll("a")) link.ariaCurrent = String(link.hash.slice(1) === tab);
}

byId("sign-out").onclick = signOut;
addEventListener("hashchange", () => {
  openPage();
  draw();
  readNow();
});
openPage();
startPulse((latest) => {
  reading = latest;
  draw();
});

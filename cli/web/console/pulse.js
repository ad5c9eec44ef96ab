// Reading the server's figures each second, and saying so when they are not those of now.

import { json } from "./api.js";
import { byId, patch } from "./dom.js";
import { moment, setToday } from "./format.js";
import { isAsking } from "./session.js";

const LONGEST_SILENCE_MS = 3000;
const GIVE_UP_AFTER_S = 20;
/** A stage's work is counted when a message ends, so over a second a full one can look idle. */
const LOAD_OVER_S = 10;

/** @type {Reading | undefined} */
let reading;
/** @type {Stats[]} */
let recent = [];
let readAt = 0;
let isReading = false;
let isWantedAgain = false;
let nextTurn = 0;
/** @type {(reading: Reading) => void} */
let onReading = () => {};

/** @param {string} label @param {string} tone @param {(Node | string)[]} words */
function setStatus(label, tone, ...words) {
  byId("connection").className = `pill ${tone}`;
  patch(byId("connection"), label);
  byId("failure").hidden = words.length === 0;
  patch(byId("failure"), ...words);
  document.body.classList.toggle("stale", !reading?.isLive);
}

/** @param {string} label @param {string} [reason] */
function setStale(label, reason) {
  if (reading) reading = { ...reading, isLive: false, before: undefined, longBefore: undefined };
  const asOf = reading ? [" What you see is as of ", moment(reading.stats.now), "."] : [];
  setStatus(label, reason ? "bad" : "", ...(reason ? [reason, ...asOf] : []));
  if (reading) onReading(reading);
}

async function read() {
  const watchdog = setInterval(
    () => (isAsking() ? setStale("Signed out") : setStale("Not answering", "The server has stopped answering.")),
    LONGEST_SILENCE_MS,
  );
  try {
    const patience = GIVE_UP_AFTER_S;
    /** @type {[Stats, Statement[]]} */
    const [stats, statements] = [await json("/v1/stats", { patience }), await json("/v1/statements", { patience })];
    const isUnbroken = reading?.isLive && reading.stats.started === stats.started;
    const aged = (isUnbroken ? recent : []).map((own) => ({
      stats: own,
      seconds: (Date.parse(stats.now) - Date.parse(own.now)) / 1000,
    }));
    const kept = aged.filter((own, index) => own.seconds <= LOAD_OVER_S || index === aged.length - 1);
    // A rate over a moment would leap about.
    const usable = kept.filter((own) => own.seconds >= 0.5);
    recent = [...kept.map((own) => own.stats), stats];
    [reading, readAt] = [
      { stats, statements, isLive: true, before: usable.at(-1), longBefore: usable[0] },
      performance.now(),
    ];
    setToday(stats.now);
    if (stats.failure) setStatus("Refusing events", "bad", `The server takes no events: ${stats.failure}`);
    else setStatus("Live", "good");
  } catch (error) {
    const said = error instanceof Error && "status" in error ? ` ${error.message}` : "";
    return setStale("Not connected", `The server cannot be reached.${said}`);
  } finally {
    clearInterval(watchdog);
  }
  onReading(reading);
}

/** Also for after a change, which should show at once. */
export async function readNow() {
  isWantedAgain = isReading;
  if (isReading || document.hidden) return;
  clearTimeout(nextTurn);
  isReading = true;
  const start = performance.now();
  try {
    await read();
  } finally {
    isReading = false;
    // A server that is slow to answer is asked less often.
    const pause = Math.max(1000, Math.min(2 * (performance.now() - start), LONGEST_SILENCE_MS));
    nextTurn = setTimeout(readNow, isWantedAgain ? 0 : pause);
  }
}

/** A hidden tab asks for nothing. @param {(reading: Reading) => void} listener */
export function startPulse(listener) {
  onReading = listener;
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && performance.now() - readAt > LONGEST_SILENCE_MS) setStale("Connecting");
    readNow();
  });
  readNow();
}

/** For work that the pulse and the stream both ask for: one run at a time, with a rest after it. @param {() => Promise<void>} work */
export function paced(work) {
  let [isBusy, isDue] = [false, false];
  return async () => {
    isDue = true;
    if (isBusy) return;
    for (isBusy = true; isDue;) {
      isDue = false;
      const start = performance.now();
      await work().catch(reportError);
      await new Promise((resolve) => setTimeout(resolve, Math.min(200 + 2 * (performance.now() - start), 3000)));
    }
    isBusy = false;
  };
}

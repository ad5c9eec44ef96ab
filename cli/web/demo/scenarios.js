// The buttons that make something happen, and what came of the last.

import { call, json, lines, route } from "../console/api.js";
import { button, make, problem } from "../console/dom.js";
import { moment, show } from "../console/format.js";
import { WARNINGS, activeOf, titleOf } from "./alarms.js";

const PERMITTED = ["statements", "permitted_openings", "rows"];
/** By when the overheating has reached its peak. */
const LONGEST_WAIT_MS = 10_000;

/** The alarm that each should raise, and the kind of its warning. */
const SCENARIOS = {
  Overheating: ["Excess", "OutOfThresholdMeasurement"],
  Fire: ["Fire", "PossibleFire"],
  "Spreading fire": ["SpreadingFire", "SpreadingFire"],
  Breaking: ["Broken", "Breaking"],
  "Unauthorized opening": ["Intrusion", "UnauthorizedOpening"],
  "Permitted opening": ["Intrusion", "UnauthorizedOpening"],
};

/**
 * @typedef {object} Press
 * @property {keyof typeof SCENARIOS} scenario
 * @property {Fields} container
 * @property {number} [after] the last warning before it, once the server has taken it
 * @property {number} [at] by `performance.now()`
 * @property {import("./alarms.js").Active} [already] the alarm, if it was active before
 * @property {Row} [permit]
 * @property {unknown} [failure]
 */

/** @type {Press | undefined} */
let press;

/** @param {string[]} feed */
const newestOf = async (feed) => Number((await lines(route(feed, { last: 0 }))).headers.get("lisep-newest"));

/** @param {Press} own */
async function trigger(own) {
  const { containerId, area } = own.container;
  const [after, permits, alarms] = await Promise.all([newestOf(WARNINGS), newestOf(PERMITTED), json("/v1/alarms")]);
  await call(route(["demo", show(containerId), own.scenario.toLowerCase().replace(" ", "-")]), { method: "POST" });
  const { rows } = await lines(route(PERMITTED, { after: permits }));
  own.permit = rows.find((row) => row.containerId === containerId);
  own.already = activeOf(alarms).find(
    ({ alarm, container, area: its, title }) =>
      alarm === SCENARIOS[own.scenario][0] &&
      (container ? container === containerId : its === area) &&
      (alarm !== "Excess" || title.startsWith("Temperature")),
  );
  [own.after, own.at] = [after, performance.now()];
}

/** @param {() => Fields} chosen @param {() => void} onChange */
export function scenarioButtons(chosen, onChange) {
  const names = /** @type {(keyof typeof SCENARIOS)[]} */ (Object.keys(SCENARIOS));
  return names.map((scenario) =>
    button(scenario, async () => {
      /** @type {Press} */
      const own = (press = { scenario, container: chosen() });
      onChange();
      await trigger(own).catch((error) => (own.failure = error));
      onChange();
    }),
  );
}

export function forgetPress() {
  press = undefined;
}

/** @param {Row[]} warnings @param {number} readAt when they were asked for */
export function outcomeOf(warnings, readAt) {
  if (!press) return undefined;
  const { scenario, container, after = Infinity, at = Infinity, already, permit, failure } = press;
  const start = `${scenario} in ${container.containerId}: `;
  if (failure) return problem(start + (failure instanceof Error ? failure.message : failure));
  const field = scenario === "Spreading fire" ? "area" : "containerId";
  const since = warnings.filter((own) => own._seq > after && own[field] === container[field]);
  const tell = (/** @type {Row[]} */ rows) => {
    const where = (/** @type {Row} */ own) => (field === "area" ? ` in ${own.containerId}` : "");
    return rows.map((own) => `${titleOf(own)}${where(own)}, ${own.level} (${own.detail})`).join("; ");
  };
  const [told, besides] = [true, false].map((is) =>
    tell(since.filter((own) => (own.kind === SCENARIOS[scenario][1]) === is)),
  );
  const isPending = readAt < at + (scenario === "Overheating" && !already ? LONGEST_WAIT_MS : 0);
  const say = (/** @type {(Node | string)[]} */ ...words) =>
    make("p", { className: "news" }, start, ...words, besides && ` Other warnings since: ${besides}.`);
  if (permit) return say("no warning, since a permit of ", moment(permit.permitted), " covers the opening for 10 s.");
  if (told) return say(`warned of ${told}.`);
  if (isPending) return say("under way…");
  if (already) return say("no new warning, since the alarm had been active from ", moment(already.since), ".");
  return say("no warning, since the readings did not reach what the rules and thresholds ask.");
}

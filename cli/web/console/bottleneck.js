// What holds the server back, in words.

import { counted, lasting } from "./format.js";

const FULL = 0.7;
const NOTICEABLE_WAIT = 0.1;
const SHORTEST_MEASURE_S = 3;

/** @param {number} share */
export const percent = (share) => `${Math.round(Math.min(1, share) * 100)}%`;

/**
 * A stage with no thread works on that of the stage before it, so each has its own work and its threads' whole load.
 * @param {Stats} stats @param {Earlier} before
 */
export function loadsOf(stats, { stats: earlier, seconds }) {
  const work = stats.stages.map(
    (own, index) => (own.service_seconds - earlier.stages[index].service_seconds) / seconds,
  );
  const hosts = stats.stages.map((_, index) => stats.stages.findLastIndex((own, at) => at <= index && own.threads > 0));
  return stats.stages.map(({ stage, messages }, index) => {
    const threads = stats.stages[hosts[index]]?.threads ?? 1;
    const shared = work.filter((_, at) => hosts[at] === hosts[index]).reduce((sum, own) => sum + own);
    const rate = (messages - earlier.stages[index].messages) / seconds;
    return { stage, own: work[index] / threads, ofThreads: shared / threads, rate };
  });
}

/** @param {Stats} stats @param {Stats} earlier */
function busiestStatement(stats, earlier) {
  const had = new Map(earlier.statements.map((own) => [own.name, own.events]));
  const gains = stats.statements.map(({ name, events }) => ({ name, gain: events - (had.get(name) ?? events) }));
  return gains.filter((own) => own.gain > 0).sort((a, b) => b.gain - a.gain)[0]?.name;
}

/** @param {Reading} reading @returns {{ words: string, isBad: boolean }[]} */
export function bottlenecks({ stats, longBefore: before, isLive }) {
  if (!before) return [{ words: isLive ? "Measuring…" : "Unknown, since the server does not answer.", isBad: false }];
  const troubles = stats.failure ? [`The disk is the bottleneck: ${stats.failure}.`] : [];
  const [top] = loadsOf(stats, before).sort((a, b) => b.ofThreads - a.ofThreads || b.own - a.own);
  const waiting = (stats.senders_blocked_seconds - before.stats.senders_blocked_seconds) / before.seconds;
  const isMeasured = before.seconds >= SHORTEST_MEASURE_S;
  if (isMeasured && (top.ofThreads >= FULL || waiting >= NOTICEABLE_WAIT)) {
    const senders = waiting >= 0.01 ? `, and senders wait ${percent(waiting)} of it` : "";
    const busiest = busiestStatement(stats, before.stats);
    const blame = busiest ? ` The statement that takes the most events is ${busiest}.` : "";
    troubles.push(
      `The ${top.stage} stage is the bottleneck: it works ${percent(top.own)} of the time${senders}.${blame}`,
    );
  }
  for (const { name, behind, stuck } of stats.sinks) {
    const was = before.stats.sinks.find((own) => own.name === name)?.behind ?? 0;
    const rows = counted(behind, "row");
    if (stuck)
      troubles.push(
        `Sink ${name} is a bottleneck: it has been stuck for ${lasting(stuck.seconds)}, with ${rows} waiting.`,
      );
    else if (was > 100 && behind > was)
      troubles.push(`Sink ${name} is a bottleneck: it is ${rows} behind, and falls further.`);
  }
  const calm = `There is no bottleneck. The busiest stage, ${top.stage}, works ${percent(top.own)} of the time.`;
  const idle =
    stats.events === before.stats.events && top.own < 0.01 && "There is no bottleneck, and no event is coming in.";
  return troubles.length > 0
    ? troubles.map((words) => ({ words, isBad: true }))
    : [{ words: isMeasured ? idle || calm : "Measuring…", isBad: false }];
}

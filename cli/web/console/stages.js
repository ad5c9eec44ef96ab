// The eight stages, with their load, and one statement's route through them.

import { byId, count, figures, make } from "./dom.js";

/**
 * @param {import("./api.js").StageStats[]} now
 * @param {import("./api.js").StageStats[]} before
 * @param {number} seconds between the two
 * @param {import("./api.js").Statement | undefined} statement
 */
export function drawStages(now, before, seconds, statement) {
  const boxes = now.map((stage, index) => {
    const rate = (/** @type {"messages" | "service_seconds"} */ total) =>
      Math.max(0, stage[total] - before[index][total]) / seconds;
    const busy = Math.min(1, rate("service_seconds") / Math.max(1, stage.threads));
    const isLit = statement?.route.includes(stage.stage);
    return make(
      "li",
      { className: isLit ? "lit" : "", title: stage.threads ? "" : "It runs on the thread of the stage before it" },
      make("strong", {}, stage.stage),
      make(
        "dl",
        {},
        ...figures({ threads: count(stage.threads), queue: count(stage.depth), "msg/s": count(rate("messages")) }),
      ),
      make("progress", { value: busy, title: `${Math.round(busy * 100)}% busy` }),
    );
  });
  byId("stages").replaceChildren(...boxes);
  byId("route-note").textContent = statement ? `Route of ${statement.name}: ${statement.route.join(" → ")}` : "";
}

// From rows to a chart's lines: one for each chosen key, and a band for the rest.

/** @typedef {{ step: number, value: number, key: string }} Point */

/** The highest and the lowest of each round, in which each key has about one row. @param {Point[]} points */
function edgesOf(points) {
  const round = new Set(points.map((point) => point.key)).size;
  /** @type {Point[][]} */
  const rounds = [[]];
  points.forEach((point, index) => {
    const isFull = rounds[rounds.length - 1].length >= round && points.length - index >= round;
    if (isFull && point.step !== points[index - 1].step) rounds.push([]);
    rounds[rounds.length - 1].push(point);
  });
  return [Math.max, Math.min].map((pick) =>
    rounds.flatMap((own) => {
      const value = pick(...own.map((point) => point.value));
      return [...new Set([own[0].step, own[own.length - 1].step])].map((step) => ({ step, value, key: "" }));
    }),
  );
}

/**
 * @param {Row[]} rows
 * @param {(row: Row) => unknown} heightOf
 * @param {(row: Row) => string} keyOf
 * @param {string[]} chosen
 */
export function seriesOf(rows, heightOf, keyOf, chosen) {
  const times = rows.map((row) => Date.parse(row._time ?? "") / 1000);
  const isTime = times.every(Number.isFinite) && (rows.length === 1 || new Set(times).size > 1);
  const points = rows
    .map((row, index) => ({ step: isTime ? times[index] : row._seq, value: heightOf(row), key: keyOf(row) }))
    .filter(/** @returns {point is Point} */ (point) => typeof point.value === "number")
    .sort((a, b) => a.step - b.step);
  const rest = points.filter((point) => !chosen.includes(point.key));
  // Rows of one moment have no rounds to make a band of.
  const others = rest.length === 0 ? [] : isTime ? edgesOf(rest) : [rest];
  const lists = [...chosen.map((key) => points.filter((point) => point.key === key)), ...others];

  // A step is repeated as often as a line has rows at it.
  const byStep = lists.map((list) => Map.groupBy(list, (point) => point.step));
  const slots = [...new Set(lists.flat().map((point) => point.step))]
    .sort((a, b) => a - b)
    .flatMap((step) => {
      const length = Math.max(...byStep.map((own) => own.get(step)?.length ?? 0));
      return Array.from({ length }, (_, turn) => ({ step, turn }));
    });
  const labels = [...chosen, ...(isTime ? ["others, highest", "others, lowest"] : ["others"])];
  /** @type {Line[]} */
  const lines = byStep.map((own, index) => ({
    label: labels[index].slice(0, 40),
    values: slots.map(({ step, turn }) => own.get(step)?.[turn]?.value ?? null),
    style: index < chosen.length ? undefined : isTime ? "edge" : "dots",
  }));
  return { steps: slots.map((slot) => slot.step), lines, isTime };
}

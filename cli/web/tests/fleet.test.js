// Two hundred sensors: their rows, chart, alarms, notices and load.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { flattened, likelyKey, likelyValue } from "../console/guesses.js";
import { bottlenecks } from "../console/bottleneck.js";
import { button, cell, column, field, figure, inEachBrowser, link, look, refreshed, sees, spy } from "./support.js";

const rules = `CREATE EVENT Reading (site TEXT, sensor TEXT, value FLOAT, ts TIMESTAMP) TIME ts;
  CREATE STATEMENT readings AS INSERT INTO Clean SELECT site, sensor, value FROM Reading;
  CREATE STATEMENT means AS SELECT sensor, AVG(value) AS mean FROM Clean TUMBLE 1 min GROUP BY sensor;
  Warm = Clean(value > 195) FOR 10 s PER sensor`;
const at = (seconds) => new Date(Date.UTC(2025, 0, 1) + seconds * 1000).toISOString();
const reading = (number, seconds, value) => ({
  site: `site-${number % 3}`,
  sensor: `s-${number}`,
  value,
  ts: at(seconds),
});
const round = (turn) =>
  Array.from({ length: 200 }, (_, number) => reading(number, turn * 10, number + Math.sin(turn + number) / 3));
const rounds = (count) => Array.from({ length: count }, (_, turn) => round(turn)).flat();
const chart = (page) =>
  page.evaluate(() => ({
    labels: window.plot.series.slice(1).map((own) => own.label),
    lines: window.plot.data
      .slice(1)
      .map((line) => line.filter((value) => value !== null).map((value) => Math.round(value) || 0)),
    span: window.plot.scales.x.max - window.plot.scales.x.min,
  }));

inEachBrowser("a sensor is found in history, and gets a line beside a band", { rules }, async ({ server, open }) => {
  await server.send([{ ...reading(0, 0, 1 / 3), sensor: "Retired" }, ...rounds(30)]);
  const page = await open("/#watch/readings", spy);
  await sees(page, "4,000 rows, by time. The band spans the other 197 keys");
  await field(page, "Add a line").selectOption("s-150");
  await button(page, "Remove the line of s-0").click();
  const { labels, lines } = await chart(page);
  assert.deepEqual(labels, ["s-1", "s-2", "s-150", "others, highest", "others, lowest"]);
  assert.deepEqual(
    lines,
    [1, 2, 150, 199, 0].map((value) => Array(20).fill(value)),
  );
  await look(page, "fleet");

  await button(page, "Older").click();
  await cell(page, "5902").waitFor();
  await button(page, "Newer").click();
  await cell(page, "6001").waitFor();

  await field(page, "Filter rows").fill("retired");
  await button(page, "Find").click();
  await sees(page, "1 row, by time");
  assert.deepEqual([await column(page, 5), (await chart(page)).span], [["0.333333"], 60]);
  await cell(page, "Retired").click();
  await sees(page.getByRole("dialog"), "value=0.3333333333333333");
  await button(page, "Close").click();

  await field(page, "Filter rows").fill("sensor = s7");
  await button(page, "Find").click();
  await sees(page, "text goes in single quotes");
  await field(page, "Filter rows").fill("sensor = 's-7'");
  await button(page, "Find").click();
  await sees(page, "30 rows, by time");
  await page.reload();
  await server.send(round(30));
  await sees(page, "31 rows, by time");
});

inEachBrowser("rows that share a time are drawn", { rules }, async ({ server, open }) => {
  await server.send(rounds(7));
  const page = await open("/#watch/means", spy);
  await sees(page, "200 rows, by number");
  const numbers = [...Array(200).keys()];
  assert.deepEqual((await chart(page)).lines, [[0], [1], [2], numbers.slice(3)]);
  await look(page, "shared-time");
  await server.send([round(12)[0]]);
  await sees(page, "400 rows, by time");
  await field(page, "by").selectOption("nothing");
  assert.equal((await chart(page)).lines[0].length, 400);
});

inEachBrowser("alarms are listed while they are active", { rules }, async ({ server, open }) => {
  const page = await open("/#alarms");
  await sees(page, "No alarm is active");
  await server.send(rounds(3).filter(({ sensor }) => sensor !== "s-195"));
  await sees(page, "4 active");
  await sees(page, "(20 s)");
  await look(page, "alarms");
  await server.send([reading(199, 30, 0)]);
  await sees(page, "3 active");
  await field(page, "Filter rows").fill("S-197");
  await button(page, "Find").click();
  await sees(page, "1 found");
  assert.deepEqual(await column(page, 1), ["s-197"]);
  await field(page, "Filter rows").fill("sensor <> 's-197'");
  await button(page, "Find").click();
  await sees(page, "2 found");
});

inEachBrowser(
  "late events hide no rejection, and a refresh takes nothing from the hand",
  { rules },
  async ({ server, open }) => {
    await server.send([reading(1, 500, 1), ...["hot", "n/a", "<b>cold</b>"].map((value) => reading(2, 500, value))]);
    await server.send(round(0).slice(0, 120));
    const page = await open("/#watch/readings");
    await page.locator(".scroll tbody tr").first().focus();
    await server.send(round(60));
    await figure(page, "rows", "321");
    await cell(page, "321").waitFor();
    assert.equal(await page.evaluate(() => document.activeElement.dataset.key), "121");

    await link(page, "3 rejected").click();
    await sees(page, '"value":"<b>cold</b>"');
    await link(page, "120 late").click();
    await sees(page, "120 times");
    await page.getByText("The ones before").click();
    await page.locator(".notices pre").first().selectText();
    await server.send([reading(7, 3, 1)]);
    await sees(page, "121 times");
    assert.match(await page.evaluate(() => String(getSelection())), /"sensor":"s-119"/);
    assert.equal(await page.locator("details[open]").count(), 1);
    await link(page, "All").click();
    await sees(page, "3 times");
    await look(page, "notices");
  },
);

let hookStatus;

async function withHook(context) {
  const hook = createServer((_, response) => response.writeHead(hookStatus).end("not now")).listen(0, "127.0.0.1");
  await once(hook, "listening");
  context.after(() => hook.close());
  hookStatus = 503;
  const settings = `[[webhook]]\nname = "pager"\nstatement = "readings"\nurl = "http://127.0.0.1:${hook.address().port}/"`;
  return { settings, rules: `${rules}; CREATE STATEMENT slip AS SELECT sensor FROM Clean WHERE value = NULL` };
}

inEachBrowser(
  "a statement shows its place, and a stuck sink is named and freed",
  withHook,
  async ({ server, open }) => {
    await server.send(round(0).slice(0, 3));
    const page = await open("/#watch/readings");
    await sees(page, "Reading, sent from outside");
    await sees(page, "Clean, read by means, Warm, slip");
    await sees(page, "sink pager, 3 rows behind, stuck at row 1");
    await button(page, "Delete").click();
    await sees(page, "These read the Clean that it makes: means, Warm, slip");
    await sees(page, "These sinks deliver its rows: pager");
    await look(page, "delete");
    await button(page, "Close").click();
    await link(page.locator(".flow"), "means").click();
    await sees(page, "Clean, made by readings");
    await page
      .locator('[data-key="memory"]')
      .getByText(/^[1-9].*B$/)
      .waitFor();
    await link(page, "readings").click();
    await link(page.locator(".flow"), "slip").click();
    await sees(page.getByLabel("Warnings"), "IS NULL");

    await link(page, "Health").click();
    await sees(page, "Sink pager is a bottleneck: it has been stuck");
    await look(page, "health");
    await button(page, "Set row 1 aside").click();
    await sees(page, "stuck at row 2");
    hookStatus = 200;
    await sees(page, "up to date, 1 set aside");
    await button(page, "See the rows set aside").click();
    await sees(page.getByRole("dialog"), "s-0");
    await look(page, "set-aside");
    await button(page, "Send them again").click();
    await sees(page, "0 rows set aside");
    await refreshed(page);
    await sees(page, "There is no bottleneck");
  },
);

test("the bottleneck is the stage with the most work on the busiest thread", () => {
  const stats = (work, events) => ({
    events,
    stages: Object.entries({ from: 2, join: 1, select: 0 }).map(([stage, threads], index) => ({
      stage,
      threads,
      service_seconds: work[index],
    })),
    statements: [{ name: "pairs", events }],
    senders_blocked_seconds: 0,
    sinks: [],
  });
  const told = (work) =>
    bottlenecks({ stats: stats(work, 9), longBefore: { stats: stats([0, 0, 0], 0), seconds: 10 } })[0].words;
  assert.match(told([10, 3, 6]), /^The select stage is the bottleneck: it works 60% of the time.* pairs\.$/);
  assert.match(told([10, 1, 1]), /^There is no bottleneck. The busiest stage, from, works 50%/);
});

test("a chart guesses the key and the measurement", () => {
  const guess = (text, make) => {
    const rows = Array.from({ length: 100 }, (_, turn) => flattened(make(turn, turn / 7)));
    const numeric = Object.keys(rows[0]).filter((name) => typeof rows[0][name] === "number");
    const key = likelyKey(rows, Object.keys(rows[0]), numeric, text);
    return `${likelyValue(rows, numeric, key)} by ${key}`;
  };
  const cases = [
    ["temp by meter", "SELECT meter, temp FROM M", (turn, temp) => ({ meter: turn % 60, temp })],
    ["top by u", "SELECT unit AS u, MAX(t) AS top GROUP BY unit", (u, top) => ({ u, top })],
    ["v by site,line", "GROUP BY site, line", (turn, v) => ({ site: `s${turn % 2}`, line: turn % 5, v })],
    ["m.temp by m.id", "SELECT m FROM M", (turn, temp) => ({ m: { id: turn % 5, temp } })],
    ["mean by ", "SELECT COUNT(*) AS n, AVG(v) AS mean", (turn, mean) => ({ n: turn % 4, mean })],
    ["v by ", "SELECT serial, v FROM M", (serial, v) => ({ serial, v })],
  ];
  for (const [expected, text, make] of cases) assert.equal(guess(text, make), expected);
});

// What the console says when the server is lost, frozen, restarted or changed behind its back.

import assert from "node:assert/strict";
import {
  button,
  cell,
  column,
  field,
  figure,
  inEachBrowser,
  link,
  look,
  refreshed,
  sees,
  setHidden,
  spy,
} from "./support.js";

const rules = `CREATE STATEMENT first AS SELECT name, level FROM Noise FILTER level > 100;
  CREATE STATEMENT loud AS SELECT name, level FROM Noise`;
const noise = (...names) => names.map((name, level) => ({ name, level }));

inEachBrowser("malformed events are counted, since a start that is named", { rules }, async ({ server, open }) => {
  const page = await open("/#notices");
  await sees(page, "None since the server started at");
  for (let turn = 0; turn < 5; turn += 1) await server.send(`{"name": oops ${turn}}`);
  await link(page, "5 rejected").click();
  await sees(page, '{"name": oops 4}');
  await sees(page, "5 times");

  await server.kill();
  await server.start();
  await link(page, "0 rejected").waitFor();
  const { started } = JSON.parse(await server.call("GET /v1/stats"));
  await page.locator(`#page time[datetime="${started}"]`).waitFor();
  await sees(page, "Earlier ones are not kept");
});

inEachBrowser("a frozen or a lost server has no rates, and is not called live", { rules }, async ({ server, open }) => {
  const page = await open("/#watch/first");
  await sees(page, "No rows yet");
  await figure(page, "events/s", "0");

  server.process.kill("SIGSTOP");
  await sees(page, "Not answering");
  await sees(page, "What you see is as of");
  await figure(page, "events/s", "–");
  await look(page, "frozen");
  server.process.kill("SIGCONT");
  await sees(page, /^Live$/);
  await figure(page, "events/s", "0");

  await server.kill();
  await sees(page, "Not connected");
  await figure(page, "events/s", "–");
  assert.equal(await page.getByText("No rows yet").count(), 0);
  await link(page, "Health").click();
  await sees(page, "Unknown, since the server does not answer");
});

inEachBrowser("rows do not outlive their statement or their server", { rules }, async ({ server, open }) => {
  await server.send(noise("old-a", "old-b"));
  const page = await open("/#watch/loud", spy);
  await sees(page, "old-b");
  await button(page, "Pause").click();
  await server.kill();
  await server.start();
  await sees(page, "No rows yet");

  await server.send(noise("second"));
  await sees(page, "second");
  await page.evaluate(() => (window.holds = true));
  await page.waitForFunction(() => Boolean(window.release));
  await server.call("DELETE /v1/statements/loud");
  await server.call("PUT /v1/statements/loud", "SELECT name, level FROM Noise");
  await server.send(noise("third"));
  await cell(page, "second").click();
  await sees(page, "The server no longer has this row");
  await button(page, "Close").click();
  await page.evaluate(() => window.release((window.holds = false)));
  await sees(page, "third");
  assert.deepEqual(await column(page, 3), ["third"]);

  await server.call("DELETE /v1/statements/loud");
  await sees(page, "There is no statement loud");
  assert.equal(await page.locator("#page table").count(), 0);
  await look(page, "missing");
});

inEachBrowser("a pause holds while the chart's menus change", { rules }, async ({ server, open }) => {
  await server.send(noise("a", "b"));
  const page = await open("/#watch/loud", spy);
  await sees(page, "2 rows, by");
  await button(page, "Pause").click();
  await server.send(noise("c"));
  await figure(page, "rows", "3");
  await field(page, "by").selectOption("nothing");
  await refreshed(page);
  assert.deepEqual(await column(page, 3), ["b", "a"]);
  assert.deepEqual(await page.evaluate(() => window.plot.data[1]), [0, 1]);
  await button(page, "Resume").click();
  await sees(page, "3 rows, by");
});

inEachBrowser("many tabs share one stream, and hidden ones ask for nothing", { command: "demo" }, async ({ open }) => {
  const tabs = [];
  for (let turn = 0; turn < 7; turn += 1) {
    tabs.push(await open(turn % 2 ? "/#watch/breaking" : "/demo", spy));
    await sees(tabs[turn], turn % 2 ? "No rows yet" : "All is well");
  }
  const last = tabs.pop();
  await last.waitForFunction(() => window.streams === 1);
  for (const tab of tabs) await tab.waitForFunction(() => window.streams === 0, null, { polling: 50 });

  await setHidden(last, true);
  await last.waitForFunction(() => window.streams === 0);
  await refreshed(tabs[0]);
  const asked = await last.evaluate(() => window.asked);
  await button(tabs[0], "Breaking").dispatchEvent("click");
  await sees(tabs[1], "Light, and a loss of");
  await refreshed(tabs[0]);
  assert.equal(await last.evaluate(() => window.asked), asked);
  await setHidden(last, false);
  await sees(last, "Light, and a loss of");
});

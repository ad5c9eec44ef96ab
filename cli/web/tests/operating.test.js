// Running the server with no curl: statements, types, tables and events.

import assert from "node:assert/strict";
import { button, cell, column, field, inEachBrowser, link, look, refreshed, sees } from "./support.js";

const flags = ["--data", "data"];
const rules = "CREATE STATEMENT total AS SELECT SUM(n) AS total FROM Sale LAST 100";
const textOf = async (server, name) => JSON.parse(await server.call(`GET /v1/statements/${name}`)).text;

inEachBrowser(
  "a first statement and a first event, behind a token",
  { token: "open-sesame" },
  async ({ server, open }) => {
    const page = await open("/");
    await field(page, "Token").fill("open-sesame");
    await look(page, "token");
    await button(page, "Sign in").click();
    await sees(page, "No statements yet");
    await look(page, "welcome");

    await link(page, "Add").click();
    await field(page, "Name").fill("loud");
    await field(page, "Text").fill("SELECT 'é' AS e, note,\n  RUOND(level) AS level FROM Noise");
    await button(page, "Save").click();
    await sees(page, /Line 2, column 3.*ROUND/);
    assert.equal(await page.locator("mark").textContent(), "RUOND");
    await look(page, "mistake");
    await field(page, "Text").fill("SELECT note, level FROM Noise");
    await button(page, "Save").click();
    await sees(page, /curl '.*type=Noise' -H "Authorization: Bearer \$LISEP_TOKEN" -d '\{"note"/);
    await look(page, "first-event");

    const note = "<img src=x onerror=alert(1)> it's";
    await link(page, "from a form").click();
    await field(page, "note").fill(note);
    await field(page, "level").fill("9007199254740993");
    await button(page, "Send").click();
    await sees(page, "1 accepted.");
    await sees(page, `it'\\''s","level":9007199254740993}'`);
    await look(page, "send");
    await page.getByLabel("Write it as JSON").check();
    await field(page, "Events as JSON").fill("[1]");
    await button(page, "Send").click();
    await sees(page, "it is not a JSON object");

    await link(page, "Statements").click();
    await cell(page, "9007199254740993").waitFor();
    await cell(page, note).click();
    await sees(page.getByRole("dialog"), "Noise");
    assert.equal(await page.locator("main img, dialog img").count(), 0);
    await button(page, "Close").click();
    await button(page, "Delete").click();
    await sees(page, "No statement or sink depends on it");
    await button(page.getByRole("dialog"), "Delete").click();
    await sees(page, "There is no statement loud");
    assert.equal(await server.call("GET /v1/statements"), "[]");

    const other = await open("/");
    await field(other, "Token").fill("open-sesame");
    await button(other, "Sign in").click();
    await button(other, "Sign out").click();
    for (const tab of [other, page]) await sees(tab, "This server needs its token");
    await sees(page, "Signed out");
  },
);

inEachBrowser(
  "an edit is tried, keeps history, and is marked among the rows",
  { rules, flags },
  async ({ server, open }) => {
    await server.send([{ n: 1 }, { n: 2 }, { n: 3 }]);
    const page = await open("/#watch/total");
    await link(page, "Edit").click();
    await sees(page.locator(".code"), "SUM(n)");
    const text = "-- In cents.\nSELECT SUM(n) * 100 AS total FROM Sale LAST 100";
    await field(page, "Text").fill(text);
    await button(page, "Try").click();
    await sees(page, "It gave 3 rows on 3 stored events");
    assert.deepEqual(await column(page, 3), ["600", "300", "100"]);
    assert.doesNotMatch(await textOf(server, "total"), /cents/);
    await look(page, "try");
    await field(page, "Text").fill(`${text}\n`);
    assert.deepEqual(await column(page, 3), []);

    await button(page, "Save").click();
    await sees(page, "total was refilled from 3 events");
    assert.equal(await textOf(server, "total"), text);
    await server.send([{ n: 4 }]);
    await cell(page, "1000").waitFor();
    await page.reload();
    await sees(page, "Edited at");
    assert.match((await column(page, 1)).join(), /^4,Edited at .*,3,2,1$/);
    await look(page, "edited");

    await link(page, "Edit").click();
    await sees(page.locator(".code"), "cents");
    await field(page, "Text").fill("SELECT SUM(n) AS total FROM Sale LAST 9");
    await page.getByLabel("Keep history").uncheck();
    await button(page, "Save").click();
    await sees(page, "starts empty, and its old state is dropped");
  },
);

inEachBrowser("a draft survives, and overwrites nothing unasked", { rules }, async ({ server, open }) => {
  const [mine, theirs] = ["mine", "theirs"].map((name) => `SELECT n AS ${name} FROM Sale`);
  const [first, second] = [await open("/#edit/total"), await open("/#edit/total")];
  for (const [page, text] of [
    [second, theirs],
    [first, mine],
  ]) {
    await page.bringToFront();
    await sees(page.locator(".code"), "SUM(n)");
    await field(page, "Text").fill(text);
  }
  const third = await open("/#edit/total");
  await button(third, "Go on with it").waitFor();
  await field(third, "Text").fill("SELECT");
  await button(third, "Discard the draft").click();
  await third.close();
  await link(first, "Alarms").click();
  await first.reload();
  await link(first, "Statements").click();
  await link(first, "Edit the draft").click();
  await sees(first, "This is your unsaved draft");
  assert.equal(await field(first, "Text").inputValue(), mine);
  await first.close();
  await button(second, "Save").click();
  await sees(second, "Saved.");

  const page = await open("/#edit/total");
  await sees(page.locator(".code"), theirs);
  await button(page, "Go on with it").click();
  await sees(page, "Someone else has changed it");
  await button(page, "Save").click();
  await sees(page, theirs);
  assert.equal(await textOf(server, "total"), theirs);
  await look(page, "conflict");
  await server.call("DELETE /v1/statements/total");
  await button(page, "Replace it with mine").click();
  await sees(page, "total has been deleted");
  await server.kill();
  await button(page, "Create it again").click();
  await sees(page, "The server did not answer");
  await server.start({});
  await refreshed(page);
  await button(page, "Save").click();
  await button(page, "Create it again").click();
  await link(page, "Edit").waitFor();
  assert.equal(await textOf(server, "total"), mine);

  await link(page, "Add").click();
  await field(page, "Name").fill("TOTAL");
  await field(page, "Text").fill(theirs);
  await button(page, "Save").click();
  await sees(page, "there is already a statement TOTAL");
  await button(page, "Discard the draft").click();
  await link(page, "Add").click();
  assert.equal(await field(page, "Text").inputValue(), "");
});

inEachBrowser("a table is declared, filled, changed, queried and deleted", {}, async ({ server, open }) => {
  const page = await open("/#declarations");
  for (const text of [
    "create table Limits (sensor TEXT, high FLOAT) KEY sensor",
    "-- Sent.\nCREATE EVENT Reading (sensor TEXT)",
  ]) {
    await field(page, "Declaration").fill(text);
    await button(page, "Declare").click();
    await sees(page, `${text.match(/Limits|Reading/)} is declared`);
  }
  await server.call("PUT /v1/statements/joined", "SELECT high FROM Reading r JOIN Limits l ON r.sensor = l.sensor");
  await sees(page, "Used by joined");
  await look(page, "declarations");
  await link(page, "Rows: Limits").click();
  await sees(page, "It has no rows");

  const rows = Array.from({ length: 120 }, (_, number) => `s-${number};${number},5`);
  await button(page, "Upload").click();
  await field(page, "File").setInputFiles(server.write("limits.csv", ["Sensor;High", "bad;hot", ...rows].join("\r\n")));
  await button(page.getByRole("dialog"), "Upload").click();
  await sees(page, "120 accepted, 1 rejected");
  await look(page, "upload");
  await button(page, "Close").click();
  await button(page, "Next").click();
  await sees(page, "Rows 51 to 100");

  await button(page, "Add a row").click();
  await field(page, "sensor").fill("007");
  await field(page, "high").fill("8");
  await button(page, "Save").click();
  await field(page, "Filter rows").fill("007");
  await button(page, "Find").click();
  await cell(page, "007").click();
  await field(page, "high").fill("9");
  await server.call("PUT /v1/tables/Limits/rows", [{ sensor: "007", high: 3 }]);
  await button(page, "Save").click();
  await sees(page, "The table now has");
  await look(page, "row");
  await button(page, "Save").click();
  await cell(page, "9").waitFor();

  await field(page, "Query").fill("SELECT SUM(high) AS sum FROM Limits");
  await button(page, "Run").click();
  await cell(page, "7209").waitFor();
  await look(page, "table");
  await cell(page, "007").click();
  await button(page, "Delete the row").click();
  await sees(page, "No row matches");

  await link(page, "Types and tables").click();
  await button(page.locator('[data-key="tables/Limits"]'), "Delete").click();
  await sees(page, "These depend on it, and must go first: joined");
  await server.call("DELETE /v1/statements/joined");
  await button(page.getByRole("dialog"), "Delete").click();
  await page.locator('[data-key="tables/Limits"]').waitFor({ state: "detached" });
});

const days = "CREATE TABLE Days (day TIMESTAMP, `it's` TEXT, n INT) KEY day, `it's`";

inEachBrowser(
  "a new row overwrites none unasked, however its key is spelt",
  { rules: days },
  async ({ server, open }) => {
    await server.call("PUT /v1/tables/Days/rows", [{ day: "2026-03-01T00:00:00Z", "it's": "a'b\\", n: 1 }]);
    const page = await open("/#table/Days");
    await button(page, "Add a row").click();
    await field(page, "day").fill("2026-03-01");
    await field(page, "it's").fill("a'b\\");
    await button(page, "Save").click();
    await sees(page, /The table now has .*"n":1/);
  },
);

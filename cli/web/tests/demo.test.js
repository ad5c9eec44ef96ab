// The ship. What takes minutes of its time is tested in Rust, on the event clock.

import assert from "node:assert/strict";
import { button, figure, inEachBrowser, link, look, sees } from "./support.js";

const demo = { command: "demo" };
const titles = (page, list) => page.locator(`#${list} strong`).allTextContents();

async function press(page, scenario, outcome) {
  await button(page, scenario).click();
  await sees(page.locator("#outcome"), new RegExp(`^${scenario} in .*: ${outcome}`));
}

function anHourAhead() {
  const Plain = Date;
  window.Date = class extends Plain {
    static now = () => Plain.now() + 3_600_000;
    constructor(...parts) {
      super(...(parts.length > 0 ? parts : [Date.now()]));
    }
  };
}

inEachBrowser("scenarios in sequence warn once, and each says what came of it", demo, async ({ open }) => {
  const page = await open("/demo/", anHourAhead);
  await page.getByRole("link", { name: /Lithium/ }).click();
  await press(page, "Overheating", "warned of Out of threshold, Low.*Medium.*High");
  await press(page, "Fire", "warned of Possible fire, High \\(Light at 6[4-8]");
  await page
    .getByRole("link", { name: /Lithium/ })
    .locator(".pill.bad")
    .waitFor();
  await press(page, "Fire", "no new warning, since the alarm had been active");
  await press(page, "Spreading fire", "warned of Spreading fire in LSPU 100001, High \\(Also in LSPU 100002");
  await press(page, "Spreading fire", "no new warning");
  // The overheating fades in seconds. A fire that comes later rightly passes its upper thresholds again.
  assert.match(
    (await titles(page, "warning-list")).join(),
    /^Spreading fire,Possible fire,Out of threshold,Possible fire(,Out of threshold){3,5}$/,
  );
  await look(page, "demo");
  await page.getByRole("button", { name: /Possible fire.*LSPU 100002/ }).click();
  for (const type of ["Fire", "Flame", "SensorReading", "LightDetection"])
    await page.getByRole("dialog").getByText(type, { exact: true }).first().waitFor();
  await look(page, "causes");
  await button(page, "Close").click();

  await page.getByRole("link", { name: /Fireworks/ }).click();
  await press(page, "Breaking", "warned of Breaking");
  await page.getByRole("button", { name: /Breaking.*LSPU 200003/ }).click();
  await sees(page.getByRole("dialog"), /pressure=10[01]\d/);
  await sees(page.getByRole("dialog"), /pressure=9[78]\d/);
  await button(page, "Close").click();
  await press(page, "Unauthorized opening", "warned of Unauthorized opening");
  await press(page, "Unauthorized opening", "no new warning");
  await page.getByRole("link", { name: /Paint/ }).click();
  await press(page, "Permitted opening", "no warning, since a permit");
  await press(page, "Unauthorized opening", "no warning, since a permit");
});

inEachBrowser("thresholds reach the open page, and a dead ship is not well", demo, async ({ server, open }) => {
  const page = await open("/");
  await link(page, "Back to the demo").click();
  await sees(page, "All is well");
  await figure(page, "low limit", "26 °C");
  await figure(page, "now", /^1\d(\.\d)? °C$/);
  const limits = { containerId: "LSPU 100001", parameter: "Temperature", low: 5, medium: 90, high: 99 };
  await server.call("PUT /v1/tables/Thresholds/rows", [limits]);
  await figure(page, "low limit", "5 °C");
  await sees(page.locator("#active"), "Temperature out of threshold");
  await press(page, "Fire", "no warning, since the readings did not reach");

  server.process.kill("SIGSTOP");
  await sees(page, "Not answering");
  await server.kill();
  await sees(page, "Not connected");
  await sees(page, "The state of the ship is unknown");
  await figure(page, "now", "unknown");
  assert.equal(await page.locator("#containers .good").count(), 0);
  await press(page, "Fire", "The server did not answer");
  await look(page, "demo-lost");

  await server.start();
  await sees(page, "All is well");
  assert.deepEqual(await titles(page, "warning-list"), []);
});

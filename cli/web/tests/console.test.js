// The console and the demo in a real browser. LISEP names the binary, CHROMIUM the browser, and SCREENSHOTS a folder
// to put a picture of each view in.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { chromium } from "playwright-core";

const binary = process.env.LISEP ?? new URL("../../../target/debug/lisep", import.meta.url).pathname;
const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();

async function start(context, command, env = {}) {
  const server = spawn(binary, [command, "--listen", "127.0.0.1:0"], { env: { ...process.env, ...env } });
  context.after(() => server.kill());
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-background-networking", "--disable-component-update"],
  });
  context.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 820 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && errors.push(message.text()));
  for await (const line of createInterface({ input: server.stderr })) {
    const origin = line.match(/http:\/\/[\d.:]+/)?.[0];
    if (origin) return { page, origin, errors };
  }
  assert.fail("the server did not start");
}

/** Every view must also fit a phone. */
async function look(page, name) {
  for (const [width, height, colorScheme, suffix] of [
    [390, 800, "dark", "-phone"],
    [1360, 820, "light", ""],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= window.innerWidth);
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}${suffix}.png`, fullPage: true });
  }
}

const button = (page, name) => page.getByRole("button", { name, exact: true });

test("a fire gives a warning, which opens into its causes", async (context) => {
  const { page, origin, errors } = await start(context, "demo");
  await page.goto(`${origin}/demo`);
  await page.getByRole("link", { name: /Lithium/ }).click();
  await button(page, "Fire").click();
  const warning = page.getByRole("button", { name: /Possible fire.*LSPU 100002/ });
  await warning.waitFor();
  await page.locator("#chart canvas").waitFor();
  await look(page, "demo");
  await warning.click();
  const dialog = page.getByRole("dialog");
  for (const type of ["Fire", "Excess", "SensorReading", "LightDetection"])
    await dialog.getByText(type, { exact: true }).waitFor();
  await look(page, "causes");

  await page.goto(`${origin}/#watch/readings`);
  await page.locator("#rows tbody tr").first().waitFor();
  assert.deepEqual(await page.locator(".lit strong").allTextContents(), ["from", "join", "select", "listeners"]);
  await look(page, "monitor");
  await page.getByRole("link", { name: /Types, tables/ }).click();
  await page.getByText("CREATE TABLE Containers").waitFor();
  await look(page, "declarations");
  assert.deepEqual(errors, []);
});

test("a statement is added, mended, watched, edited and deleted, behind a token", async (context) => {
  const { page, origin, errors } = await start(context, "serve", { LISEP_TOKEN: "open-sesame" });
  await page.goto(origin);
  await page.getByLabel("Token").fill("open-sesame");
  await look(page, "token");
  await button(page, "Sign in").click();
  await page.getByText("No statements yet").waitFor();
  await look(page, "welcome");

  await page.getByRole("link", { name: "Add" }).click();
  await page.getByLabel("Name").fill("loud");
  await page.getByLabel("Text", { exact: true }).fill("SELECT 'é' AS e, note,\n  RUOND(level) AS level FROM Noise");
  await button(page, "Save").click();
  assert.equal(await page.locator("mark").textContent(), "RUOND");
  assert.match(await page.locator("#editor-problem").textContent(), /Line 2, column 3.*ROUND/);
  await look(page, "mistake");
  await page.getByLabel("Text", { exact: true }).fill("SELECT note, level FROM Noise");
  await button(page, "Save").click();
  await page.getByText("No rows yet").waitFor();

  const note = "<img src=x onerror=alert(1)>";
  const body = `{"note": "${note}", "level": 1} {"note": "<b>", "level": 9007199254740993}`;
  await fetch(`${origin}/v1/events`, { method: "POST", body, headers: { Authorization: "Bearer open-sesame" } });
  await page.getByRole("cell", { name: "9007199254740993" }).waitFor();
  await page.getByRole("cell", { name: note }).click();
  await page.getByRole("dialog").getByText("Noise").waitFor();
  assert.equal(await page.locator("main img, dialog img, main b").count(), 0);
  await button(page, "Close").click();

  await page.getByRole("link", { name: "Edit" }).click();
  await page.getByLabel("Text", { exact: true }).fill("SELECT level FROM Noise FILTER level > 5");
  await button(page, "Save").click();
  await page.locator("#monitor-text").getByText("level > 5").waitFor();
  await button(page, "Delete").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await page.getByText("No statements yet").waitFor();
  assert.deepEqual(errors, []);
});

// Servers and browsers for the tests. LISEP names the binary, BROWSERS those to use, and SCREENSHOTS a folder to put
// pictures of each screen in. LAG holds each request and answer for up to that many milliseconds, to bring out races.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium, firefox } from "playwright-core";

const binary = process.env.LISEP ?? new URL("../../../target/debug/lisep", import.meta.url).pathname;
const DESKTOP = { width: 1360, height: 820 };
const PHONE = { width: 390, height: 800 };
const pathOf = (program) => execSync(`command -v ${program}`).toString().trim();

const LAUNCHERS = {
  chromium: () =>
    chromium.launch({
      executablePath: pathOf("chromium"),
      args: ["--disable-background-networking", "--disable-component-update"],
    }),
  firefox: () => firefox.launch({ channel: "moz-firefox", executablePath: pathOf("firefox-esr") }),
};
const browsers = {};
after(() => Promise.all(Object.values(browsers).map((browser) => browser.close())));

/** A server's files and port, which outlive its restarts. */
class Server {
  folder = mkdtempSync(join(tmpdir(), "lisep-console-"));
  address = "127.0.0.1:0";

  async start({ command = "serve", rules = "", settings = "", flags = [], token } = this.last) {
    this.last = { command, rules, settings, flags, token };
    const files = [this.write("lisep.toml", settings), rules && this.write("rules.epl", rules)];
    const given = command === "serve" ? ["--config", ...files.filter(Boolean)] : [];
    const env = { ...process.env, ...(token && { LISEP_TOKEN: token }) };
    this.process = spawn(binary, [command, "--listen", this.address, ...given, ...flags], { cwd: this.folder, env });
    let said = "";
    this.address = await new Promise((resolve, reject) => {
      this.process.on("exit", () => reject(new Error(said)));
      this.process.stderr.on("data", (text) => {
        const found = (said += text).match(/listening on http:\/\/([\d.:]+)\//);
        if (found) resolve(found[1]);
      });
    });
    this.origin = `http://${this.address}`;
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
    return join(this.folder, name);
  }

  async kill() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  /** `request` is a method and a path. A list in the body becomes JSON Lines. */
  async call(request, body) {
    const [method, path] = request.split(" ");
    const text = Array.isArray(body) ? body.map((own) => JSON.stringify(own)).join("\n") : body;
    const headers = { Authorization: `Bearer ${this.last.token}`, Connection: "close" };
    return (await fetch(this.origin + path, { method, body: text, headers })).text();
  }

  send(events) {
    return this.call("POST /v1/events", events);
  }
}

/** An init script. */
function lag(most) {
  const plain = window.fetch;
  const held = (value) => new Promise((resolve) => setTimeout(resolve, Math.random() * most, value));
  window.fetch = (...parts) => held().then(() => plain(...parts).then(held));
}

/** A test that gets a started server, and `open` for a tab. A script's error fails it. */
export function inEachBrowser(title, options, run) {
  for (const name of process.env.BROWSERS?.split(",") ?? Object.keys(LAUNCHERS)) {
    test(`${name}: ${title}`, async (context) => {
      const [server, errors] = [new Server(), []];
      context.after(() => server.kill().then(() => rmSync(server.folder, { recursive: true })));
      await server.start(typeof options === "function" ? await options(context) : options);
      browsers[name] ??= await LAUNCHERS[name]();
      const profile = await browsers[name].newContext({ viewport: DESKTOP });
      context.after(() => profile.close());
      const open = async (path, before) => {
        const page = Object.assign(await profile.newPage(), { browserName: name });
        page.on("pageerror", (error) => errors.push(error.stack ?? error.message));

        page.on("console", (own) => /Content.Security.Policy/.test(own.text()) && errors.push(own.text()));
        if (process.env.LAG) await page.addInitScript(lag, Number(process.env.LAG));
        if (before) await page.addInitScript(before);
        await page.goto(server.origin + path);
        return page;
      };
      await run({ server, open });
      // Taking a screenshot adds a style, which the policy blocks.
      const isOurs = (error) => !(process.env.SCREENSHOTS && error.includes("style-src-elem"));
      assert.deepEqual(errors.filter(isOurs), []);
    });
  }
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const link = (page, name) => page.getByRole("link", { name, exact: true });
export const cell = (page, name) => page.locator(".scroll").getByRole("cell", { name, exact: true });
/** Unlike a click, typing does not wait for a dialog to close, and is lost behind one. */
const IN_REACH = "dialog[open] *, body:not(:has(dialog)) *";
export const field = (page, label) => page.getByLabel(label, { exact: true }).and(page.locator(IN_REACH));
export const sees = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
export const figure = (page, name, value) =>
  page.locator(`[data-key="${name}"] dd`).getByText(value, { exact: true }).first().waitFor();

/** The texts of a table's column, from the top. */
export const column = (page, place) => page.locator(`.scroll tbody td:nth-child(${place})`).allTextContents();

/** Until the page has been redrawn from two more readings. */
export async function refreshed(page) {
  for (let turn = 0; turn < 3; turn += 1) await page.waitForResponse(/\/v1\/statements$/);
}

/** Browsers under test show all their tabs, so the page is only told so. */
export function setHidden(page, value) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
}

/**
 * An init script. It keeps the latest chart in `window.plot`, and counts requests and open streams. With
 * `window.holds`, the next reading waits for `window.release`.
 */
export function spy() {
  const plain = window.fetch;
  Object.assign(window, { asked: 0, streams: 0 });
  window.fetch = async (path, options) => {
    window.asked += 1;
    if (window.holds && path === "/v1/stats") await new Promise((resolve) => (window.release = resolve));
    if (options.headers.Accept !== "text/event-stream") return plain(path, options);
    window.streams += 1;
    try {
      return new Response(await (await plain(path, options)).text());
    } finally {
      window.streams -= 1;
    }
  };
  addEventListener("DOMContentLoaded", () => {
    window.uPlot = new Proxy(window.uPlot, { construct: (own, parts) => (window.plot = new own(...parts)) });
  });
}

/** Every screen must fit a phone, with controls that a thumb can hit. */
export async function look(page, name) {
  for (const [size, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
    await page.setViewportSize(viewport);
    await page.waitForFunction(({ width }) => document.documentElement.scrollWidth <= width, viewport);
    const small = await page.evaluate(() =>
      [...document.querySelectorAll("button, .button, select, input:not([type=checkbox]), .check, nav a")]
        .filter((own) => own.checkVisibility() && Math.min(own.offsetWidth, own.offsetHeight) < 44)
        .map((own) => own.ariaLabel ?? own.textContent),
    );
    assert.deepEqual(small, []);
    if (!process.env.SCREENSHOTS) continue;
    for (const colorScheme of page.browserName === "chromium" ? ["dark", "light"] : ["light"]) {
      if (page.browserName === "chromium") await page.emulateMedia({ colorScheme });
      const path = `${process.env.SCREENSHOTS}/${page.browserName}-${name}-${size}-${colorScheme}.png`;
      await page.screenshot({ path, fullPage: true });
    }
  }
}

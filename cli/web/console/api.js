// Talking to the server.

import { make, openDialog } from "./dom.js";

/**
 * @typedef {{ type: string, time: string | null, event: Record<string, unknown>, causes?: Cause[], omitted?: number }} Cause
 * @typedef {{ _seq: number, _type: string, _time?: string, _why?: Cause[] } & Record<string, unknown>} Row
 * @typedef {{ name: string, text: string, route: string[], warnings?: { warning: string, help: string | null }[] }} Statement
 * @typedef {{ error: string, help?: string | null, line?: number, column?: number, start?: number, end?: number }} Problem
 * @typedef {{ stage: string, threads: number, depth: number, messages: number, service_seconds: number }} StageStats
 * @typedef {{ name: string, events: number, rows: number, held: number, keys: number, bytes: number, forgotten: number, pending: number, dropped: number }} StatementStats
 * @typedef {{ clock: string, events: number, rejected: number, late: number, durable: boolean, failure: string | null,
 *   stages: StageStats[], statements: StatementStats[], notices: { time: string, message: string }[] }} Stats
 */

export class Refusal extends Error {
  /** @param {number} status @param {Problem} problem */
  constructor(status, problem) {
    super(problem.error);
    this.status = status;
    this.problem = problem;
  }
}

/** @type {Promise<void> | undefined} */
let asking;

function askForToken() {
  asking ??= new Promise((resolve) => {
    const input = make("input", { type: "password", required: true, ariaLabel: "Token", pattern: "[!-~]+" });
    const form = make("form", { className: "heading" }, input, make("button", { className: "primary" }, "Sign in"));
    const why = sessionStorage.getItem("token") ? "That token was not accepted." : "This server needs its token.";
    const dialog = openDialog("Sign in", make("p", {}, why), form);
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", input.value);
      dialog.close();
    };
    dialog.addEventListener("close", () => {
      asking = undefined;
      resolve();
    });
  });
  return asking;
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
export async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token ? { Authorization: `Bearer ${token}` } : {}) };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) return askForToken().then(() => call(path, options));
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({ error: response.statusText })));
}

/** @param {string} name */
export function statementPath(name) {
  return `/v1/statements/${encodeURIComponent(name)}`;
}

/** Whole numbers that a float cannot hold, such as long ids, keep their digits. @param {string} text */
function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
  return JSON.parse(text, keepDigits);
}

/** @param {string} path @returns {Promise<Row[]>} */
export async function lines(path) {
  return (await (await call(path)).text()).split("\n").filter(Boolean).map(parse);
}

/**
 * Gives the latest rows and all later ones, until `signal` aborts. Having fallen behind or lost the connection, it
 * starts again at the latest, and calls `onStart`. EventSource would not do: it cannot send the token.
 * @param {string} path
 * @param {{ last: number, signal: AbortSignal, onStart: () => void, onRow: (row: Row) => void }} reader
 */
export async function follow(path, { last, signal, onStart, onRow }) {
  while (!signal.aborted) {
    try {
      const response = await call(`${path}?last=${last}&limit=${last + 5000}`, {
        signal,
        headers: { Accept: "text/event-stream" },
      });
      const text = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      onStart();
      for (let rest = "", piece = await text?.read(); piece && !piece.done; piece = await text?.read()) {
        const whole = (rest + piece.value).split("\n");
        rest = whole.pop() ?? "";
        whole.filter((line) => line.startsWith("data:")).forEach((line) => onRow(parse(line.slice(5))));
      }
    } catch {
      // The page's own status shows whether the server can be reached.
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

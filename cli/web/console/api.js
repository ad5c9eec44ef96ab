// Talking to the server.

import { askForToken, token } from "./session.js";

export class Refusal extends Error {
  /** @param {number} status @param {Problem} problem */
  constructor(status, problem) {
    super([problem.error, problem.help].filter(Boolean).join("; "));
    this.status = status;
    this.problem = problem;
  }
}

/**
 * @param {string} path
 * @param {RequestInit & { patience?: number }} options `patience` is in seconds, and by default has no end
 * @returns {Promise<Response>}
 */
export async function call(path, options = {}) {
  const used = token();
  const headers = { ...options.headers, ...(used ? { Authorization: `Bearer ${used}` } : {}) };
  const signal = options.patience ? AbortSignal.timeout(options.patience * 1000) : options.signal;
  const response = await fetch(path, { ...options, headers, signal }).catch(() => {
    throw new Error(`The server did not answer${options.method ? ", so this may or may not have been done" : ""}.`);
  });
  if (response.status === 401) {
    if (used === token()) await askForToken();
    return call(path, options);
  }
  if (response.ok) return response;
  const unexplained = { error: `The answer was ${response.status} ${response.statusText}.` };
  throw new Refusal(response.status, await response.json().catch(() => unexplained));
}

/**
 * The names among `parts` are escaped, and parameters that are `undefined` are left out.
 * @param {string[]} parts @param {Record<string, unknown>} parameters
 */
export function route(parts, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  const query = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return `/v1/${parts.map(encodeURIComponent).join("/")}${query && "?"}${query}`;
}

/** Whole numbers that a float cannot hold, such as long ids, keep their digits. @param {string} text */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const keepDigits = (_, value, { source } = {}) =>
    source && /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? (JSON.rawJSON?.(source) ?? source) : value;
  return /\d{16}/.test(text) ? JSON.parse(text, keepDigits) : JSON.parse(text);
}

/** @type {typeof call} */
export const ask = (path, options) => call(path, options ?? { patience: 60 });

/** @param {string} path @param {Parameters<typeof call>[1]} [options] */
export async function json(path, options) {
  return parse(await (await ask(path, options)).text());
}

/** @param {Response} response */
export function warningsOf({ headers }) {
  return [...(headers.get("warning") ?? "").matchAll(/299 lisep "([^"]*)"/g)].map((own) => own[1]);
}

/** @param {string} path @param {RequestInit} [options] */
export async function lines(path, options) {
  const response = await ask(path, options);
  const text = await response.text();

  /** @type {Row[]} */
  const rows = text.split("\n").filter(Boolean).map(parse);
  return { rows, warnings: warningsOf(response), headers: response.headers, size: text.length };
}

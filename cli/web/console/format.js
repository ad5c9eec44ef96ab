// Values as people read them.

import { make } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
let today = "";

/** @param {number} number */
export function count(number) {
  return number < 100_000 ? Math.round(number).toLocaleString("en") : compact.format(number);
}

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** To six digits, or to two decimals if that is more. @param {number} number */
export function rounded(number) {
  return Number(Math.abs(number) < 10_000 ? number.toPrecision(6) : number.toFixed(2));
}

/** @param {unknown} value */
export function exact(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** @param {unknown} value */
export function show(value) {
  if (typeof value === "string") return value;
  return JSON.stringify(value, (_, own) => (typeof own === "number" ? rounded(own) : own)) ?? "";
}

/** As the language takes any name. @param {string} name */
export const quotedName = (name) => `\`${name.replaceAll("`", "``")}\``;

/** Names in the language ignore letter case. @param {string | null | undefined} one @param {string} other */
export const sameName = (one, other) => one?.toLowerCase() === other.toLowerCase();

/** @param {string} now by the server's clock, since the viewer's may be wrong */
export function setToday(now) {
  today = new Date(now).toDateString();
}

/** In the viewer's zone, with the date unless it is today's. @param {unknown} text */
export function moment(text) {
  if (typeof text !== "string") return make("time");
  const time = new Date(text);
  if (Number.isNaN(time.getTime())) return make("time", {}, text);
  const day = time.toDateString() === today ? "" : `${time.toLocaleDateString("sv")} `;
  return make("time", { dateTime: text, title: text }, day + time.toLocaleTimeString("en-GB"));
}

/** @param {number} seconds */
export function lasting(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} d`;
}

// Names, times and amounts as people read them.

import { h } from "./dom.js";

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

export const hasEnded = (run) => ["succeeded", "failed", "cancelled"].includes(run.status);

/** "transfer_money" becomes "Transfer money". */
export function title(name) {
  const words = name.replaceAll("_", " ").trim() || name;
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function dollars(amount) {
  if (amount == null) return "Price unknown";
  return Number(amount).toLocaleString("en", {
    style: "currency",
    currency: "USD",
    maximumFractionDigits: 4,
  });
}

export function time(iso) {
  const text = new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: iso, title: iso }, text);
}

export function relative(iso) {
  const seconds = (new Date(iso) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 1 ? "within a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit);
}

/** Spells out characters that are invisible or that reorder text, with which one value can pose as another. */
export function revealed(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

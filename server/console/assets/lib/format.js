// Spells values for people to read.

/** Control characters other than tab and line feed, and those that reorder or hide text. */
const unseen = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]/g;

/**
 * Writes the characters that would act on a reader's screen, rather than show on it, as escapes.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(unseen, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} perSecond */
export const rate = (perSecond) => `${compact(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond))}/s`;

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(n, 1)) / 3));
  return `${Number((n / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.round(seconds / 3600)} h`;
  return `${count(seconds / 86400)} days`;
}

/**
 * Never rounds a part to none or all of the total.
 * @param {number} part
 * @param {number} total
 */
export function percent(part, total) {
  const share = total > 0 ? (100 * part) / total : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99.9 && share < 100) return ">99.9%";
  return `${Number(share.toFixed(1))}%`;
}

/**
 * The date and time in UTC, to the second.
 * @param {string | number} time
 */
export const instant = (time) => new Date(time).toISOString().replace("T", " ").slice(0, -5);

/** @param {string | number} time */
export const clock = (time) => instant(time).slice(-8);

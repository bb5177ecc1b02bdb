// Numbers and times, as the page writes them.

export const NONE = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @param {number | null} value */
export function number(value) {
  if (value === null) return NONE;
  return (value < 10 ? SMALL : WHOLE).format(value);
}

/** @param {number | null} share From 0 to 1. */
export function percent(share) {
  return share === null ? NONE : `${number(share * 100)}%`;
}

/** @param {number | null} ms */
export function latency(ms) {
  if (ms === null) return NONE;
  return ms < 1000 ? `${number(ms)} ms` : `${number(ms / 1000)} s`;
}

/** @param {string | number} time */
export function clock(time) {
  return CLOCK.format(new Date(time));
}

/**
 * The time from one moment to another, in its largest unit.
 * @param {string} from
 * @param {string} to
 */
export function span(from, to) {
  const seconds = Math.abs(Date.parse(to) - Date.parse(from)) / 1000;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} hours`;
  return `${number(Math.floor(seconds / 86400))} days`;
}

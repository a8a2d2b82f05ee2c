// What the list and a pipeline's own page both say about it.
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";

/**
 * @param {{state: string}} what
 * @param {boolean} [isStale] whether the server has stopped answering, so that the state is only the last one heard
 */
export const badge = ({ state }, isStale) => (isStale ? h("span.badge", {}, "unknown") : h("span.badge", { class: state }, state));

/** @param {Api.Pipeline} pipeline */
export const rowsRead = ({ sources }) => sources.reduce((sum, source) => sum + source.read, 0);

/** @param {Api.Pipeline} pipeline */
export const lag = ({ sources }) => sources.reduce((sum, source) => sum + source.lag, 0);

/** @param {Api.Pipeline} pipeline */
export const latency = ({ latency }) => (latency.current_seconds ? duration(latency.current_seconds) : "–");

/**
 * The rows per second between each reading of the counters and the next. A reset counts as none.
 * @param {{time: number, read: number, written: number}[]} readings with times in milliseconds
 */
export function rates(readings) {
  return readings.slice(1).map((now, i) => {
    const before = readings[i];
    const seconds = Math.max(now.time - before.time, 1) / 1000;
    return {
      read: Math.max(now.read - before.read, 0) / seconds,
      written: Math.max(now.written - before.written, 0) / seconds,
    };
  });
}

/**
 * The rate over the last few readings, which evens out the batches.
 * @param {{time: number, read: number, written: number}[]} readings
 */
export function recentRate(readings) {
  const recent = readings.slice(-4);
  return recent.length < 2 ? undefined : rates([recent[0], recent[recent.length - 1]])[0];
}

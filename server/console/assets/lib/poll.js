// Keeps a page's data fresh.
import { asProblem } from "./http.js";

/** @import { Problem } from "./http.js" */

/**
 * Calls load now and then every interval, never twice at once, and not while the tab is hidden.
 * After each call, settled is given its problem, if it had one. It also hears at once of a server that hangs.
 * @param {AbortSignal} signal
 * @param {number} interval in milliseconds
 * @param {() => Promise<void>} load
 * @param {(problem?: Problem) => void} settled
 * @returns {() => Promise<void>} loads again without waiting for the interval
 */
export function poll(signal, interval, load, settled) {
  /** @type {number | undefined} */
  let timer;
  let queue = Promise.resolve();
  const refresh = () => (queue = queue.then(async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    settled(await load().then(() => undefined, asProblem));
    timer = setTimeout(() => document.hidden || refresh(), interval);
  }));
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  addEventListener("serverlost", (event) => settled(/** @type {CustomEvent<Problem>} */ (event).detail), { signal });
  refresh();
  return refresh;
}

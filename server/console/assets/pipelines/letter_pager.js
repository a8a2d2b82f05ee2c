// Fetches a pipeline's dead letters: their groups, and one page of one group or of all.
import * as api from "../lib/api.js";
import { asProblem } from "../lib/http.js";

/** @typedef {ReturnType<typeof letterPager>} LetterPager */

const pageSize = 10;

/**
 * @param {string} name the pipeline's
 * @param {() => void} draw
 */
export function letterPager(name, draw) {
  const shown = {
    /** @type {Api.LetterGroups} */
    groups: { groups: [], ungrouped: 0 },
    /** @type {Api.DeadLetterList | undefined} */
    page: undefined,
    /** The group that is picked, or "" for all. */
    reason: "",
    /** @type {string[]} The cursor of each page after the first, up to the one that is shown. */
    trail: [],
    /** @type {import("../lib/http.js").Problem | undefined} */
    problem: undefined,
  };
  let loaded = { kept: 0, total: 0 };
  let isLoading = false;
  let restsUntil = 0;
  /** The page that was last asked for, which may not have come yet. */
  let asked = { reason: shown.reason, trail: shown.trail };

  /**
   * Of several turns that overlap, the last one counts.
   * @param {string} reason
   * @param {string[]} trail
   */
  async function turn(reason, trail) {
    const own = { reason, trail };
    asked = own;
    const next = await api.deadLetters(name, pageSize, reason, trail.at(-1) ?? "")
      .then((page) => ({ ...own, page, problem: undefined }), (error) => ({ problem: asProblem(error) }));
    if (own === asked) Object.assign(shown, next);
    draw();
  }

  /**
   * Loads them again if their counts have changed.
   * @param {Api.Pipeline} pipeline
   */
  async function follow({ loading, dead_letters: kept, dead_letters_total: total }) {
    const hasShrunk = total - kept !== loaded.total - loaded.kept || total < loaded.total;
    // A cluster's letters can come a moment after their count.
    const isWhole = shown.groups.groups.reduce((sum, group) => sum + group.count, shown.groups.ungrouped) >= kept;
    if (loading || isLoading || !hasShrunk && (performance.now() < restsUntil || total === loaded.total && isWhole && !shown.problem)) return;
    const began = performance.now();
    isLoading = true;
    try {
      shown.groups = await api.deadLetterGroups(name);
      loaded = { kept, total };
      const isThere = shown.groups.groups.some((group) => group.reason === asked.reason);
      // An older page stays as it is while new letters come.
      if (hasShrunk || asked.trail.length === 0) await turn(isThere ? asked.reason : "", []);
    } catch (error) {
      shown.problem = asProblem(error);
    }
    // Grouping reads the letters, so a flood of them gets only a fifth of the server's time.
    restsUntil = performance.now() + 4 * (performance.now() - began);
    isLoading = false;
    draw();
  }

  return {
    shown,
    follow,
    /** @param {string} reason */
    pick: (reason) => turn(reason, []),
    older: () => shown.page?.next && turn(shown.reason, [...shown.trail, shown.page.next]),
    newer: () => shown.trail.length > 0 && turn(shown.reason, shown.trail.slice(0, -1)),
  };
}

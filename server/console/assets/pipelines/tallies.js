// Where every row went: a bar for each source, side of a join and result, whose parts add up to its total.
import { h } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";
import { card } from "../lib/widgets.js";

/** @typedef {[name: string, rows: number, tone: "good" | "plain" | "other" | "pending" | "warn" | "bad"]} Part */

/** @param {Api.Pipeline} pipeline */
export function tallies({ sources, stages, target }) {
  const read = sources.flatMap(({ name, tallies, late }) => (tallies ?? []).map((tally, _, all) =>
    account(all.length > 1 && tally.to ? `${name} as ${tally.to}` : name, tally.retracted ? "read or retracted" : "read", parts(tally),
      late > 0 && `${count(late)} were late`)));
  const joined = stages.flatMap(({ id, sides, out }) => [
    ...(sides ?? []).filter((side) => !side.table).map((side) =>
      account(`${id}, ${side.name}`, "in",
        [["matched", side.matched, "good"], ["unmatched", side.unmatched, "warn"], ["waiting", side.waiting, "pending"]],
        side.set_aside > 0 && `${count(side.set_aside)} were late and set aside`)),
    out && account(id, "out", parts(out), false),
  ]);
  // The target counts a row once its batch is committed, and the last step as soon as it has made it.
  const last = [...sources.flatMap(({ tallies }) => tallies ?? []), ...stages.map(({ out }) => out)].find((tally) => tally && !tally.to);
  const batched = Math.max((last?.passed ?? 0) - target.written - target.outbox_rows - target.set_aside, 0);
  const delivered = account(target.name, "in",
    [["written", target.written, "good"], ["in the outbox", target.outbox_rows, "pending"], ["set aside", target.set_aside, "warn"], ["in the next batch", batched, "plain"]],
    target.retries > 0 && `${count(target.retries)} failed ${target.retries === 1 ? "attempt" : "attempts"} to write`);
  return card("Where every row went", null, h("ul.accounts", {}, read, joined, delivered));
}

/** @type {(tally: Api.Tally) => Part[]} */
const parts = (tally) => [
  ["passed", tally.passed, "good"],
  ["filtered", tally.filtered, "plain"],
  ["duplicate", tally.duplicate, "other"],
  ["rejected", tally.rejected, "bad"],
  ["skipped", tally.skipped, "plain"],
];

/**
 * @param {string} name
 * @param {string} verb what the total is called
 * @param {Part[]} all
 * @param {string | false} note
 */
function account(name, verb, all, note) {
  const shown = all.filter(([, rows], i) => rows > 0 || i === 0);
  const total = shown.reduce((sum, [, rows]) => sum + rows, 0);
  // Even one rejected row in a million gets a sliver of the bar.
  const widths = shown.map(([, rows]) => (rows > 0 ? Math.max(rows / total, 0.005) : 0));
  const scale = 100 / (widths.reduce((sum, width) => sum + width) || 1);
  let x = 0;
  const bars = shown.map(([, , tone], i) => {
    const bar = h("rect", { class: `tone-${tone}`, x: `${x}%`, width: `${widths[i] * scale}%`, height: "100%" });
    x += widths[i] * scale;
    return bar;
  });
  return h("li", {},
    h("div.total", {}, h("strong", {}, name), h("span", {}, h("b", {}, count(total)), ` ${verb}`)),
    h("svg.bar", { "aria-hidden": "true" }, bars),
    h("div.legend", {},
      shown.map(([part, rows, tone]) =>
        h("span.key", { key: part, class: `tone-${tone}`, title: percent(rows, total) }, h("b", {}, count(rows)), ` ${part}`)),
      note && h("span", { key: "note" }, note)));
}

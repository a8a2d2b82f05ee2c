// Where every row went: a bar for each source, side of a join and result, whose parts add up to its total.
import { h } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";
import { card } from "../lib/widgets.js";

/** @typedef {[name: string, rows: number, tone: "good" | "plain" | "other" | "pending" | "warn" | "bad"]} Part */

/** @param {Api.Pipeline} pipeline */
export function tallies({ sources, stages, targets, mended, discarded }) {
  const read = sources.flatMap(({ name, tallies, late }) => ways(name, "read", tallies ?? [], late > 0 && `${count(late)} came late`));
  const joined = stages.flatMap(({ id, sides, anti, groups, tallies, state_rows: held }) => [
    ...(sides ?? []).filter((side) => !side.table && !side.subquery).map((side) =>
      account(`${id}, ${side.name}`, "in",
        [["matched", side.matched, anti ? "plain" : "good"], ["unmatched", side.unmatched, anti ? "good" : "warn"], ["waiting", side.waiting, "pending"]],
        side.set_aside > 0 && `${count(side.set_aside)} set aside as late`)),
    ...(groups ? [account(id, "in", [[groups.verb, groups.folded, "good"], ["late", groups.late, "warn"]],
      groups.waiting ? `${count(groups.waiting)} waiting in open windows` : `${count(held)} held in its state`)] : []),
    ...ways(id, sides || groups ? "out" : "in", tallies ?? [], false),
  ]);
  const everyWay = [...sources, ...stages].flatMap(({ tallies }) => tallies ?? []);
  const delivered = (targets ?? []).map((target, _, all) => {
    // A target counts a row once its batch is committed, and the ways into it as soon as they have made it.
    const made = everyWay.reduce((sum, { into, passed }) => sum + (into === target.name ? passed : 0), 0);
    const hasNamesake = all.some((other) => other !== target && other.name === target.name);
    const batched = hasNamesake ? 0 : Math.max(made - target.written - target.outbox_rows - target.set_aside, 0);
    return account(target.name, "in",
      [["written", target.written, "good"], ["in the outbox", target.outbox_rows, "pending"], ["set aside", target.set_aside, "warn"], ["in the next batch", batched, "plain"]],
      target.retries > 0 && `${count(target.retries)} failed ${target.retries === 1 ? "attempt" : "attempts"} to write`);
  });
  const mends = (mended ?? []).map(({ source, meaning, count: times }) => h("li", {},
    h("div.total", {}, h("strong", {}, source || "query"), h("span", {}, h("b", {}, count(times)), " mended")),
    h("div.legend", {}, h("span", {}, meaning))));
  return card("Where every row went", null, h("ul.accounts", {}, read, joined, delivered, mends,
    !!discarded && h("li.muted", {}, `${count(discarded)} discarded while waiting in a step that a change removed.`)));
}

/**
 * Gives a bar for each way that the rows of a source or stage take.
 * @param {string} name
 * @param {string} verb
 * @param {Api.Tally[]} tallies
 * @param {string | false} note
 */
const ways = (name, verb, tallies, note) => tallies.map((tally) => account(
  tallies.length > 1 ? `${name} into ${tally.into}${tally.to ? ` as ${tally.to}` : ""}` : name,
  [verb, tally.unnested && "unnested", tally.retracted && "retracted", tally.filled && "from the state", tally.carried && "from before a change"].filter(Boolean).join(" or "),
  parts(tally), note));

/** @type {(tally: Api.Tally) => Part[]} */
const parts = (tally) => [
  ["passed", tally.passed, "good"],
  ["filtered", tally.filtered, "plain"],
  ["duplicate", tally.duplicate, "other"],
  ["rejected", tally.rejected, "bad"],
  ["skipped", tally.skipped, "plain"],
  ["waiting", tally.waiting ?? 0, "pending"],
  ["from before it was added", tally.earlier ?? 0, "plain"],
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

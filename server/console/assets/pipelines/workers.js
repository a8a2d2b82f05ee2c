// Who owns what, in a cluster.
import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { card, numberHeading, table } from "../lib/widgets.js";
import { badge } from "./status.js";

/** @param {Api.Pipeline} pipeline */
export function workers({ workers, slots = 0, shuffle_rows }) {
  if (!workers) return null;
  const owned = new Set(workers.flatMap((worker) => worker.slots));
  const unowned = [...Array(slots).keys()].filter((slot) => !owned.has(slot));
  const summary = [
    plural(slots, "slot"),
    unowned.length > 0 && `no worker has ${ranges(unowned)}`,
    shuffle_rows && `${plural(shuffle_rows, "row")} in the shuffle`,
  ];
  const numbers = ["Partitions", "Read", "Lag", "State"].map(numberHeading);
  return card("Workers", summary.filter(Boolean).join(" · "),
    h("div.workers", {}, table("Workers", ["Worker", "Status", "Slots", ...numbers], workers.map(row))));
}

/** @param {Api.Worker} worker */
function row(worker) {
  const { name, self, state, reason, restore, slots } = worker;
  return h("tr", { key: name },
    h("td", {}, h("strong", {}, name), self && h("small", {}, "serves this page")),
    h("td", {},
      badge(worker),
      restore && h("progress", { key: "restore", "aria-label": `Restore of ${name}`, max: restore.total, value: restore.done }),
      reason && h("p.reason", { class: state === "failed" ? "bad" : state === "waiting" ? "warn" : "muted" }, reason)),
    h("td", {}, ranges(slots) || "none"),
    h("td.number", {}, count(worker.partitions)),
    h("td.number", {}, count(worker.read)),
    h("td.number", {}, count(worker.lag)),
    h("td.number", {}, bytes(worker.state_bytes)));
}

/**
 * Spells rising numbers as in "0-3, 7".
 * @param {number[]} numbers
 */
function ranges(numbers) {
  const firsts = numbers.filter((n, i) => numbers[i - 1] !== n - 1);
  const lasts = numbers.filter((n, i) => numbers[i + 1] !== n + 1);
  return firsts.map((first, i) => (first === lasts[i] ? first : `${first}-${lasts[i]}`)).join(", ");
}

// What a pipeline's rows wait for, and the watermarks that end those waits.
import { h } from "../lib/dom.js";
import { count, duration, instant, plural } from "../lib/format.js";
import { card, numberHeading, remark, table } from "../lib/widgets.js";

/** @param {Api.Pipeline} pipeline */
export function waits({ state, reason, waits = [], sources, targets, workers }) {
  const atTargets = (targets ?? []).filter((target) => target.reason).map((target) =>
    ({ for: target.name, text: `${plural(target.outbox_rows, "row")} in the outbox: ${target.reason}` }));
  const all = [...atTargets, ...waits];
  return card("Waiting for", null,
    all.length > 0
      ? h("ul.accounts", {}, all.map((wait) => h("li", {}, h("strong", {}, wait.for), h("p.muted", {}, wait.text))))
      : remark(state === "waiting" ? reason : "No row is held up."),
    h("div.watermarks", {}, sources.map((source) =>
      h("details", { key: source.name },
        h("summary", {}, h("strong", {}, source.name), " ", h("span.muted", {}, describe(source))),
        table(`Partitions of ${source.name}`, ["Partition", "Watermark (UTC)", numberHeading("Lag"), "Status", workers && "Worker"],
          source.partitions.map((partition) => partitionRow(partition, source, Boolean(workers))))))));
}

/** @param {Api.Source} source */
function describe({ watermark, held_back_by, partitions }) {
  if (partitions.length === 0) return "no partition is being read";
  if (held_back_by === undefined) return "needs no watermark";
  const where = watermark ? `watermark ${duration((Date.now() - Date.parse(watermark)) / 1000)} behind now` : "no watermark yet";
  return `${where}, held back by partition ${nameOf(partitions.find(({ id }) => id === held_back_by) ?? { id: held_back_by })}`;
}

/** @param {{ id: number, topic?: string, partition?: number }} partition */
function nameOf({ id, topic, partition }) {
  return topic ? `${partition} of ${topic}` : String(id);
}

/**
 * @param {Api.Partition} partition
 * @param {Api.Source} source
 * @param {boolean} inCluster
 */
function partitionRow({ id, topic, partition, watermark, lag, idle, paused, awaited_until, worker }, source, inCluster) {
  const notes = [id === source.held_back_by && "holds it back", awaited_until && "stalled", idle && "idle", paused && "paused"].filter(Boolean);
  return h("tr", { key: id },
    h("td", {}, nameOf({ id, topic, partition })),
    h("td", {}, watermark ? instant(watermark) : "–"),
    h("td.number", {}, count(lag)),
    h("td", {}, inCluster && !worker ? "has no worker" : notes.join(", ") || "reading"),
    inCluster && h("td", {}, worker ?? "–"));
}

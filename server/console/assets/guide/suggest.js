// What the form proposes: a definition to use again, a time, a key and names. The user can change each.
import { allColumns, fixedKey, freeName, hasTime, isNested, isTable, isTime, labelOf, nameOf } from "./design.js";

/** @import { Column, Design, Source } from "./design.js" */

/**
 * The definitions that read the same as a source, and suit its part in the pipeline.
 * @param {Design} design
 * @param {Source} source
 * @param {Api.Relation[]} relations
 */
export function fittingDefinitions(design, source, relations) {
  const table = isTable(design, source);
  return relations.filter(({ name, kind, connection, reads, event_time }) =>
    connection?.toLowerCase() === source.connection.toLowerCase()
    && (reads === source.reads || (source.system === "postgres" && `public.${reads}` === source.reads))
    && kind === (table ? "table" : "stream")
    // A table's WATERMARK decides whether a lookup gets its current row.
    && (!table || Boolean(event_time) === hasTime(design, source))
    && (source === design.left || name !== nameOf(design.left)));
}

/**
 * A record without the time column would be rejected, so only one that every record has will do.
 * @param {Column[]} columns
 */
export function suggestTime(columns) {
  const times = columns.filter((column) => isTime(column) && column.present === 1 && !column.depth);
  return (times.find(({ name }) => /^@?(ts|time|timestamp|event_?time)$/i.test(name)) ?? times[0])?.name ?? "";
}

/**
 * The two columns that look most like the same identifier, or none.
 * @param {Design} design
 */
export function suggestKey({ left, right }) {
  let best = { left: "", right: "", score: 0 };
  for (const a of allColumns(left).filter((column) => !isTime(column) && !isNested(column))) {
    for (const b of allColumns(right)) {
      const score = likeness(a, b, right.reads.toLowerCase()) * (fixedKey(right).includes(b.name) ? 2 : 1);
      if (score > best.score) best = { left: a.name, right: b.name, score };
    }
  }
  return { left: best.left, right: best.right };
}

/** @type {(a: Column, b: Column, reads: string) => number} given the topic or table of b */
function likeness(a, b, reads) {
  // Both user.id and payload.user_id end in "userid".
  const [nameA, nameB] = [a, b].map((column) => labelOf(column).toLowerCase().replace(/\.(id|key)$/, "$1").replace(/.*\.|_/g, ""));
  const thing = /^(.+)(id|key)$/.exec(nameA)?.[1];
  // user_id refers to users.user_id or users.id.
  if (thing && reads.includes(thing) && (nameB === nameA || nameB === "id")) return 4;
  if (nameA !== nameB) return 0;
  if (thing) return 3;
  return a.examples?.some((text) => b.examples?.includes(text)) ? 2 : 1;
}

/**
 * Names the pipeline and its new table, unless the user has.
 * @param {Design} design
 * @param {string[]} pipelines
 * @param {string[]} tables
 */
export function suggestNames(design, pipelines, tables) {
  const { left, right, totals, target, suggested } = design;
  const topic = left.reads.replace(/\W/g, "_");
  const base = totals.on ? `${topic}_totals` : right.reads && `enriched_${topic}`;
  const table = topic && freeName(base || topic, tables);
  const pipeline = topic && freeName(base || `load_${topic}`, pipelines);
  if (design.name === suggested.pipeline) design.name = pipeline;
  if (target.name === suggested.table) target.name = table;
  design.suggested = { pipeline, table };
}

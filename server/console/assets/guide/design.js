// The user's choices in the form, and what follows from them.
import { canName } from "../sql/quote.js";

/**
 * @import { Column } from "./infer.js"
 * @typedef {{amount: string, unit: string}} Span
 * @typedef {{source: Source, column: Column, id: string}} Field a column that the result can take
 * @typedef {ReturnType<typeof newSource>} Source
 * @typedef {ReturnType<typeof newDesign>} Design
 */

/** The kinds of join. With a table, the second topic holds one row for each key. */
export const joinKinds = [
  { id: "current", table: true, title: "Look up its current row", window: "Wait for a missing key",
    text: "The second topic is a table that keeps the last record of each key. Best for enrichment." },
  { id: "versioned", table: true, title: "Look up its row as it was", window: "Wait for a missing key",
    text: "Each record gets the version that was in force at its own time, also in a backfill." },
  { id: "latest", table: false, title: "Take the nearest event", window: "At most this far apart",
    text: "The newest event at or before each record, or else the first one after it." },
  { id: "window", table: false, title: "Pair all events close in time", window: "At most this far apart",
    text: "A row for every two events that share the key, such as orders and payments." },
  { id: "tumbling", table: false, title: "Pair all events of a period", window: "Length of a period",
    text: "A row for every two events that share the key and the same minute, hour or day." },
];

/** @param {string} connection */
export function newSource(connection) {
  return {
    connection,
    topic: "",
    name: "",
    /** @type {Api.Record[] | undefined} */
    records: undefined,
    /** @type {import("../lib/http.js").Problem | undefined} */
    problem: undefined,
    /** @type {Column[]} */
    columns: [],
    /** @type {string[]} */
    notes: [],
    /** The column that has the event time. With none, it is Kafka's timestamp. */
    time: "",
    disorder: { amount: "5", unit: "SECOND" },
    /** @type {string[]} */
    repeatKey: [],
    repeatSpan: { amount: "1", unit: "HOUR" },
  };
}

export function newDesign() {
  return {
    left: newSource(""),
    right: newSource(""),
    kind: joinKinds[0],
    keys: [{ left: "", right: "" }],
    window: { amount: "1", unit: "MINUTE" },
    keepUnmatched: true,
    name: "",
    target: {
      connection: "",
      isNew: true,
      name: "",
      /** @type {Api.Table | undefined} */
      existing: undefined,
    },
    /** @type {Map<string, {use: boolean, name: string}>} the user's changes to a new table's columns, by field */
    renamed: new Map(),
    /** @type {Map<string, string>} the user's choice of field for an existing table's columns */
    mapped: new Map(),
  };
}

/** @param {Source} source */
export const usedColumns = ({ columns }) => columns.filter(({ use }) => use);

/** @type {(source: Source, name: string) => Column | undefined} */
export const columnOf = (source, name) => usedColumns(source).find((column) => column.name === name);

/** @param {Design} design */
export const sourcesOf = ({ left, right }) => (right.topic ? [left, right] : [left]);

/** @type {(design: Design, source: Source) => boolean} */
export const isTable = (design, source) => source === design.right && design.kind.table;

/** @type {(design: Design, source: Source) => boolean} */
export const hasTime = (design, source) => source === design.left || design.kind.id !== "current";

/** @type {(design: Design) => Field[]} */
export const fieldsOf = (design) =>
  sourcesOf(design).flatMap((source, side) => usedColumns(source).map((column) => ({ source, column, id: `${side}.${column.name}` })));

/**
 * Adds a number to a name, if need be, until no other has it.
 * @param {string} name
 * @param {string[]} taken
 */
export function freeName(name, taken) {
  const lower = new Set(taken.map((other) => other.toLowerCase()));
  let free = name;
  for (let n = 2; lower.has(free.toLowerCase()); n++) free = `${name}_${n}`;
  return free;
}

/**
 * The columns of a new table: every field, but for the second copy of each key.
 * @param {Design} design
 */
export function newColumns(design) {
  /** @type {string[]} */
  const names = [];
  return fieldsOf(design).map((field) => {
    const { source, column } = field;
    const clashes = freeName(column.name, names) !== column.name;
    const name = freeName(clashes ? `${source.name}_${column.name}` : column.name, names);
    names.push(name);
    const isKey = source === design.right && design.keys.some(({ right }) => right === column.name);
    return { field, ...(design.renamed.get(field.id) ?? { use: !isKey, name }) };
  });
}

/**
 * The columns of an existing table, each with the field that fills it: by default, one of the same name.
 * @param {Design} design
 */
export function existingColumns(design) {
  const fields = fieldsOf(design);
  return (design.target.existing?.columns ?? []).map(({ name, type }) => {
    const chosen = design.mapped.get(name);
    const field = fields.find(({ id, column }) => (chosen === undefined ? column.name.toLowerCase() === name.toLowerCase() : id === chosen));
    return { name, type, field };
  });
}

/** @type {(design: Design) => {name: string, field: Field}[]} */
export const resultOf = (design) =>
  design.target.isNew
    ? newColumns(design).filter(({ use }) => use)
    : existingColumns(design).flatMap(({ name, field }) => (field ? [{ name, field }] : []));

/**
 * What the user has yet to do before there is SQL to write. The server judges the rest.
 * @param {Design} design
 */
export function nextStep(design) {
  const { left, right, kind, keys, target } = design;
  if (!left.topic) return "Pick a topic, and the SQL appears here.";
  for (const source of sourcesOf(design)) {
    if (!source.records && !source.problem) return `Reading ${source.topic}…`;
    if (!canName(source.name)) return `Give ${source.topic} a name in SQL.`;
    if (usedColumns(source).length === 0) return `Add a column to ${source.name}.`;
    if (!isWhole(source.disorder) || !isWhole(source.repeatSpan)) return `The spans of ${source.name} must be whole numbers.`;
  }
  if (right.topic) {
    if (!keys.every((key) => columnOf(left, key.left) && columnOf(right, key.right))) return "Pick the columns to match on.";
    if (kind.id === "versioned" && !columnOf(right, right.time)) return `Pick the time column of ${right.name}, which dates its versions.`;
    if (!isWhole(design.window)) return "The join's span must be a whole number.";
  }
  if (!target.connection) return "Pick a ClickHouse connection.";
  if (target.isNew ? !canName(target.name) : !target.existing) return target.isNew ? "Name the new table." : "Pick a table.";
  const result = resultOf(design);
  if (result.length === 0) return "Choose at least one column to write.";
  if (!result.every(({ name }) => canName(name))) return "Name each column that is written.";
  return canName(design.name) ? undefined : "Name the pipeline.";
}

/** @param {Span} span */
const isWhole = ({ amount }) => /^\d+$/.test(amount);

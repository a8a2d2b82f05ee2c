// The user's choices in the form. They are plain data, so that they can be stored.

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} type
 * @property {boolean} use
 * @property {string} [path] its PATH, where its name does not read it
 * @property {number} [depth] how deep it is nested. The fields of an object follow it.
 * @property {boolean} [open] whether an object's fields are shown
 * @property {number} [present] the share of the sampled rows that have it
 * @property {string[]} [examples]
 *
 * @typedef {{amount: string, unit: string}} Span
 * @typedef {"left" | "right"} Side
 * @typedef {ReturnType<typeof newSource>} Source
 * @typedef {ReturnType<typeof newDesign>} Design
 */

/** The kinds of join. With a table, the second input holds one row for each key. */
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

/** @param {{name: string, system: string}} connection */
export function newSource({ name, system }) {
  return {
    connection: name,
    system,
    /** A topic, or a database's table. */
    reads: "",
    /** That table, as the option table takes it. */
    table: "",
    /** The name of a new definition. */
    name: "",
    /** @type {string | undefined} the definition that the user has chosen, or "" for a new one */
    chosen: undefined,
    /** @type {Api.Relation | undefined} the one in the catalog that is used, in place of a new one */
    definition: undefined,
    loading: false,
    format: "json",
    /** @type {Column[]} */
    columns: [],
    /** @type {string[]} the columns of its keys and its time, which are read whether they are ticked or not */
    needed: [],
    /** Whether a PostgreSQL table is kept current from its log, rather than read again and again. */
    follows: system === "postgres",
    /** @type {string[]} the primary key of such a table */
    ownKey: [],
    refresh: { amount: "5", unit: "MINUTE" },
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
    left: newSource({ name: "kafka", system: "kafka" }),
    right: newSource({ name: "kafka", system: "kafka" }),
    kind: "current",
    keys: [{ left: "", right: "" }],
    window: { amount: "1", unit: "MINUTE" },
    keepUnmatched: true,
    totals: {
      on: false,
      size: { amount: "1", unit: "MINUTE" },
      /** @type {string[]} the ids of the fields to group by */
      groups: [],
      /** @type {string[]} those of the fields to sum */
      sums: [],
    },
    name: "",
    target: {
      connection: "clickhouse",
      isNew: true,
      /** A table's name, or a database's and a table's with a dot between them. */
      name: "",
      /** @type {Api.Table | undefined} */
      existing: undefined,
    },
    /** The names last suggested, which are replaced for as long as the user leaves them alone. */
    suggested: { pipeline: "", table: "" },
    /** @type {Record<string, {use?: boolean, name?: string}>} the user's changes to a new table's columns, by field */
    renamed: {},
    /** @type {{column: string, field: string}[]} the user's choices for an existing table's columns */
    mapped: [],
  };
}

/** @param {Source} source */
export const isTopic = ({ system }) => system === "kafka";

/** @param {Design} design */
export const kindOf = ({ kind, right }) => joinKinds.find(({ id }) => id === kind && isTopic(right)) ?? joinKinds[0];

/** @param {Design} design */
export const sourcesOf = ({ left, right }) => (right.reads ? [left, right] : [left]);

/** @type {(design: Design, source: Source) => boolean} */
export const isTable = (design, source) => source === design.right && kindOf(design).table;

/** @type {(design: Design, source: Source) => boolean} */
export const hasTime = (design, source) => source === design.left || kindOf(design).id !== "current";

/** @param {Source} source */
export const nameOf = ({ definition, name }) => definition?.name ?? name;

/** @type {(source: Source) => Column[]} all that could be read, as they would be declared */
export function allColumns({ definition, columns, needed, time }) {
  if (definition) return definition.columns.map(({ name, type }) => ({ name, type, use: true }));
  return columns.map((column) => (needed.includes(column.name)
    ? { ...column, use: true, type: column.name === time && !isTime(column) ? "TIMESTAMP" : column.type }
    : column));
}

/** @param {Source} source */
export const usedColumns = (source) => allColumns(source).filter(({ use }) => use);

/** @type {(source: Source, name: string) => Column | undefined} */
export const columnOf = (source, name) => usedColumns(source).find((column) => column.name === name);

/** @type {(source: Source) => string} the column of its event time, if it has one */
export const timeOf = (source) => (source.definition ? source.definition.event_time : columnOf(source, source.time)?.name) ?? "";

/** @type {(source: Source) => string[]} its primary key, unless the join's key is made that */
export const fixedKey = ({ definition, follows, ownKey }) => (definition ? (definition.primary_key ?? []) : follows ? ownKey : []);

/** @type {(design: Design, source: Source) => string[]} */
export const repeatKeyOf = (design, source) => (isTable(design, source) ? [] : source.repeatKey.filter((name) => columnOf(source, name)));

/** @type {(design: Design, side: Side) => string[]} */
export function neededOf(design, side) {
  const source = design[side];
  return [...(design.right.reads ? design.keys.map((key) => key[side]) : []), ...fixedKey(source), hasTime(design, source) ? source.time : ""];
}

/** @type {(column: Column) => string} its name or, if it is nested, the way to it */
export const labelOf = ({ name, path }) => path?.replace(/^\$\.?/, "") || name;

/** @param {{type: string}} column */
export const isTime = ({ type }) => type.startsWith("TIMESTAMP");

/** @param {{type: string}} column */
export const isNumber = ({ type }) => /^(\w*INT|FLOAT|DOUBLE|DECIMAL)/.test(type);

/** @param {{type: string}} column */
export const isNested = ({ type }) => /^(JSON|ARRAY|MAP|ROW)/.test(type);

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

/** @type {(list: string[], item: string, on: boolean) => string[]} */
export const toggled = (list, item, on) => [...list.filter((other) => other !== item), ...(on ? [item] : [])];

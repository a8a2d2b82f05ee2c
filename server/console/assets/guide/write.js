// Writes a finished design as SQL.
import { quoteName, quoteString } from "../sql/quote.js";
import { columnOf, hasTime, isTable, resultOf, sourcesOf, usedColumns } from "./design.js";

/** @import { Design, Source, Span } from "./design.js" */

/** @param {Design} design */
export function writeSQL(design) {
  return `${[...sourcesOf(design).map((source) => declaration(design, source)), pipeline(design)].join(";\n\n")};\n`;
}

/** @param {string[]} items */
const indented = (items) => items.map((item) => `  ${item}`).join(",\n");

/** @param {Span} span */
const spell = ({ amount, unit }) => `${BigInt(amount)} ${unit}${Number(amount) === 1 ? "" : "S"}`;

/**
 * @param {Design} design
 * @param {Source} source
 */
function declaration(design, source) {
  const table = isTable(design, source);
  const lines = usedColumns(source).map(({ name, type }) => `${quoteName(name)} ${type}`);
  if (table) lines.push(`PRIMARY KEY (${[...new Set(design.keys.map(({ right }) => quoteName(right)))].join(", ")})`);
  if (hasTime(design, source) && columnOf(source, source.time)) {
    const time = quoteName(source.time);
    lines.push(`WATERMARK FOR ${time} AS ${time}${Number(source.disorder.amount) > 0 ? ` - INTERVAL ${spell(source.disorder)}` : ""}`);
  }
  const options = [`topic = ${quoteString(source.topic)}`];
  if (source.connection !== "kafka") options.unshift(`connection = ${quoteString(source.connection)}`);
  return `CREATE ${table ? "TABLE" : "STREAM"} ${quoteName(source.name)} (\n${indented(lines)}\n) WITH (${options.join(", ")})`;
}

/** @param {Design} design */
function pipeline(design) {
  const { target } = design;
  const items = resultOf(design).map(({ name, field }) => {
    const reference = columnReference(design, field.source, field.column.name);
    return name === field.column.name ? reference : `${reference} AS ${quoteName(name)}`;
  });
  const table = target.isNew || !target.existing ? [target.name] : [target.existing.database, target.existing.name];
  return [
    `CREATE PIPELINE ${quoteName(design.name)} AS`,
    `SELECT\n${indented(items)}`,
    `FROM ${input(design, design.left)}`,
    ...(design.right.topic ? [join(design)] : []),
    `INTO ${[target.connection, ...table].map(quoteName).join(".")}`,
  ].join("\n");
}

/** @type {(design: Design, source: Source, column: string) => string} */
const columnReference = (design, source, column) => (design.right.topic ? [source.name, column] : [column]).map(quoteName).join(".");

/**
 * @param {Design} design
 * @param {Source} source
 */
function input(design, source) {
  const key = isTable(design, source) ? [] : source.repeatKey.filter((name) => columnOf(source, name));
  const name = quoteName(source.name);
  return key.length > 0 ? `${name}\n  DEDUPLICATE BY (${key.map(quoteName).join(", ")}) WITHIN ${spell(source.repeatSpan)}` : name;
}

/** @param {Design} design */
function join(design) {
  const { kind, window, keys, left, right } = design;
  const words = `${design.keepUnmatched ? "LEFT " : ""}JOIN${kind.id === "latest" ? " LATEST" : ""}`;
  const waits = !kind.table || Number(window.amount) > 0;
  const within = waits ? ` WITHIN ${kind.id === "tumbling" ? "TUMBLING " : ""}${spell(window)}` : "";
  const equalities = keys.map((key) => {
    const [from, to] = [columnOf(left, key.left)?.type, columnOf(right, key.right)?.type];
    const leftKey = columnReference(design, left, key.left);
    return `${family(from) === family(to) ? leftKey : `TRY_CAST(${leftKey} AS ${to})`} = ${columnReference(design, right, key.right)}`;
  });
  return `${words} ${input(design, right)}${within}\n  ON ${equalities.join("\n  AND ")}`;
}

/** Types of one family compare without a cast. */
const family = (type = "") => (/INT|DOUBLE|DECIMAL/.test(type) ? "number" : type.replace(/\(.*/, ""));

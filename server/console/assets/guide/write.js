// Writes a finished design as SQL.
import { quoteName, quoteString } from "../sql/quote.js";
import { columnOf, fixedKey, hasTime, isNumber, isTable, isTopic, kindOf, nameOf, repeatKeyOf, sourcesOf, timeOf, usedColumns } from "./design.js";
import { groupsOf, reference, resultOf, targetOf } from "./result.js";

/** @import { Design, Source, Span } from "./design.js" */

/** @param {Design} design */
export function writeSQL(design) {
  const declarations = sourcesOf(design).filter(({ definition }) => !definition).map((source) => declaration(design, source));
  return `${[...declarations, pipeline(design)].join(";\n\n")};\n`;
}

/** @param {string[]} items */
const indented = (items) => items.map((item) => `  ${item}`).join(",\n");

/** @param {Span} span */
const spell = ({ amount, unit }) => `${BigInt(amount)} ${unit}${Number(amount) === 1 ? "" : "S"}`;

/** @type {(options: Record<string, string | false>) => string} leaves out those that are false or empty */
export const optionList = (options) =>
  Object.entries(options).flatMap(([name, value]) => (value ? [`${name} = ${quoteString(value)}`] : [])).join(", ");

/** @type {(design: Design, source: Source) => string} */
function declaration(design, source) {
  const table = isTable(design, source);
  const lines = usedColumns(source).map(({ name, type, path }) => `${quoteName(name)} ${type}${path ? ` PATH ${quoteString(path)}` : ""}`);
  if (table) {
    const key = fixedKey(source).length > 0 ? fixedKey(source) : new Set(design.keys.map(({ right }) => right));
    lines.push(`PRIMARY KEY (${[...key].map(quoteName).join(", ")})`);
  }
  if (hasTime(design, source) && timeOf(source)) {
    const time = quoteName(source.time);
    lines.push(`WATERMARK FOR ${time} AS ${time}${Number(source.disorder.amount) > 0 ? ` - INTERVAL ${spell(source.disorder)}` : ""}`);
  }
  const { connection, reads, format, follows, refresh } = source;
  const options = isTopic(source)
    ? optionList({ connection: connection !== "kafka" && connection, topic: reads, format: format !== "json" && format })
    : optionList({ connection, table: source.table, refresh: !follows && spell(refresh).toLowerCase() });
  return `CREATE ${table ? "TABLE" : "STREAM"} ${quoteName(source.name)} (\n${indented(lines)}\n) WITH (${options})`;
}

/** @param {Design} design */
function pipeline(design) {
  const { left, right, totals } = design;
  const items = resultOf(design).map(({ name, field: { sql } }) =>
    (`.${sql}`.endsWith(`.${quoteName(name)}`) ? sql : `${sql} AS ${quoteName(name)}`));
  return [
    `CREATE PIPELINE ${quoteName(design.name)} AS`,
    `SELECT\n${indented(items)}`,
    `FROM ${totals.on ? windows(design) : input(design, left)}`,
    right.reads && join(design),
    totals.on && `GROUP BY ${["window_start", "window_end", ...groupsOf(design).map(({ sql }) => sql)].join(", ")}`,
    `INTO ${targetOf(design)}`,
  ].filter(Boolean).join("\n");
}

/** @type {(design: Design, source: Source) => string} */
function input(design, source) {
  const key = repeatKeyOf(design, source);
  const name = quoteName(nameOf(source));
  return key.length > 0 ? `${name}\n  DEDUPLICATE BY (${key.map(quoteName).join(", ")}) WITHIN ${spell(source.repeatSpan)}` : name;
}

/** @param {Design} design */
function windows(design) {
  const { left, totals } = design;
  return `TUMBLE(${input(design, left)}, ${quoteName(timeOf(left) || "_timestamp")}, INTERVAL ${spell(totals.size)})`;
}

/** @param {Design} design */
function join(design) {
  const { window, keys, left, right } = design;
  const kind = kindOf(design);
  const words = `${design.keepUnmatched ? "LEFT " : ""}JOIN${kind.id === "latest" ? " LATEST" : ""}`;
  const waits = !kind.table || Number(window.amount) > 0;
  const within = waits ? ` WITHIN ${kind.id === "tumbling" ? "TUMBLING " : ""}${spell(window)}` : "";
  const equalities = keys.map((key) => {
    const [from, to] = [columnOf(left, key.left)?.type, columnOf(right, key.right)?.type];
    const leftKey = reference(design, left, key.left);
    return `${family(from) === family(to) ? leftKey : `TRY_CAST(${leftKey} AS ${to})`} = ${reference(design, right, key.right)}`;
  });
  return `${words} ${input(design, right)}${within}\n  ON ${equalities.join("\n  AND ")}`;
}

/** Types of one family compare without a cast. */
const family = (type = "") => (isNumber({ type }) ? "number" : type.replace(/\(.*/, ""));

// What the user has yet to do before there is SQL to write. The server judges the rest.
import { canName } from "../sql/quote.js";
import { allColumns, columnOf, hasTime, isTopic, kindOf, nameOf, repeatKeyOf, sourcesOf, timeOf, usedColumns } from "./design.js";
import { resultOf, tableOf } from "./result.js";

/** @import { Design, Source, Span } from "./design.js" */

/** @type {(design: Design) => string | undefined} */
export function nextStep(design) {
  if (!design.left.reads) return "Pick a topic, and the SQL appears here.";
  return sourcesOf(design).map((source) => forSource(design, source)).find(Boolean)
    || (design.right.reads && forJoin(design))
    || (design.totals.on && forSpan("Length of a window", design.totals.size, 1))
    || forTarget(design);
}

/** @param {Span} span */
export const isWhole = ({ amount }) => /^\d+$/.test(amount);

/**
 * Only a span that the form shows, and so writes, is asked about.
 * @type {(label: string, span: Span, least: number) => string | undefined}
 */
const forSpan = (label, span, least) =>
  isWhole(span) && Number(span.amount) >= least ? undefined : `"${label}" needs a whole number${least > 0 ? " above 0" : ""}.`;

/** @type {(design: Design, source: Source) => string | false | undefined} */
function forSource(design, source) {
  const isNew = !source.definition;
  if (isNew && source.loading) return `Reading ${source.reads}…`;
  if (!canName(nameOf(source))) return `Give ${source.reads} a name in SQL.`;
  if (!isTopic(source) && allColumns(source).length === 0) return `Pick another table, or first define ${source.reads} in the editor, with a list of its columns.`;
  if (usedColumns(source).length === 0) return `Add a column to ${source.name}.`;
  return (isNew && hasTime(design, source) && timeOf(source) && forSpan("Out of order by up to", source.disorder, 0))
    || (isNew && !isTopic(source) && !source.follows && forSpan("Read it again every", source.refresh, 1))
    || (repeatKeyOf(design, source).length > 0 && forSpan("If it comes within", source.repeatSpan, 1));
}

/** @param {Design} design */
function forJoin(design) {
  const { left, right, keys, window } = design;
  const kind = kindOf(design);
  if (!keys.every((key) => columnOf(left, key.left) && columnOf(right, key.right))) return "Pick the columns to match on.";
  if (kind.id === "versioned" && !timeOf(right)) return `Pick the time column of ${right.name}, which dates its versions.`;
  return forSpan(kind.window, window, kind.id === "tumbling" ? 1 : 0);
}

/** @param {Design} design */
function forTarget(design) {
  const { isNew, existing, name } = design.target;
  if (!isNew && !existing) return "Pick a table.";
  if (isNew && name === "") return "Name the new table.";
  if (tableOf(design).length > 2 || !tableOf(design).every(canName)) return "Name the new table as table or database.table.";
  const result = resultOf(design);
  if (result.length === 0) return "Choose at least one column to write.";
  if (!result.every(({ name }) => canName(name))) return "Name each column that is written.";
  return canName(design.name) ? undefined : "Name the pipeline.";
}

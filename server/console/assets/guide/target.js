// The step that picks the ClickHouse table and maps the columns to it.
import { h } from "../lib/dom.js";
import { problemBox, table } from "../lib/widgets.js";
import { button } from "../sql/keyboard.js";
import { connectionField, connectionPanel } from "./connection.js";
import { checkbox, choice, live, retryBox, select, selectField, textField, textInput } from "./controls.js";
import { existingColumns, fieldsOf, newColumns, tableOf } from "./result.js";

/**
 * @import { Design } from "./design.js"
 * @import { Form, Listing } from "./form.js"
 */

/** @param {Api.Table} table */
const idOf = ({ database, name }) => `${database}.${name}`;

/** @param {Form} form */
export function targetStep(form) {
  const { design } = form;
  const { target } = design;
  const listing = form.tables.get(target.connection) ?? {};
  const [name, database] = tableOf(design).reverse();
  return [
    h("div.choices", { role: "radiogroup", "aria-label": "Target" },
      choice("target", "A new table", "braid creates it with the columns below.", target.isNew, () => form.pickKindOfTable(true)),
      choice("target", "An existing table", "You choose what fills each of its columns.", !target.isNew, () => form.pickKindOfTable(false))),
    h("div.fields", {},
      connectionField(form, "target"),
      target.isNew
        ? textField("Table", target.name, (name) => (target.name = name), database ? `${name} in the database ${database}` : "table or database.table")
        : tableField(form, listing),
      textField("Pipeline's name", design.name, (name) => (design.name = name))),
    connectionPanel(form, "target"),
    retryBox(listing.problem, () => form.load()),
    live(target.isNew ? namesake(name, database, listing) : target.existing && needs(form)),
    target.isNew ? newMapping(design) : target.existing && existingMapping(design),
  ];
}

/** @type {(name: string, database: string | undefined, listing: Listing<Api.Table>) => import("../lib/dom.js").Child} */
function namesake(name, database, { items }) {
  const found = items?.find((table) => table.name === name && table.database === (database ?? table.database));
  return found && h("p.warn", {},
    `${idOf(found)} exists already. ${database ? "The" : "If that is the connection's database, the"} rows are added to that table.`);
}

/**
 * @param {Form} form
 * @param {Listing<Api.Table>} listing
 */
function tableField(form, { items, problem }) {
  const { existing } = form.design.target;
  const tables = items ?? (existing ? [existing] : []);
  const none = items?.length === 0 ? "There are no tables" : items || problem ? "Pick a table…" : "Loading…";
  return selectField("Table", existing ? idOf(existing) : "", [["", none], ...tables.map(idOf)],
    (id) => form.pickTable(tables.find((table) => idOf(table) === id)));
}

/**
 * What the existing table lacks for exactly once, with a button that gives it that.
 * @param {Form} form
 */
function needs(form) {
  const { items, problem, busy, applied } = form.fixes;
  if (!items) return problemBox(problem) ?? h("p.muted", {}, "Checking the table…");
  if (items.length === 0) return h("p.muted", {}, `${applied ? "The table has been altered, and" : "The table"} can take each row exactly once.`);
  return h("div.needs", {},
    h("div.callout.warn", {},
      h("p", {}, items.some(({ required }) => required)
        ? "As it is, this table would keep a retried insert twice, so a pipeline into it is refused. These statements mend that, and leave its rows as they are:"
        : "This table can be used as it is. With these statements, a restart of ClickHouse during an insert would not stop the pipeline:"),
      h("pre", {}, items.map(({ statement }) => `${statement};`).join("\n")),
      h("div", {}, button(busy ? "Altering…" : "Alter the table", !busy, () => form.fixTable()))),
    problemBox(problem));
}

/** @param {Design} design */
function newMapping(design) {
  const { renamed } = design;
  return h("div.framed", {}, table("Columns to write", ["Write", "As the column", "Type"], newColumns(design).map(({ field: { id, label, type }, use, name }) =>
    h("tr", { key: id, class: !use && "unused" },
      h("td", {}, h("label.check", {}, checkbox(`Write ${label}`, use, (use) => (renamed[id] = { ...renamed[id], use })), label)),
      h("td", {}, textInput(`Column for ${label}`, name, (name) => (renamed[id] = { ...renamed[id], name }))),
      h("td.muted", {}, type)))));
}

/** @param {Design} design */
function existingMapping(design) {
  /** @type {[string, string][]} */
  const options = fieldsOf(design).map(({ id, label }) => [id, label]);
  /** @type {(column: string, field: string) => void} */
  const map = (column, field) => void (design.mapped = [{ column, field }, ...design.mapped.filter((other) => other.column !== column)]);
  return h("div.framed", {}, table("Columns to write", ["Column", "Filled from", "Type"], existingColumns(design).map(({ name, type, field }) =>
    h("tr", { key: name },
      h("td", {}, name),
      h("td", {}, select(`Fill ${name} from`, field?.id ?? "", [["", "Its default"], ...options], (id) => map(name, id))),
      h("td.muted", {}, type)))));
}

// The step that picks the ClickHouse table and maps the columns to it.
import { h } from "../lib/dom.js";
import { problemBox, table } from "../lib/widgets.js";
import { checkbox, choice, field, select, textInput } from "./controls.js";
import { existingColumns, fieldsOf, newColumns } from "./design.js";

/**
 * @import { Design, Field } from "./design.js"
 * @import { Form } from "./form.js"
 */

/** @param {Form} form */
export function targetStep(form) {
  const { design } = form;
  const { target } = design;
  const listing = form.tables.get(target.connection) ?? {};
  /** @param {Partial<Design["target"]>} change */
  const retarget = (change) => {
    Object.assign(target, change);
    form.listTables();
  };
  const namesake = target.isNew && listing.items?.find(({ name }) => name === target.name);
  return [
    h("div.choices", { role: "radiogroup", "aria-label": "Target" },
      choice("target", "A new table", "braid creates it with the columns below.", target.isNew, () => retarget({ isNew: true })),
      choice("target", "An existing table", "You choose what fills each of its columns.", !target.isNew, () => retarget({ isNew: false }))),
    h("div.fields", {},
      field("Connection", select("Connection", target.connection, form.connections("clickhouse"),
        (connection) => retarget({ connection, existing: undefined }))),
      field("Table", target.isNew ? textInput("Table", target.name, (name) => (target.name = name)) : tableSelect(design, listing)),
      field("Pipeline's name", textInput("Pipeline's name", design.name, (name) => (design.name = name)))),
    namesake && h("p.warn", {},
      `${namesake.database}.${namesake.name} exists already. If that is the connection's database, the rows are added to that table.`),
    problemBox(listing.problem),
    listing.problem && h("p", {}, h("button.small", { onclick: () => form.load() }, "Try again")),
    target.isNew ? newMapping(design) : target.existing && existingMapping(design),
  ];
}

/**
 * @param {Design} design
 * @param {import("./form.js").Listing<Api.Table>} listing
 */
function tableSelect({ target, mapped }, { items, problem }) {
  /** @param {Api.Table} table */
  const idOf = ({ database, name }) => `${database}.${name}`;
  const none = items?.length === 0 ? "There are no tables" : items || problem ? "Pick a table…" : "Loading…";
  return select("Table", target.existing ? idOf(target.existing) : "", [["", none], ...(items ?? []).map(idOf)], (id) => {
    target.existing = items?.find((table) => idOf(table) === id);
    mapped.clear();
  });
}

/** @param {Field} field */
const labelOf = ({ source, column }) => `${source.name}.${column.name}`;

/** @param {Design} design */
function newMapping(design) {
  return h("div.framed", {}, table("Columns to write", ["Write", "As the column", "Type"], newColumns(design).map(({ field, use, name }) =>
    h("tr", { key: field.id, class: !use && "unused" },
      h("td", {}, h("label.check", {},
        checkbox(`Write ${labelOf(field)}`, use, (use) => design.renamed.set(field.id, { use, name })), labelOf(field))),
      h("td", {}, textInput(`Column for ${labelOf(field)}`, name, (name) => design.renamed.set(field.id, { use, name }))),
      h("td.muted", {}, field.column.type)))));
}

/** @param {Design} design */
function existingMapping(design) {
  /** @type {[string, string][]} */
  const options = fieldsOf(design).map((field) => [field.id, labelOf(field)]);
  return h("div.framed", {}, table("Columns to write", ["Column", "Type", "Filled from"], existingColumns(design).map(({ name, type, field }) =>
    h("tr", { key: name },
      h("td", {}, name),
      h("td.muted", {}, type),
      h("td", {}, select(`Fill ${name} from`, field?.id ?? "", [["", "Its default"], ...options], (id) => design.mapped.set(name, id)))))));
}

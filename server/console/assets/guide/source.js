// The steps that pick a topic and say what its records hold.
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { problemBox, table, value } from "../lib/widgets.js";
import { canName } from "../sql/quote.js";
import { checkbox, field, select, spanField, textInput } from "./controls.js";
import { columnOf, freeName, hasTime, usedColumns } from "./design.js";
import { isTime, types } from "./infer.js";

/**
 * @import { Source } from "./design.js"
 * @import { Form } from "./form.js"
 */

/**
 * @param {Form} form
 * @param {"left" | "right"} side
 */
export function sourceStep(form, side) {
  const source = form.design[side];
  const { items, problem } = form.topics.get(source.connection) ?? {};
  const none = side === "left" ? "Pick a topic…" : "None: no join";
  /** @type {[string, string][]} */
  const topics = (items ?? []).map(({ name, partitions }) => [name, `${name} (${plural(partitions, "partition")})`]);
  return [
    h("div.fields", {},
      field("Connection", select("Connection", source.connection, form.connections("kafka"), (name) => form.pickConnection(side, name))),
      field("Topic", select("Topic", source.topic, [["", items || problem ? none : "Loading…"], ...topics], (name) => form.pickTopic(side, name))),
      source.topic && field("Name in SQL", textInput("Name in SQL", source.name, (name) => (source.name = name)))),
    problemBox(problem ?? source.problem),
    (problem || source.problem || items?.length === 0) && h("p.muted", {},
      items?.length === 0 && "This connection has no topics. ",
      h("button.small", { onclick: () => (source.problem ? form.pickTopic(side, source.topic) : form.load()) }, "Try again")),
    ...(source.records || source.problem ? contents(form, source) : []),
  ];
}

/**
 * @param {Form} form
 * @param {Source} source
 */
function contents(form, source) {
  const records = source.records ?? [];
  return [
    source.columns.length > 0 && h("div.framed", {},
      table(`Columns of ${source.name}`, ["Column", "Type", "Sampled values"], source.columns.map((column) => columnRow(source, column)))),
    h("div.notes", {},
      source.records?.length === 0 && h("p.warn", {}, "The topic has no records to guess from. Add its columns yourself."),
      source.notes.map((note) => h("p.warn", {}, note))),
    records.length > 0 && h("details.records", {},
      h("summary", {}, `Guessed from ${plural(records.length, "recent record")}`),
      h("pre", { tabindex: 0 }, records.map((record) => record.value ?? "(no value)").join("\n"))),
    h("div.fields", {},
      hasTime(form.design, source) && field("Time of a record", select("Time of a record", columnOf(source, source.time)?.name ?? "",
        [["", "Kafka's timestamp"], ...usedColumns(source).filter(isTime).map(({ name }) => name)], (name) => (source.time = name))),
      hasTime(form.design, source) && columnOf(source, source.time) && spanField("Out of order by up to", source.disorder),
      columnAdder(form, source)),
  ];
}

/**
 * @param {Source} source
 * @param {import("./infer.js").Column} column
 */
function columnRow(source, column) {
  /** @param {string} type */
  const setType = (type) => {
    column.type = type;
    if (source.time === column.name && !isTime(column)) source.time = "";
  };
  return h("tr", { key: column.name, class: !column.use && "unused" },
    h("td", {}, h("label.check", {}, checkbox(`Read ${column.name}`, column.use, (use) => (column.use = use)), column.name)),
    h("td", {}, select(`Type of ${column.name}`, column.type, types, setType)),
    h("td.sampled", {}, [...new Set(column.values)].slice(0, 3).map(value)));
}

/**
 * @param {Form} form
 * @param {Source} source
 */
function columnAdder(form, source) {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const input = /** @type {HTMLInputElement} */ (event.target.elements[0]);
    const name = input.value;
    if (!canName(name) || freeName(name, source.columns.map((column) => column.name)) !== name) {
      input.setCustomValidity(canName(name) ? "There is such a column already." : "SQL cannot spell this name.");
      input.reportValidity();
      return;
    }
    source.columns.push({ name, type: "STRING", use: true, values: [] });
    input.value = "";
    form.changed();
  };
  /** @param {import("./controls.js").Edit} event */
  const oninput = ({ target }) => target.setCustomValidity("");
  return h("form.field", { onsubmit }, h("span", {}, "Another field"), h("div.adder", {},
    h("input", { type: "text", "aria-label": "Another field", required: true, autocomplete: "off", oninput }),
    h("button", {}, "Add")));
}

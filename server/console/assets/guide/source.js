// The steps that pick a topic or a table, and say how it is defined.
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { columnAdder, columnTree } from "./columns.js";
import { connectionField, connectionPanel } from "./connection.js";
import { choice, live, retryBox, selectField, spanField, textField } from "./controls.js";
import { hasTime, isNumber, isTime, isTopic, labelOf, timeOf } from "./design.js";
import { tableName } from "./form.js";
import { fittingDefinitions } from "./suggest.js";

/**
 * @import { Options } from "./controls.js"
 * @import { Side, Source } from "./design.js"
 * @import { Form } from "./form.js"
 */

/**
 * @param {Form} form
 * @param {Side} side
 */
export function sourceStep(form, side) {
  const source = form.design[side];
  const { reads, definition, loading } = source;
  const noun = isTopic(source) ? "topic" : "table";
  const { options, problem } = inputsOf(form, source);
  const none = !options && !problem ? "Loading…" : side === "left" ? "Pick a topic…" : "None: no join";
  // What was picked before a reload shows while the list is on its way.
  const listed = options?.some(([name]) => name === reads) || !reads ? [] : [reads];
  return [
    h("div.fields", {},
      connectionField(form, side),
      selectField(isTopic(source) ? "Topic" : "Table", reads, [["", none], ...listed, ...(options ?? [])], (name) => form.pickInput(side, name)),
      reads && definitionField(form, source),
      reads && !definition && textField("Name in SQL", source.name, (name) => (source.name = name))),
    connectionPanel(form, side),
    reads && !definition && source.system === "postgres" && h("div.choices", { role: "radiogroup", "aria-label": "Keeping it current" },
      choice("follows", "Follow its log", "Each change arrives at once. It needs a primary key and the right to replicate.",
        source.follows, () => form.pickInput(side, reads, true)),
      choice("follows", "Read it again and again", "It needs only the right to SELECT.", !source.follows, () => form.pickInput(side, reads, false))),
    retryBox(problem ?? (definition ? undefined : form.readings[side].problem), () => form.load()),
    live(
      options?.length === 0 && h("p.muted", {}, `This connection has no ${noun}s. `, h("button.small", { onclick: () => form.load() }, "Look again")),
      loading && !definition && h("p.muted", {}, `Reading ${reads}…`),
      !definition && hasChangeEvents(source) && h("p.callout.warn", {},
        "These look like Debezium's change events. Read as plain records, their deletes are not applied. Define the topic in the editor with ",
        h("code", {}, "envelope = 'debezium'"), ", and the form uses that definition."),
      definition && h("p.muted", {}, `The ${definition.kind} ${definition.name} already reads this ${noun}, and is used as it is.`)),
    reads && (definition || !loading) && columnTree(source),
    reads && !definition && !loading && settings(form, source),
  ];
}

/** @param {Source} source */
const hasChangeEvents = (source) => isTopic(source) && ["op", "after", "source"].every((field) => source.columns.some(({ name }) => name === field));

/**
 * @param {Form} form
 * @param {Source} source
 * @returns {{options?: [string, string][], problem?: import("../lib/http.js").Problem}}
 */
function inputsOf(form, source) {
  if (isTopic(source)) {
    const { items, problem } = form.topics.get(source.connection) ?? {};
    return { problem, options: items?.map(({ name, partitions }) => [name, `${name} (${plural(partitions, "partition")})`]) };
  }
  const { items, problem } = form.tables.get(source.connection) ?? {};
  return { problem, options: items?.map((table) => tableName(table, source.system)).map((name) => [name, name]) };
}

/**
 * @param {Form} form
 * @param {Source} source
 */
function definitionField(form, source) {
  const names = fittingDefinitions(form.design, source, form.catalog?.relations ?? []).map(({ name }) => name);
  return names.length > 0 && selectField("Definition", source.definition?.name ?? "", [...names, ["", "A new one"]], (name) => {
    source.chosen = name;
    form.proposeKey();
  });
}

/**
 * @param {Form} form
 * @param {Source} source
 */
function settings(form, source) {
  const timed = hasTime(form.design, source);
  return h("div.fields", {},
    timed && timeField(source),
    timed && timeOf(source) && spanField("Out of order by up to", source.disorder),
    isTopic(source) ? columnAdder(form, source) : !source.follows && spanField("Read it again every", source.refresh));
}

/**
 * A sample cannot tell an epoch time from any other number, so choosing one here makes it a TIMESTAMP.
 * @param {Source} source
 */
function timeField(source) {
  const candidates = [...source.columns.filter(isTime), ...source.columns.filter(isNumber)];
  /** @type {Options} */
  const options = candidates.map((column) => [column.name, isTime(column) ? labelOf(column) : `${labelOf(column)} (as an epoch)`]);
  return selectField("Time of a record", timeOf(source), [["", "Kafka's timestamp"], ...options], (name) => (source.time = name));
}

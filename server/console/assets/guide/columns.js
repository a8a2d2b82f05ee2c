// A source's columns, as a tree in which the fields of an object can be ticked too.
import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { table } from "../lib/widgets.js";
import { canName } from "../sql/quote.js";
import { checkbox, select } from "./controls.js";
import { allColumns, freeName, isTopic, labelOf, nameOf } from "./design.js";

/** @import { Column, Source } from "./design.js" */

const types = [
  "STRING", "BIGINT", "BIGINT UNSIGNED", "INT", "DOUBLE", "DECIMAL(18,2)", "DECIMAL(38,9)", "DECIMAL(38,0)",
  "BOOLEAN", "TIMESTAMP", "TIMESTAMP(3)", "TIMESTAMP(9)", "DATE", "UUID", "BYTES", "JSON",
];

/** The styles indent no further than this. */
const deepest = 4;

/** @param {Source} source */
export function columnTree(source) {
  const declared = allColumns(source);
  const sampled = isTopic(source) && !source.definition;
  let closedAt = Infinity;
  const rows = declared.map((column, i) => {
    if (source.definition) return h("tr", { key: column.name }, h("td", {}, column.name), h("td.muted", {}, column.type));
    const depth = column.depth ?? 0;
    const hidden = depth > closedAt;
    const isObject = (declared[i + 1]?.depth ?? 0) > depth;
    if (!hidden) closedAt = isObject && !column.open ? depth : Infinity;
    return (!hidden || column.use) && columnRow(source, source.columns[i], column, isObject);
  });
  return declared.length > 0 && h("div.framed", {},
    table(`Columns of ${nameOf(source)}`, ["Column", "Type", sampled && "Sampled values"], rows));
}

/**
 * @param {Source} source
 * @param {Column} column
 * @param {Column} declared the same, as the keys and the time make it
 * @param {boolean} isObject
 */
function columnRow(source, column, declared, isObject) {
  const label = labelOf(column);
  /** @param {string} type */
  const setType = (type) => {
    column.type = type;
    if (source.time === column.name && !type.startsWith("TIMESTAMP")) source.time = "";
  };
  /** @param {{target: HTMLElement}} event */
  const toggle = ({ target }) => {
    column.open = !column.open;
    target.dispatchEvent(new Event("input", { bubbles: true }));
  };
  return h("tr", { key: column.name, class: !declared.use && "unused" },
    h("td", {}, h("div.branch", { class: `depth-${Math.min(column.depth ?? 0, deepest)}` },
      h("label.check", {}, checkbox(`Read ${label}`, declared.use, (use) => (column.use = use), source.needed.includes(column.name)), label),
      isObject && h("button.fold", { "aria-label": `Fields of ${label}`, "aria-expanded": String(Boolean(column.open)), onclick: toggle }))),
    h("td", {}, select(`Type of ${label}`, declared.type, [...new Set([column.type, ...types])], setType)),
    isTopic(source) && h("td.sampled", {}, sampleOf(column)));
}

/** @param {Column} column */
function sampleOf({ present, examples = [] }) {
  if (!present) return h("span.warn", {}, "no value in the sample");
  return [present < 1 && h("span", {}, `in ${percent(present, 1)}`), ...examples.map((text) => h("bdi", {}, text))];
}

/**
 * Reads a field that the sample lacks. Dots lead into objects, and a text that starts with $ is a path.
 * @param {Source} source
 * @param {string} text
 * @returns {string} what is wrong with the text, if anything
 */
function addColumn({ columns }, text) {
  const known = columns.find((column) => [labelOf(column), column.name, column.path].some((way) => way?.toLowerCase() === text.toLowerCase()));
  if (known) {
    known.use = true;
    return "";
  }
  const isPath = /^\$[.[]/.test(text);
  const steps = isPath ? (text.match(/[\p{L}\p{N}_]+/gu) ?? []) : text.split(".");
  const name = freeName(steps.join("_"), columns.map((column) => column.name));
  if (!canName(name) || steps.includes("")) return "Write a field's name, or the way to it, as in user.id.";
  const path = isPath ? text : `$${steps.map((step) => (/^[A-Za-z_]\w*(\[\d+\])*$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`)).join("")}`;
  columns.push({ name, type: "STRING", use: true, path: name === text && !/\[\d+\]$/.test(text) ? undefined : path });
  return "";
}

/**
 * @param {import("./form.js").Form} form
 * @param {Source} source
 */
export function columnAdder(form, source) {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const input = /** @type {HTMLInputElement} */ (event.target.elements[0]);
    input.setCustomValidity(addColumn(source, input.value.trim()));
    if (input.reportValidity()) input.value = "";
    form.changed();
  };
  /** @param {import("./controls.js").Edit} event */
  const oninput = ({ target }) => target.setCustomValidity("");
  return h("form.field", { onsubmit }, h("span", {}, "Another field"), h("div.adder", {},
    h("input", { type: "text", "aria-label": "Another field", placeholder: "user.id", autocomplete: "off", autocapitalize: "off", oninput }),
    h("button", {}, "Add")));
}

// Lists what is defined, beside the editor. A click writes a name at the caret.
import { h } from "../lib/dom.js";
import { card, pipelineLink, remark } from "../lib/widgets.js";
import { quoteName } from "./quote.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {Api.Catalog} catalog
 * @param {(text: string) => void} insert
 */
export function catalogCard({ relations, connections, pipelines }, insert) {
  /** @type {(name: string, note: string) => Child} */
  const entry = (name, note) =>
    h("button.entry", { key: name, title: `Insert ${name}`, onclick: () => insert(quoteName(name)) }, h("span", {}, name), h("small", {}, note));
  /** @type {(title: string, items: Child[]) => Child} */
  const group = (title, items) => h("div.group", {}, h("h3", {}, title), items.length > 0 ? items : remark("None yet."));
  return card("Catalog", null,
    group("Streams, tables and views", relations.map(({ name, kind, columns }) =>
      h("details", { key: name },
        h("summary", {}, h("span", {}, name), h("small", {}, kind)),
        h("div", {}, columns.map((column) => entry(column.name, column.type))),
        h("button.small", { onclick: () => insert(`SELECT * FROM ${quoteName(name)}`) }, "Insert a query")))),
    group("Connections", connections.map(({ name, system }) => entry(name, system))),
    group("Pipelines", pipelines.map((name) => h("a.entry", { key: name, href: pipelineLink(name) }, h("span", {}, name)))));
}

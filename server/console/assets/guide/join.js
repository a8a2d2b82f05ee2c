// The steps that say how two topics are joined, and which records are repeats.
import { h } from "../lib/dom.js";
import { checkbox, choice, select, spanField } from "./controls.js";
import { columnOf, isTable, joinKinds, sourcesOf, usedColumns } from "./design.js";

/**
 * @import { Design, Source } from "./design.js"
 * @import { Form } from "./form.js"
 */

/** @param {Form} form */
export function joinStep(form) {
  const { design } = form;
  const { left, right, keys } = design;
  /** @param {Design["keys"]} next */
  const setKeys = (next) => {
    design.keys = next;
    form.changed();
  };
  return [
    h("div.choices", { role: "radiogroup", "aria-label": "Kind of join" },
      joinKinds.map((kind) => choice("kind", kind.title, kind.text, kind === design.kind, () => (design.kind = kind)))),
    h("div.field", {}, h("span", {}, "Match on"), keys.map((key, i) => h("div.pair", {},
      keySelect(left, key.left, (name) => (key.left = name)),
      h("span", {}, "="),
      keySelect(right, key.right, (name) => (key.right = name)),
      i === 0
        ? h("button", { onclick: () => setKeys([...keys, { left: "", right: "" }]) }, "Add a key")
        : h("button", { onclick: () => setKeys(keys.filter((other) => other !== key)) }, "Remove")))),
    h("div.fields", {}, spanField(design.kind.window, design.window)),
    h("label.check", {},
      checkbox("Keep records that find no match", design.keepUnmatched, (keep) => (design.keepUnmatched = keep)),
      `Keep records that find no match, with NULL for the columns of ${right.name}`),
  ];
}

/** @type {(source: Source, name: string, set: (name: string) => void) => import("../lib/dom.js").Child} */
function keySelect(source, name, set) {
  /** @type {[string, string][]} */
  const columns = usedColumns(source).map((column) => [column.name, `${source.name}.${column.name}`]);
  return select(`Key of ${source.name}`, columnOf(source, name)?.name ?? "", [["", "Pick a column…"], ...columns], set);
}

/** @param {Form} form */
export function repeatStep({ design }) {
  return sourcesOf(design).filter((source) => !isTable(design, source)).map((source) => h("div.repeats", {},
    h("div.field", {},
      h("span", {}, `Drop a record of ${source.name} that repeats an earlier one in`),
      h("div.chips", {}, usedColumns(source).map(({ name }) => h("label.check.chip", { key: name },
        checkbox(`Deduplicate ${source.name} by ${name}`, source.repeatKey.includes(name), (on) => {
          source.repeatKey = on ? [...source.repeatKey, name] : source.repeatKey.filter((other) => other !== name);
        }),
        name)))),
    source.repeatKey.length > 0 && h("div.fields", {}, spanField("If it comes within", source.repeatSpan))));
}

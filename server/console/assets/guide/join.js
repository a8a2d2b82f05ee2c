// The steps that say how the two inputs are joined, and which records are repeats.
import { h } from "../lib/dom.js";
import { checkField, chips, choice, live, select, spanField } from "./controls.js";
import {
  allColumns, columnOf, fixedKey, hasTime, isTable, isTopic, joinKinds, kindOf, labelOf, nameOf, repeatKeyOf, sourcesOf, timeOf, toggled, usedColumns,
} from "./design.js";

/**
 * @import { Design, Source } from "./design.js"
 * @import { Form } from "./form.js"
 */

/** @param {Form} form */
export function joinStep(form) {
  const { design } = form;
  const { left, right, keys } = design;
  const kind = kindOf(design);
  /** @param {Design["keys"]} next */
  const setKeys = (next) => {
    design.keys = next;
    form.changed();
  };
  return [
    isTopic(right) && h("div.choices", { role: "radiogroup", "aria-label": "Kind of join" },
      joinKinds.map(({ id, title, text }) => choice("kind", title, text, id === kind.id, () => (design.kind = id)))),
    h("div.field", { role: "group", "aria-label": "Match on" }, h("span", {}, "Match on"), keys.map((key, i) => h("div.pair", {},
      keySelect(left, key.left, (name) => (key.left = name)),
      h("span", {}, "="),
      keySelect(right, key.right, (name) => (key.right = name)),
      i === 0
        ? h("button", { onclick: () => setKeys([...keys, { left: "", right: "" }]) }, "Add a key")
        : h("button", { "aria-label": `Remove key ${i + 1}`, onclick: () => setKeys(keys.filter((other) => other !== key)) }, "Remove")))),
    h("div.fields", {}, spanField(kind.window, design.window)),
    checkField(`Keep records that find no match, with NULL for the columns of ${nameOf(right)}`,
      design.keepUnmatched, (keep) => (design.keepUnmatched = keep)),
    live(...[unlikeTimes(design), otherKey(design)].map((text) => text && h("p.callout.warn", {}, text))),
  ];
}

/** @type {(source: Source, name: string, set: (name: string) => void) => import("../lib/dom.js").Child} */
function keySelect(source, name, set) {
  /** @type {[string, string][]} */
  const columns = allColumns(source).map((column) => [column.name, `${nameOf(source)}.${labelOf(column)}`]);
  return select(`Key of ${nameOf(source)}`, columnOf(source, name)?.name ?? "", [["", "Pick a column…"], ...columns], set);
}

/** @param {Design} design */
function unlikeTimes(design) {
  const { left, right } = design;
  if (!hasTime(design, right) || Boolean(timeOf(left)) === Boolean(timeOf(right))) return "";
  const [own, stamped] = timeOf(left) ? [left, right] : [right, left];
  return `${nameOf(own)} is timed by its field ${timeOf(own)}, and ${nameOf(stamped)} by Kafka's timestamp, which usually says when a record was sent. `
    + "If records are sent late, or sent again, the two are far apart and nothing matches. Give both the same kind of time.";
}

/** @param {Design} design */
function otherKey({ right, keys }) {
  const unmatched = fixedKey(right).filter((name) => !keys.some((key) => key.right === name));
  return unmatched.length > 0
    && `The key of ${nameOf(right)} is ${fixedKey(right).join(", ")}. Matched on other columns, a record is written once for each row that it finds.`;
}

/** @param {Form} form */
export function repeatStep({ design }) {
  return sourcesOf(design).filter((source) => !isTable(design, source)).map((source) => h("div.repeats", {},
    chips(`Drop a record of ${nameOf(source)} that repeats an earlier one in`, `Deduplicate ${nameOf(source)} by`,
      usedColumns(source).map(({ name }) =>
        ({ text: name, checked: source.repeatKey.includes(name), set: (on) => (source.repeatKey = toggled(source.repeatKey, name, on)) }))),
    repeatKeyOf(design, source).length > 0 && h("div.fields", {}, spanField("If it comes within", source.repeatSpan))));
}

// The step that counts and sums the rows of each window.
import { h } from "../lib/dom.js";
import { checkField, chips, spanField } from "./controls.js";
import { isNested, isNumber, timeOf, toggled } from "./design.js";
import { inputFields } from "./result.js";

/** @param {import("./form.js").Form} form */
export function totalsStep({ design }) {
  const { totals, left } = design;
  const fields = inputFields(design).filter((field) => !isNested(field));
  /** @type {(list: "groups" | "sums", of: typeof fields) => Parameters<typeof chips>[2]} */
  const boxes = (list, of) => of.map(({ id, label }) =>
    ({ text: label, checked: totals[list].includes(id), set: (on) => (totals[list] = toggled(totals[list], id, on)) }));
  return [
    checkField("Write a count and sums for each window, in place of the rows", totals.on, (on) => (totals.on = on)),
    ...(totals.on ? [
      h("div.fields", {}, spanField("Length of a window", totals.size)),
      chips("A row for each value of", "Group by", boxes("groups", fields)),
      fields.some(isNumber) && chips("Sum", "Sum", boxes("sums", fields.filter(isNumber))),
      h("p.muted", {}, `Windows go by ${timeOf(left) || "Kafka's timestamp"}. Each is written once, when it has ended, so a preview lacks the newest.`),
    ] : []),
  ];
}

// The form's inputs. Each writes to the design, and the page redraws when the event reaches it.
import { h } from "../lib/dom.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {{target: HTMLInputElement}} Edit
 */

/** @type {(label: string, control: Child) => Child} */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** @type {(label: string, value: string, set: (value: string) => void) => Child} */
export const textInput = (label, value, set) =>
  h("input", {
    type: "text", "aria-label": label, value, spellcheck: "false", autocomplete: "off",
    oninput: (/** @type {Edit} */ { target }) => set(target.value),
  });

/**
 * @param {string} label
 * @param {string} value
 * @param {(string | [value: string, text: string])[]} options
 * @param {(value: string) => void} set
 */
export const select = (label, value, options, set) =>
  h("select", { "aria-label": label, value, oninput: (/** @type {Edit} */ { target }) => set(target.value) },
    options.map((option) => {
      const [value, text] = typeof option === "string" ? [option, option] : option;
      return h("option", { value }, text);
    }));

/** @type {(label: string, checked: boolean, set: (checked: boolean) => void) => Child} */
export const checkbox = (label, checked, set) =>
  h("input", { type: "checkbox", "aria-label": label, checked, oninput: (/** @type {Edit} */ { target }) => set(target.checked) });

/** @type {(group: string, title: string, text: string, checked: boolean, choose: () => void) => Child} */
export const choice = (group, title, text, checked, choose) =>
  h("label.choice", {},
    h("input", { type: "radio", name: group, checked, oninput: choose }),
    h("span", {}, h("strong", {}, title), h("small", {}, text)));

/** @type {[string, string][]} */
const units = [["SECOND", "seconds"], ["MINUTE", "minutes"], ["HOUR", "hours"], ["DAY", "days"]];

/** @type {(label: string, span: import("./design.js").Span) => Child} */
export const spanField = (label, span) =>
  h("div.field", {}, h("span", {}, label), h("div.span", {},
    h("input", {
      type: "text", inputmode: "numeric", pattern: "\\d+", required: true, "aria-label": label, value: span.amount,
      oninput: (/** @type {Edit} */ { target }) => (span.amount = target.value),
    }),
    select(`${label}: unit`, span.unit, units, (unit) => (span.unit = unit))));

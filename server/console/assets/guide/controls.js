// The form's inputs. Each writes to the design, and the page redraws when the event reaches it.
import { h } from "../lib/dom.js";
import { problemBox } from "../lib/widgets.js";
import { isWhole } from "./todo.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {{target: HTMLInputElement}} Edit
 * @typedef {(string | [value: string, text: string])[]} Options
 */

/** @type {(label: string, control: Child, note?: string | false) => Child} */
export const field = (label, control, note) => h("label.field", {}, h("span", {}, label), control, note && h("small", {}, note));

/** @type {(label: string, value: string, set: (value: string) => void, more?: import("../lib/dom.js").Props) => Child} */
export const textInput = (label, value, set, more) =>
  h("input", {
    type: "text", "aria-label": label, value, spellcheck: "false", autocomplete: "off", autocapitalize: "off",
    oninput: (/** @type {Edit} */ { target }) => set(target.value), ...more,
  });

/** @type {(label: string, value: string, options: Options, set: (value: string) => void) => Child} */
export const select = (label, value, options, set) =>
  h("select", { "aria-label": label, value, oninput: (/** @type {Edit} */ { target }) => set(target.value) },
    options.map((option) => {
      const [value, text] = typeof option === "string" ? [option, option] : option;
      return h("option", { value }, text);
    }));

/** @type {(label: string, value: string, set: (value: string) => void, note?: string | false) => Child} */
export const textField = (label, value, set, note) => field(label, textInput(label, value, set), note);

/** @type {(label: string, value: string, options: Options, set: (value: string) => void) => Child} */
export const selectField = (label, value, options, set) => field(label, select(label, value, options, set));

/** @type {(label: string, checked: boolean, set: (checked: boolean) => void, disabled?: boolean) => Child} */
export const checkbox = (label, checked, set, disabled) =>
  h("input", { type: "checkbox", "aria-label": label, checked, disabled, oninput: (/** @type {Edit} */ { target }) => set(target.checked) });

/** @type {(label: string, checked: boolean, set: (checked: boolean) => void) => Child} */
export const checkField = (label, checked, set) => h("label.check", {}, checkbox(label, checked, set), label);

/**
 * A row of boxes to tick.
 * @param {string} title
 * @param {string} verb goes before each text in its box's label
 * @param {{text: string, checked: boolean, set: (checked: boolean) => void}[]} items
 */
export const chips = (title, verb, items) =>
  h("div.field", { role: "group", "aria-label": title }, h("span", {}, title), h("div.chips", {},
    items.map(({ text, checked, set }) => h("label.check.chip", { key: text }, checkbox(`${verb} ${text}`, checked, set), text))));

/** @type {(group: string, title: string, text: string, checked: boolean, choose: () => void) => Child} */
export const choice = (group, title, text, checked, choose) =>
  h("label.choice", {},
    h("input", { type: "radio", name: group, checked, oninput: choose }),
    h("span", {}, h("strong", {}, title), h("small", {}, text)));

/** @type {Options} */
const units = [["SECOND", "seconds"], ["MINUTE", "minutes"], ["HOUR", "hours"], ["DAY", "days"]];

/** @type {(label: string, span: import("./design.js").Span) => Child} */
export const spanField = (label, span) =>
  h("div.field", {}, h("span", {}, label), h("div.span", {},
    textInput(label, span.amount, (amount) => (span.amount = amount), { inputmode: "numeric", "aria-invalid": String(!isWhole(span)) }),
    select(`${label}: unit`, span.unit, units, (unit) => (span.unit = unit))));

/** @type {(...content: Child[]) => Child} a place for remarks, which a screen reader speaks as they come */
export const live = (...content) => h("div.live", { role: "status" }, content);

/** @type {(problem: import("../lib/http.js").Problem | undefined, retry: () => void) => Child} */
export const retryBox = (problem, retry) =>
  problem && h("div.retry", {}, problemBox(problem), h("button.small", { onclick: retry }, "Try again"));

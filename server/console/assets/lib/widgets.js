// The pieces that several pages are made of.
import { h } from "./dom.js";
import { unquote } from "./json.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Problem } from "./http.js"
 */

/** @param {string} name */
export const pipelineLink = (name) => `#/pipelines/${encodeURIComponent(name)}`;

/**
 * @param {string} title
 * @param {Child} aside a remark or a button beside the title
 * @param {...(Child | Child[])} content
 */
export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), h("div.aside", {}, aside)), ...content);

/**
 * @param {string} title
 * @param {...Child} content
 */
export const empty = (title, ...content) => h("div.card.empty", {}, h("h2", {}, title), ...content);

/** @param {...Child} content */
export const remark = (...content) => h("p.remark", {}, ...content);

/** @param {Problem | undefined} problem */
export function problemBox(problem) {
  if (!problem) return null;
  const { message, hint, line, column, excerpt } = problem.detail;
  return h("div.callout.bad", { role: "alert" },
    h("p", {}, line ? h("strong", {}, `Line ${line}, column ${column}: `) : null, message),
    excerpt && h("pre", {}, excerpt),
    hint && h("p.hint", {}, h("strong", {}, "Hint: "), hint));
}

/**
 * The problem of a page that polls. A server that is out of reach has a banner of its own.
 * @param {Problem | undefined} problem
 */
export const pollProblem = (problem) => problemBox(problem?.status === 0 ? undefined : problem);

/**
 * A table that scrolls inside its card.
 * @param {string} label
 * @param {(string | Child)[]} headings a string is a plain heading
 * @param {Child[]} rows
 */
export const table = (label, headings, rows) =>
  h("div.scroll", { tabindex: 0, role: "group", "aria-label": label },
    h("table", {},
      h("thead", {}, h("tr", {}, headings.map((heading) => (typeof heading === "string" ? h("th", {}, heading) : heading)))),
      h("tbody", {}, rows)));

/** @param {string} text */
export const numberHeading = (text) => h("th.number", {}, text);

/**
 * A value of a row or record.
 * @param {string} json
 */
export const value = (json) => (json === "null" ? h("span.null", {}, "NULL") : h("bdi", {}, unquote(json)));

/** @param {string} text */
export function copyButton(text) {
  /** @param {{target: HTMLButtonElement}} event */
  const onclick = async ({ target }) => {
    target.dataset.outcome = (await copy(text)) ? "Copied" : "Could not copy";
    setTimeout(() => delete target.dataset.outcome, 1500);
  };
  return h("button.small.copy", { type: "button", onclick }, "Copy");
}

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // A page that comes over plain HTTP from another host has only the older way.
  document.addEventListener("copy", (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  return document.execCommand("copy");
}

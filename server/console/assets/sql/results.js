// Shows what a run has said.
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { card, pipelineLink, problemBox, remark, table, value } from "../lib/widgets.js";
import { rowLimit } from "./run.js";

/** @import { Output, Result, Run } from "./run.js" */

/** @param {Run} run */
export function results(run) {
  return h("div.results", {}, card(run.preview ? "Preview" : "Result", h("span", { role: "status" }, status(run)),
    problemBox(run.problem),
    run.outputs.map((output) => show(output, run)),
    run.outputs.length === 0 && run.state === "done" && remark("The script is valid, and has no rows to show.")));
}

/** @param {Run} run */
function status({ state, preview, outputs }) {
  const rows = outputs.flatMap(({ result }) => (result ? [result.rows.length] : []));
  const words = { running: "Running", done: "Done", stopped: "Stopped", capped: `Stopped at the first ${rowLimit} rows`, failed: "Failed" };
  return [
    words[state],
    rows.length > 0 && state !== "capped" && plural(rows.reduce((sum, n) => sum + n), "row"),
    preview && "nothing is applied",
  ].filter(Boolean).join(" · ");
}

/**
 * @param {Output} output
 * @param {Run} run
 */
function show({ change, result, text, notice }, run) {
  if (result) return grid(result, run.state === "running");
  if (notice) return h("p.said", { class: notice.warning ? "warn" : "muted" }, notice.text);
  if (!change) return h("pre.code.plan", { tabindex: 0 }, text);
  if (run.preview) return null;
  const linked = change.kind === "pipeline" && change.result !== "dropped" && change.result !== "absent";
  return h("p.said", {}, `${change.kind} `, h(linked ? "a" : "strong", { href: linked && pipelineLink(change.name) }, change.name), ` ${change.result}`);
}

/**
 * @param {Result} result
 * @param {boolean} running
 */
function grid({ columns, rows }, running) {
  const classes = columns.map(({ type }) => /INT|FLOAT|DOUBLE|DECIMAL/.test(type) && "number");
  return h("div.grid", {},
    table("Rows",
      columns.map(({ name, type }, i) => h("th", { class: classes[i] }, name, h("small", {}, type))),
      rows.map((row) => h("tr", {}, row.map((json, i) => h("td", { class: classes[i] }, value(json)))))),
    rows.length === 0 && remark(running ? "Waiting for rows…" : "No rows."));
}

// Shows what a run has said.
import { h } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { card, pipelineLink, problemBox, remark, table, value } from "../lib/widgets.js";
import { rowLimit, rowsOf } from "./run.js";

/** @import { Output, Run } from "./run.js" */

/** @param {Run} run */
export function results(run) {
  return h("div.results", {}, card(run.preview ? "Preview" : "Result", h("span", { role: "status" }, status(run)),
    problemBox(run.problem),
    run.outputs.flatMap((output) => [output.result?.title && h("p.said", {}, h("strong", {}, output.result.title)), show(output, run)].flat()),
    run.outputs.length === 0 && run.state === "done" && remark("The script is valid, and has no rows to show.")));
}

/** @param {Run} run */
function status({ state, preview, outputs, counts }) {
  const rows = outputs.flatMap(({ result }) => (result ? [result.changes?.current.size ?? result.rows.length] : []));
  const words = { running: "Running", done: "Done", stopped: "Stopped", capped: `Stopped at the first ${plural(Math.max(rowLimit, ...rows), "row")}`, failed: "Failed" };
  return [
    words[state],
    rows.length > 0 && state !== "capped" && plural(rows.reduce((sum, n) => sum + n), "row"),
    counts && `${count(counts.read)} read`,
    counts?.rejected && h("strong.bad", {}, `${count(counts.rejected)} rejected`),
    ...(counts?.sides ?? []).map(matchRate),
    preview && "nothing is applied",
    !preview && state === "stopped" && outputs.length === 0 && "the catalog shows whether it was applied",
  ].flatMap((part) => (part ? [" · ", part] : [])).slice(1);
}

/** @param {Api.Side} side */
const matchRate = ({ name, in: rows, matched, waiting }) => rows > 0 && h("span", { class: matched === 0 && "warn" },
  `${percent(matched, rows)} of ${name} matched${waiting > 0 ? `, ${count(waiting)} waiting` : ""}`);

/**
 * @param {Output} output
 * @param {Run} run
 */
function show({ change, result, text, notice }, run) {
  if (result?.changes) {
    return [
      h("p.said.muted", {}, result.changes.current.size > rowLimit ? `The first ${rowLimit} rows of the result now` : "The result now"),
      grid("Rows", result.columns, rowsOf(result).slice(0, rowLimit), run.state === "running"),
      h("p.said.muted", {}, "Its last changes, the newest first"),
      grid("Changes", [{ name: "", type: "" }, ...result.columns], result.changes.recent, run.state === "running"),
    ];
  }
  if (result) return grid("Rows", result.columns, result.rows, run.state === "running");
  if (notice) return h("p.said", { class: notice.warning ? "warn" : "muted" }, notice.text);
  if (!change) return h("pre.code.plan", { tabindex: 0 }, text);
  if (run.preview) return null;
  const linked = change.kind === "pipeline" && change.result !== "dropped" && change.result !== "absent";
  return h("p.said", {}, `${change.kind} `, h(linked ? "a" : "strong", { href: linked && pipelineLink(change.name) }, change.name), ` ${change.result}`);
}

/**
 * @param {string} label
 * @param {Api.Column[]} columns
 * @param {string[][]} rows
 * @param {boolean} running
 */
function grid(label, columns, rows, running) {
  const classes = columns.map(({ type }) => /INT|FLOAT|DOUBLE|DECIMAL/.test(type) && "number");
  return h("div.grid", {},
    table(label,
      columns.map(({ name, type }, i) => h("th", { class: classes[i] }, name, h("small", {}, type))),
      rows.map((row) => h("tr", {}, row.map((json, i) => h("td", { class: classes[i] }, value(json)))))),
    rows.length === 0 && remark(running ? "Waiting for rows…" : "No rows."));
}

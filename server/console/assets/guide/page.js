// The guided form for a new pipeline, with the SQL that it writes beside it.
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { card, copyButton, pipelineLink, remark } from "../lib/widgets.js";
import { announce } from "../sql/announce.js";
import { replaceDraft } from "../sql/draft.js";
import { codeBlock, offsetOf } from "../sql/highlight.js";
import { button, onEscape, renderKeepingFocus } from "../sql/keyboard.js";
import { results } from "../sql/results.js";
import { Run } from "../sql/run.js";
import { live, retryBox } from "./controls.js";
import { allColumns, nameOf, newDesign } from "./design.js";
import { Form } from "./form.js";
import { joinStep, repeatStep } from "./join.js";
import { sourceStep } from "./source.js";
import { storedDesign, storeDesign } from "./stored.js";
import { targetStep } from "./target.js";
import { nextStep } from "./todo.js";
import { totalsStep } from "./totals.js";
import { writeSQL } from "./write.js";

/** @import { Child } from "../lib/dom.js" */

/** It outlasts a visit to another page, as does a creation that is under way. */
let form = new Form(storedDesign());

/** @type {import("../main.js").Page} */
export function guidePage(root, signal) {
  const stopPreview = () => {
    if (form.run?.preview) form.run.stop();
  };
  onEscape(signal, stopPreview);
  signal.addEventListener("abort", () => {
    stopPreview();
    form.draw = undefined;
  });
  form.draw = () => renderKeepingFocus(root,
    h("div.heading", {}, h("h1", {}, "New pipeline"), h("span.muted", {}, "No pipeline exists until you create it."),
      h("div.actions", {}, form.design.left.reads && button("Start over", !form.run?.applying, startOver))),
    retryBox(form.problem, () => form.load()),
    form.catalog && h("div.guide", {}, h("div.stack.form-steps", { inert: form.run?.applying, oninput: () => form.changed() }, steps()), output()));
  form.draw();
  form.load();
}

function forget() {
  const { draw } = form;
  form.discard();
  form = Object.assign(new Form(newDesign()), { draw });
  storeDesign(form.design);
}

async function startOver() {
  if (!(await ask({ title: "Start over?", body: [h("p", {}, "This empties the form.")], confirm: "Empty the form", danger: true }))) return;
  forget();
  form.load();
}

/**
 * @param {string} sql
 * @param {boolean} preview
 */
async function start(sql, preview) {
  form.run?.stop();
  const { name } = form.design;
  const run = (form.run = new Run(sql, preview));
  form.changed();
  document.querySelector(".output .results")?.scrollIntoView({ block: "nearest" });
  await run.start(() => form.draw?.());
  form.draw?.();
  document.querySelector(".output .sql-fault")?.scrollIntoView({ block: "nearest" });
  if (preview) return;
  if (run.state === "done") {
    forget();
    if (form.draw) location.hash = pipelineLink(name);
    else announce("The pipeline ", h("a", { href: pipelineLink(name) }, name), " has been created.");
  } else if (!form.draw) {
    announce(`Creating the pipeline ${name} failed: ${run.problem?.message} `, h("a", { href: "#/new" }, "Back to the form"));
  }
}

/** @param {string} sql */
function edit(sql) {
  replaceDraft(sql);
  location.hash = "#/sql";
}

function output() {
  const todo = nextStep(form.design);
  const sql = todo ? "" : writeSQL(form.design);
  // The rows of a preview say nothing about other SQL.
  if (form.run && form.run.sql !== sql && (form.run.preview || form.run.state !== "running")) {
    form.run.stop();
    form.run = undefined;
  }
  const { run } = form;
  const running = run?.state === "running";
  const creating = running && !run.preview;
  const ready = Boolean(sql) && !creating;
  return h("div.output", { class: run && "with-results" },
    card("SQL", sql && copyButton(sql),
      sql && codeBlock(sql, offsetOf(sql, run?.sql === sql ? run.problem?.detail : undefined)),
      live(todo && remark(todo), sql && form.fixes.items?.some(({ required }) => required) && remark("Alter the table before you create the pipeline.")),
      h("div.toolbar", {},
        button(creating ? "Creating…" : "Create pipeline", ready, () => start(sql, false), "primary"),
        running && run.preview ? button("Stop", true, () => run.stop()) : button("Preview", ready, () => start(sql, true)),
        button("Open in the editor", Boolean(sql), () => edit(sql)))),
    run && results(run));
}

function steps() {
  const { left, right } = form.design;
  /** @type {(title: string, aside: string, content: Child[]) => Child} */
  const step = (title, aside, content) => card(title, aside, h("div.step", {}, content));
  const first = step("Read a topic", "Each of its records becomes a row", sourceStep(form, "left"));
  if (allColumns(left).length === 0) {
    const ahead = ["Join a topic or table", "Drop repeats", "Count or sum", "Write to ClickHouse"];
    return [first, ...ahead.map((title) => h("div.card.ahead", {}, h("header", {}, h("h2", {}, title))))];
  }
  return [
    first,
    step("Join a topic or table", "Optional", sourceStep(form, "right")),
    right.reads && (allColumns(right).length > 0 || !right.loading) && step("Choose the join", `What each record of ${nameOf(left)} takes from ${nameOf(right)}`, joinStep(form)),
    step("Drop repeats", "Optional", repeatStep(form)),
    step("Count or sum", "Optional", totalsStep(form)),
    step("Write to ClickHouse", "", targetStep(form)),
  ];
}

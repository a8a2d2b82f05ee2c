// The guided form for a new pipeline, with the SQL that it writes beside it.
import { h, render } from "../lib/dom.js";
import { card, copyButton, pipelineLink, problemBox, remark } from "../lib/widgets.js";
import { codeBlock, offsetOf } from "../sql/highlight.js";
import { setDraft } from "../sql/page.js";
import { results } from "../sql/results.js";
import { Run } from "../sql/run.js";
import { nextStep } from "./design.js";
import { Form } from "./form.js";
import { joinStep, repeatStep } from "./join.js";
import { sourceStep } from "./source.js";
import { targetStep } from "./target.js";
import { writeSQL } from "./write.js";

/** @import { Child } from "../lib/dom.js" */

/** The choices outlast a visit to another page, until they become a pipeline. */
let unfinished = new Form();

/** @type {import("../main.js").Page} */
export function guidePage(root, signal) {
  const form = unfinished;
  /** @type {Run | undefined} */
  let run;
  signal.addEventListener("abort", () => run?.stop());

  /**
   * @param {string} sql
   * @param {boolean} preview
   */
  async function start(sql, preview) {
    run?.stop();
    const { name } = form.design;
    const started = (run = new Run(sql, preview));
    draw();
    await started.start(draw);
    draw();
    root.querySelector(".sql-fault")?.scrollIntoView({ block: "nearest" });
    if (preview || started.state !== "done") return;
    unfinished = new Form();
    location.hash = pipelineLink(name);
  }

  /** @param {string} sql */
  function edit(sql) {
    setDraft(sql);
    location.hash = "#/sql";
  }

  function output() {
    const todo = nextStep(form.design);
    const sql = todo ? "" : writeSQL(form.design);
    const running = run?.state === "running";
    // The rows of a preview say nothing about other SQL.
    if (run && run.sql !== sql && (run.preview || !running)) {
      run.stop();
      run = undefined;
    }
    const creating = running && run?.preview === false;
    return h("div.output", { class: run && "with-results" },
      card("SQL", sql && copyButton(sql),
        todo ? remark(todo) : codeBlock(sql, offsetOf(sql, run?.problem?.detail)),
        h("div.toolbar", {},
          h("button.primary", { disabled: !sql || creating, onclick: () => start(sql, false) }, "Create pipeline"),
          run?.state === "running" && run.preview
            ? h("button", { onclick: () => run?.stop() }, "Stop")
            : h("button", { disabled: !sql || creating, onclick: () => start(sql, true) }, "Preview"),
          h("button", { disabled: !sql, onclick: () => edit(sql) }, "Open in the editor"))),
      run && results(run));
  }

  function draw() {
    render(root,
      h("div.heading", {}, h("h1", {}, "New pipeline"), h("span.muted", {}, "Nothing is applied until you create it.")),
      problemBox(form.problem),
      form.problem && h("p", {}, h("button", { onclick: () => form.load() }, "Try again")),
      form.catalog && h("div.guide", {}, h("div.stack.steps", { oninput: draw }, steps(form)), output()));
  }

  form.changed = draw;
  draw();
  form.load();
}

/** @param {Form} form */
function steps(form) {
  const { left, right } = form.design;
  /** @type {(title: string, aside: string, content: Child[]) => Child} */
  const step = (title, aside, content) => card(title, aside, h("div.step", {}, content));
  const first = step("Read a topic", "Each of its records becomes a row", sourceStep(form, "left"));
  if (left.columns.length === 0) {
    const ahead = ["Join a second topic", "Drop repeats", "Write to ClickHouse"];
    return [first, ...ahead.map((title) => h("div.card.ahead", {}, h("header", {}, h("h2", {}, title))))];
  }
  return [
    first,
    step("Join a second topic", "Optional", sourceStep(form, "right")),
    right.columns.length > 0 && step("Choose the join", `What each record of ${left.name} takes from ${right.name}`, joinStep(form)),
    step("Drop repeats", "Optional", repeatStep(form)),
    step("Write to ClickHouse", "", targetStep(form)),
  ];
}

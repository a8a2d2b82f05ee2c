// The SQL editor: a transparent text area over a coloured copy of its text.
import * as api from "../lib/api.js";
import { byId, h, render } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { card, pollProblem, remark } from "../lib/widgets.js";
import { catalogCard } from "./catalog.js";
import { highlight, offsetOf } from "./highlight.js";
import { results } from "./results.js";
import { Run } from "./run.js";

const draftKey = "braid.draft";
let draft = sessionStorage.getItem(draftKey) ?? "";

/**
 * Sets the editor's text, which lasts through a reload unless it may hold a password.
 * @param {string} sql
 */
export function setDraft(sql) {
  draft = sql;
  if (/passw|pwd|tls_key|key[._]pem|keystore[._]key|oauth_token|client[._]secret|user[._]info|jaas|PRIVATE KEY|:\S*@/i.test(sql)) sessionStorage.removeItem(draftKey);
  else sessionStorage.setItem(draftKey, sql);
}

const example = `SHOW TOPICS;

CREATE STREAM logs (ts TIMESTAMP, user_id BIGINT, msg STRING);
SELECT * FROM logs LIMIT 10;`;

const textArea = () => /** @type {HTMLTextAreaElement} */ (byId("sql"));

/** @type {import("../main.js").Page} */
export function editorPage(root, signal) {
  /** @type {Api.Catalog | undefined} */
  let catalog;
  /** @type {import("../lib/http.js").Problem | undefined} */
  let catalogProblem;
  /** @type {Run | undefined} */
  let run;
  signal.addEventListener("abort", () => run?.stop());

  const refreshCatalog = poll(signal, 5000, async () => { catalog = await api.catalog(); }, (problem) => {
    catalogProblem = problem;
    draw();
  });

  /** @param {boolean} preview */
  async function start(preview) {
    if (draft.trim() === "") return;
    run?.stop();
    const started = (run = new Run(draft, preview));
    draw();
    await started.start(draw);
    if (signal.aborted || run !== started) return;
    draw();
    const fault = offsetOf(draft, currentError());
    if (fault !== undefined) {
      textArea().setSelectionRange(fault, fault);
      textArea().focus();
      root.querySelector(".sql-fault")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
    if (!preview) refreshCatalog();
  }

  /** An error's place holds only until the text is changed. */
  const currentError = () => (run?.sql === draft ? run.problem?.detail : undefined);

  function edited() {
    setDraft(textArea().value);
    draw();
  }

  /** @param {string} text */
  function insert(text) {
    const area = textArea();
    area.focus();
    area.setRangeText(text, area.selectionStart, area.selectionEnd, "end");
    edited();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Escape") run?.stop();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    start(!event.shiftKey);
  }

  function editor() {
    const error = currentError();
    return h("div.editor", {},
      h("div.gutter", { "aria-hidden": "true" },
        draft.split("\n").map((_, i) => h("div", { class: i + 1 === error?.line && "bad" }, String(i + 1)))),
      h("div.sheet", {},
        h("pre", { "aria-hidden": "true" }, highlight(`${draft} `, offsetOf(draft, error))),
        h("textarea", {
          id: "sql", "aria-label": "SQL", value: draft, placeholder: example, oninput: edited, onkeydown,
          wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off",
        })));
  }

  function draw() {
    const blank = draft.trim() === "";
    render(root,
      h("div.heading", {}, h("h1", {}, "SQL")),
      h("div.workbench", {},
        h("div.stack", {},
          h("div.card", {}, editor(), h("div.toolbar", {},
            h("button.primary", { disabled: blank, onclick: () => start(true) }, "Preview"),
            h("button", { disabled: blank, onclick: () => start(false) }, "Run"),
            h("button", { disabled: run?.state !== "running", onclick: () => run?.stop() }, "Stop"),
            h("span.shortcuts", {}, h("kbd", {}, "Ctrl Enter"), " previews ", h("kbd", {}, "Ctrl Shift Enter"), " runs"))),
          run ? results(run) : card("Result", null,
            remark("Preview shows a script's rows as they arrive, and applies nothing. Run applies the whole script, or none of it."))),
        h("div.catalog", {}, pollProblem(catalogProblem), catalog && catalogCard(catalog, insert))));
  }

  draw();
  textArea().focus();
}

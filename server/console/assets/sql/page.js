// The SQL editor: a transparent text area over a coloured copy of its text.
import * as api from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { card, pollProblem, remark } from "../lib/widgets.js";
import { announce } from "./announce.js";
import { catalogCard } from "./catalog.js";
import { draft, hasEarlier, notKept, setDraft, takeEarlier } from "./draft.js";
import { highlight, offsetOf } from "./highlight.js";
import { button, onEscape, renderKeepingFocus } from "./keyboard.js";
import { results } from "./results.js";
import { Run } from "./run.js";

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
  /** Set if the user left while a script was being applied. */
  let unseen = false;
  onEscape(signal, () => run?.stop());
  signal.addEventListener("abort", () => {
    unseen = Boolean(run?.applying);
    run?.abandon();
  });

  const refreshCatalog = poll(signal, 5000, async () => { catalog = await api.catalog(); }, (problem) => {
    catalogProblem = problem;
    draw();
  });

  /** @param {boolean} preview */
  async function start(preview) {
    if (!canStart()) return;
    run?.stop();
    const started = (run = new Run(draft(), preview));
    draw();
    await started.start(draw);
    if (unseen) announceEnd(started);
    if (signal.aborted || run !== started) return;
    draw();
    const fault = offsetOf(draft(), currentError());
    if (fault !== undefined) {
      textArea().setSelectionRange(fault, fault);
      textArea().focus();
      root.querySelector(".sql-fault")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
    if (!preview) refreshCatalog();
  }

  const canStart = () => draft().trim() !== "" && !run?.applying;

  /** An error's place holds only until the text is changed. */
  const currentError = () => (run?.sql === draft() ? run.problem?.detail : undefined);

  function edited() {
    setDraft(textArea().value);
    draw();
  }

  /**
   * Writes in place of a range. Only execCommand leaves a step that the browser can undo.
   * @param {string} text
   * @param {number} from
   * @param {number} to
   */
  function write(text, from, to) {
    textArea().focus();
    textArea().setSelectionRange(from, to);
    document.execCommand("insertText", false, text);
  }

  /** @param {string} text */
  const insert = (text) => write(text, textArea().selectionEnd, textArea().selectionEnd);

  function remarks() {
    const forget = () => {
      takeEarlier();
      draw();
    };
    return h("div.remarks", { role: "status" },
      hasEarlier() && h("div.toolbar", {}, h("span", {}, "The form's SQL has replaced your earlier text."),
        button("Bring it back", true, () => write(takeEarlier(), 0, draft().length), "small"),
        button("Discard it", true, forget, "small")),
      draft().includes(notKept) && h("p.toolbar.warn", {}, `A password is not kept through a reload, so ${notKept} stands in its place.`));
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    start(!event.shiftKey);
  }

  function editor() {
    const error = currentError();
    return h("div.editor", {},
      h("div.gutter", { "aria-hidden": "true" },
        draft().split("\n").map((_, i) => h("div", { class: i + 1 === error?.line && "bad" }, String(i + 1)))),
      h("div.sheet", {},
        h("pre", { "aria-hidden": "true" }, highlight(`${draft()} `, offsetOf(draft(), error))),
        h("textarea", {
          id: "sql", "aria-label": "SQL", value: draft(), placeholder: example, oninput: edited, onkeydown,
          wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off",
        })));
  }

  function draw() {
    renderKeepingFocus(root,
      h("div.heading", {}, h("h1", {}, "SQL")),
      h("div.workbench", {},
        h("div.stack", {},
          h("div.card", {}, editor(), h("div.toolbar", {},
            button("Preview", canStart(), () => start(true), "primary"),
            button("Run", canStart(), () => start(false)),
            button("Stop", run?.state === "running", () => run?.stop()),
            h("span.shortcuts", {}, h("kbd", {}, "Ctrl Enter"), " previews ", h("kbd", {}, "Ctrl Shift Enter"), " runs")), remarks()),
          run ? results(run) : card("Result", null,
            remark("Preview shows a script's rows as they arrive, and applies nothing. Run applies the whole script, or none of it."))),
        h("div.catalog", {}, pollProblem(catalogProblem), catalog && catalogCard(catalog, insert))));
  }

  draw();
  textArea().focus();
}

/** @param {Run} run */
function announceEnd({ problem, outputs }) {
  const changes = outputs.flatMap(({ change }) => (change ? [`${change.kind} ${change.name} ${change.result}`] : []));
  if (problem) announce(`Your script failed: ${problem.message} `, h("a", { href: "#/sql" }, "Back to the editor"));
  else if (changes.length > 0) announce(`Your script has been applied: ${changes.join(", ")}.`);
}

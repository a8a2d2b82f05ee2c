// The top of a pipeline's page: its state and totals, the buttons that pause and drop it, and its warnings.
import * as api from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { badge, rowsRead } from "./status.js";

/** @import { Action, Actions } from "./actions.js" */

/**
 * @param {Api.Pipeline} pipeline
 * @param {boolean} isStale whether the server has stopped answering
 * @param {Actions} actions
 * @param {() => void} dropped
 */
export function heading(pipeline, isStale, actions, dropped) {
  const { name, state, loading, target, dead_letters: letters } = pipeline;
  const working = actions.working()?.area === "heading" ? actions.working() : undefined;
  const isActive = working && !working.danger ? working.caption === "Pause" : ["starting", "running", "waiting"].includes(state);
  return h("div.heading", {},
    h("h1", {}, name),
    h("span", { role: "status" }, working && !isStale ? h("span.badge.starting", {}, working.busy.toLowerCase()) : badge(pipeline, isStale)),
    h("span.muted", {}, loading ? "Loading its state…" : `${count(rowsRead(pipeline))} read · ${count(target.written)} written · ${plural(letters, "dead letter")}`),
    h("div.actions", {},
      state !== "finished" && actions.button(isActive ? control(name, "pause", "Pause", "Pausing…") : control(name, "resume", "Resume", "Resuming…")),
      actions.button(drop(pipeline, dropped))));
}

/** @param {Api.Pipeline} pipeline */
export function alerts({ state, reason, warnings = [] }) {
  if (!reason && warnings.length === 0) return null;
  return h("div", {},
    reason && h("p.callout", { class: state === "failed" ? "bad" : "warn" }, state === "waiting" && h("strong", {}, "Waiting: "), reason),
    warnings.map((warning) => h("p.callout.warn", {}, warning)));
}

/** @type {(name: string, verb: "pause" | "resume", caption: string, busy: string) => Action} */
export const control = (name, verb, caption, busy) => ({
  area: "heading", caption, busy,
  async work(begin) {
    begin();
    await api.control(name, verb);
  },
});

/** @type {(pipeline: Api.Pipeline, dropped: () => void) => Action} */
const drop = (pipeline, dropped) => ({
  area: "heading", caption: "Drop…", busy: "Dropping…", danger: true,
  async work(begin) {
    const answer = await confirmDrop(pipeline);
    if (!answer) return;
    begin();
    await api.control(pipeline.name, answer.has("force") ? "force-drop" : "drop");
    dropped();
  },
});

/** @param {Api.Pipeline} pipeline */
function confirmDrop({ name, loading, stages, target: { outbox_rows: undelivered }, dead_letters: letters }) {
  const waiting = stages.flatMap(({ sides = [], groups }) => [...sides, groups]).reduce((sum, part) => sum + (part?.waiting ?? 0), 0);
  return ask({
    title: `Drop ${name}?`,
    body: [
      h("p", {}, "This stops the pipeline and deletes its state", !loading && `, with ${plural(waiting, "waiting row")} and ${plural(letters, "dead letter")}`,
        ". The rows that it has written stay where they are."),
      undelivered > 0 && h("p.bad", {}, `Its outbox holds ${plural(undelivered, "row")}. They are delivered first, and if that fails, the pipeline stays.`),
      undelivered > 0 && h("label", {}, h("input", { type: "checkbox", name: "force" }), " Give them up instead"),
    ],
    confirm: "Drop pipeline",
    danger: true,
  });
}

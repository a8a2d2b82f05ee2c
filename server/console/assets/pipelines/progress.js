// How far a pipeline's long tasks have come: its repair or rebuild, and the snapshots of its tables.
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, instant, percent } from "../lib/format.js";
import { card } from "../lib/widgets.js";
import { quoteName } from "../sql/quote.js";
import { send } from "./actions.js";
import { control } from "./heading.js";
import { badge } from "./status.js";

/** @import { Action, Actions } from "./actions.js" */

const steps = { repair: ["waiting", "computing", "replacing"], rebuild: ["prepare", "fill", "catch up", "exchange"] };

/** How long after its start a job that has ended is still shown, in milliseconds. */
const shownFor = 24 * 3600 * 1000;

/** @param {Api.Job | undefined} job */
export const isUnderWay = (job) => job !== undefined && job.state !== "finished" && job.state !== "cancelled";

/**
 * A few words for the list.
 * @param {Api.Pipeline} pipeline
 */
export function tasks({ job, sources }) {
  return [
    ...(job && isUnderWay(job) ? [`${job.kind} ${job.state}: ${job.step}`] : []),
    ...sources.flatMap(({ name, snapshot }) => (snapshot ? [`snapshot of ${name}: ${percent(snapshot.read, snapshot.read + snapshot.left)}`] : [])),
  ];
}

/**
 * @param {Api.Pipeline} pipeline
 * @param {Actions} actions
 */
export function job({ name, job }, actions) {
  if (!job || !isUnderWay(job) && Date.now() - Date.parse(job.began) > shownFor) return null;
  const { kind, state, step, note, reason, read, lag, written } = job;
  const isActive = isUnderWay(job);
  const buttons = isActive && h("div.actions", {},
    state === "failed" && actions.button({ ...control(name, "resume", "Try again", "Resuming…"), area: "job" }),
    step !== steps[kind].at(-1) && actions.button(cancel(name, kind)));
  return card(kind === "repair" ? "Repair" : "Rebuild", buttons, actions.outcome("job"), h("div.progress", {},
    h("div.line", {},
      badge(job),
      isActive && h("ol.steps", { "aria-label": "Steps" }, steps[kind].map((each) => h("li", { "aria-current": each === step && "step" }, each))),
      h("span.muted", {}, `begun ${instant(job.began)} UTC`)),
    isActive && read + lag > 0 && bar(`Records that the ${kind} has read`, read, lag, `${count(read)} of ${count(read + lag)} records read, ${count(written)} rows written`),
    note && h("p", {}, note),
    reason && h("p", { class: state === "failed" ? "bad" : "warn" }, reason)));
}

/** @param {Api.Pipeline} pipeline */
export function snapshots({ sources }) {
  const bars = sources.flatMap(({ name, snapshot }) => (snapshot
    ? [bar(`Snapshot of ${name}`, snapshot.read, snapshot.left, `${name}: ${count(snapshot.read)} of about ${count(snapshot.read + snapshot.left)} rows`)]
    : []));
  return bars.length > 0 && card("Snapshots", "Until they end, the targets have only some of the rows", h("div.progress", {}, bars));
}

/** @type {(label: string, done: number, left: number, text: string) => import("../lib/dom.js").View} */
const bar = (label, done, left, text) => h("div", { key: label },
  h("div.total", {}, h("span", {}, text), h("b", {}, percent(done, done + left))),
  h("progress", { "aria-label": label, max: Math.max(done + left, 1), value: done }));

/** @type {(name: string, kind: string) => Action} */
const cancel = (name, kind) => ({
  area: "job", caption: "Cancel…", busy: "Cancelling…", danger: true,
  async work(begin) {
    const body = [h("p", {}, "What it has computed is deleted, and the targets keep their rows.", kind === "rebuild" && " The definitions that it replaced come back.")];
    if (!await ask({ title: `Cancel the ${kind}?`, body, confirm: `Cancel ${kind}`, decline: "Let it run", danger: true })) return;
    begin();
    return send(`CANCEL ${kind.toUpperCase()} ${quoteName(name)}`);
  },
});

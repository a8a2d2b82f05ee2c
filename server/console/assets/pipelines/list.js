// The page that lists the pipelines.
import * as api from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { bytes, count, plural, rate } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { empty, numberHeading, pipelineLink, pollProblem, table } from "../lib/widgets.js";
import { sparkline } from "./chart.js";
import { tasks } from "./progress.js";
import { badge, lag, latency, rates, recentRate, rowsRead } from "./status.js";

/** @typedef {{pipeline: Api.Pipeline, readings: {time: number, read: number, written: number}[]}} Entry */

const readingsKept = 30;

/** @type {import("../main.js").Page} */
export function listPage(root, signal) {
  /** @type {Entry[] | undefined} */
  let entries;

  async function load() {
    const pipelines = await api.pipelines();
    const earlier = new Map(entries?.map(({ pipeline, readings }) => [pipeline.name, readings]));
    entries = pipelines.map((pipeline) => {
      const reading = { time: performance.now(), read: rowsRead(pipeline), written: pipeline.target.written };
      // A pipeline that is still loading its state has no sources, and no counts to measure a rate from.
      const readings = pipeline.sources.length > 0 ? [...(earlier.get(pipeline.name) ?? []), reading] : [];
      return { pipeline, readings: readings.slice(-readingsKept) };
    });
  }

  poll(signal, 2000, load, (problem) => render(root,
    h("div.heading", {},
      h("h1", {}, "Pipelines"),
      h("span.muted", {}, !problem && summary(entries ?? [])),
      h("div.actions", {}, Boolean(entries?.length) && h("a.button.primary", { href: "#/new" }, "New pipeline"))),
    pollProblem(problem),
    entries && (entries.length > 0 ? listing(entries, Boolean(problem)) : welcome())));
}

/** @param {Entry[]} entries */
function summary(entries) {
  const states = entries.map(({ pipeline }) => pipeline.state);
  return [...new Set(states)].sort().map((state) => `${states.filter((s) => s === state).length} ${state}`).join(" · ");
}

/**
 * @param {Entry[]} entries
 * @param {boolean} isStale
 */
function listing(entries, isStale) {
  const numbers = ["Read", "Written", "Lag", "Latency", "State", "Dead letters"].map(numberHeading);
  return h("div.card.pipelines", {}, table("Pipelines", ["Pipeline", "Status", "Trend", ...numbers], entries.map((entry) => row(entry, isStale))));
}

/**
 * @param {Entry} entry
 * @param {boolean} isStale
 */
function row({ pipeline, readings }, isStale) {
  const { name, loading, reason, warnings, sources, target, workers } = pipeline;
  const now = recentRate(readings);
  /** @param {string} text */
  const counted = (text) => (loading ? "–" : text);
  /** @type {(perSecond: number | undefined, total: number) => import("../lib/dom.js").View} */
  const flow = (perSecond, total) =>
    h("td.number", {}, perSecond === undefined ? "–" : rate(perSecond), h("small", {}, counted(count(total))));
  return h("tr", { key: name },
    h("td", {},
      h("a.name", { href: pipelineLink(name) }, name),
      h("small", {}, `${sources.map((source) => source.name).join(", ")} → ${target.name}`),
      tasks(pipeline).map((task) => h("p.reason", {}, task)),
      reason && h("p.reason", { class: pipeline.state === "failed" ? "bad" : "warn" }, reason),
      warnings?.map((warning) => h("p.reason.warn", {}, warning))),
    h("td", {}, badge(pipeline, isStale), workers && h("small", {}, plural(workers.length, "worker"))),
    h("td", {}, sparkline(rates(readings).map(({ read }) => read))),
    flow(now?.read, rowsRead(pipeline)),
    flow(now?.written, target.written),
    h("td.number", {}, counted(count(lag(pipeline)))),
    h("td.number", {}, latency(pipeline)),
    h("td.number", {}, counted(bytes(pipeline.state_bytes))),
    h("td.number", { class: pipeline.dead_letters > 0 ? "warn" : "muted" }, counted(count(pipeline.dead_letters))));
}

function welcome() {
  return empty("No pipelines yet",
    h("p", {}, "A pipeline joins Kafka topics and writes the rows to ClickHouse. The form reads your topics and writes the SQL for you."),
    h("div.actions", {},
      h("a.button.primary", { href: "#/new" }, "Start with the form"),
      h("a.button", { href: "#/sql" }, "Write SQL")),
    h("p", {}, "Or send a file that you already have:"),
    h("pre", {}, `curl --data-binary @pipeline.sql ${new URL("v1/sql", location.href)}`));
}

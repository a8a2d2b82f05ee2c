// The page of one pipeline.
import * as api from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { card, copyButton, empty, pollProblem } from "../lib/widgets.js";
import { codeBlock } from "../sql/highlight.js";
import { actionsOf } from "./actions.js";
import { charts } from "./chart.js";
import { gaps } from "./gaps.js";
import { graph } from "./graph.js";
import { alerts, heading } from "./heading.js";
import { letterPager } from "./letter_pager.js";
import { deadLetters } from "./letters.js";
import { job, snapshots } from "./progress.js";
import { replicationSlots } from "./slots.js";
import { tallies } from "./tallies.js";
import { unmatched } from "./unmatched.js";
import { waits } from "./waits.js";
import { workers } from "./workers.js";

/** @import { Problem } from "../lib/http.js" */

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {string} name
 */
export function pipelinePage(root, signal, name) {
  /** @type {Api.Pipeline | undefined} */
  let pipeline;
  /** @type {Api.Sample[]} */
  let history = [];
  /** @type {Problem | undefined} */
  let problem;
  /** @type {import("./chart.js").Cursor} */
  const cursor = {
    move(at) {
      cursor.at = at;
      draw();
    },
  };
  const letters = letterPager(name, draw);

  async function load() {
    [pipeline, history] = await Promise.all([api.pipeline(name), api.history(name)]);
    letters.follow(pipeline);
  }

  const refresh = poll(signal, 2000, load, (found) => {
    problem = found;
    draw();
  });
  const actions = actionsOf(draw, refresh);

  function leave() {
    if (!signal.aborted) location.hash = "#/";
  }

  // Each part keeps its place among its siblings, and so any focus, whether or not the others are there.
  function draw() {
    if (problem?.status === 404) {
      render(root, empty(`There is no pipeline named ${name}`,
        h("p", {}, "It may have been dropped."), h("a.button", { href: "#/" }, "Go to the pipelines")));
      return;
    }
    const isCounted = Boolean(pipeline?.sources.length);
    render(root, pipeline && heading(pipeline, Boolean(problem), actions, leave), pollProblem(problem), actions.outcome("heading"), pipeline && h("div.stack", {},
      alerts(pipeline),
      job(pipeline, actions),
      snapshots(pipeline),
      pipeline.graph?.length ? h("section.card", {}, graph(pipeline.graph, isCounted)) : null,
      charts(history.map((sample) => ({ ...sample, time: Date.parse(sample.time) })), cursor),
      workers(pipeline),
      isCounted && h("div.columns", {}, tallies(pipeline), h("div.stack", {}, unmatched(pipeline), waits(pipeline))),
      replicationSlots(pipeline),
      gaps(pipeline, actions),
      !pipeline.loading && deadLetters(pipeline, letters, actions),
      h("div.columns.definition", {},
        card("SQL", copyButton(pipeline.sql ?? ""), codeBlock(pipeline.sql ?? "")),
        card("Plan", copyButton(pipeline.plan ?? ""), h("pre.code.plan", { tabindex: 0 }, pipeline.plan)))));
  }
}

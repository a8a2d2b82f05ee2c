// The ranges of event time in which a pipeline's rows are in question.
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, instant, plural } from "../lib/format.js";
import { card, numberHeading, remark, table } from "../lib/widgets.js";
import { quoteName } from "../sql/quote.js";
import { send } from "./actions.js";
import { isUnderWay } from "./progress.js";

/** @import { Action, Actions } from "./actions.js" */

/**
 * @param {Api.Pipeline} pipeline
 * @param {Actions} actions
 */
export function gaps({ name, gaps = [], job }, actions) {
  if (gaps.length === 0) return null;
  const buttons = isUnderWay(job) ? `Its ${job?.kind} is under way` : h("div.actions", {}, actions.button(repair(name, gaps)), actions.button(forget(name, gaps)));
  return card("Gaps", buttons,
    actions.outcome("gaps"),
    remark("Rows of these times may be missing or wrong."),
    h("div.gaps", {}, table("Gaps", ["From (UTC)", "To (UTC)", "Found by", "Cause", numberHeading("Rows")], gaps.map(row))));
}

/** @param {Api.Gap} gap */
function row({ from, to, stage, cause, rows }) {
  return h("tr", { key: `${stage}/${cause}/${from}` },
    h("td", {}, instant(from)),
    h("td", {}, instant(to)),
    h("td", {}, stage),
    h("td", {}, cause),
    h("td.number", {}, count(rows)));
}

/** @type {(name: string, gaps: Api.Gap[]) => Action} */
const repair = (name, gaps) => ({
  area: "gaps", caption: "Repair…", busy: "Preparing…",
  async work(begin) {
    const statement = `REPAIR PIPELINE ${quoteName(name)} GAPS`;
    const page = location.hash;
    begin();
    const estimate = await send(`EXPLAIN ${statement}`);
    const body = estimate.flatMap((text) => text.split("\n")).map((line) => h("p", {}, line));
    if (location.hash === page && await ask({ title: `Repair ${plural(gaps.length, "gap")}?`, body, confirm: "Repair gaps" })) await send(statement);
  },
});

/** @type {(name: string, gaps: Api.Gap[]) => Action} */
const forget = (name, gaps) => ({
  area: "gaps", caption: "Forget…", busy: "Forgetting…", danger: true,
  async work(begin) {
    const body = [h("p", {}, "This only clears the list. The rows of these times stay as they are.")];
    if (!await ask({ title: `Forget ${plural(gaps.length, "gap")}?`, body, confirm: "Forget gaps", danger: true })) return;
    begin();
    return send(`PURGE GAPS FOR ${quoteName(name)}`);
  },
});

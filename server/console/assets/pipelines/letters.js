// The records and rows that a pipeline set aside.
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, instant, plural } from "../lib/format.js";
import { card, pollProblem, remark } from "../lib/widgets.js";
import { quoteName } from "../sql/quote.js";
import { send } from "./actions.js";

/**
 * @import { Action, Actions } from "./actions.js"
 * @import { LetterPager } from "./letter_pager.js"
 */

/** How much of a long text shows until it is opened. */
const previewLength = 160;

/**
 * @param {Api.Pipeline} pipeline
 * @param {LetterPager} pager
 * @param {Actions} actions
 */
export function deadLetters(pipeline, pager, actions) {
  const hasAny = pipeline.dead_letters > 0;
  const account = accountFor(pipeline);
  return card("Dead letters", hasAny && h("div.actions", {}, actions.button(retry(pipeline)), actions.button(purge(pipeline))),
    actions.outcome("letters"),
    account && remark(account),
    hasAny && pollProblem(pager.shown.problem),
    hasAny && h("div.letters", {}, groups(pipeline, pager), page(pager)));
}

/**
 * Says why there are fewer letters than rejected rows, which the counts above would otherwise belie.
 * @param {Api.Pipeline} pipeline
 */
function accountFor({ sources, stages, dead_letters: kept, dead_letters_total: total, dead_letters_dropped: dropped }) {
  const removed = total - kept - dropped;
  const gone = [removed > 0 && `${count(removed)} retried or purged`, dropped > 0 && `${count(dropped)} dropped by max_dead_letters`].filter(Boolean);
  if (gone.length > 0) return `Of ${count(total)} set aside: ${count(kept)} kept, ${gone.join(", ")}.`;
  if (kept > 0) return "";
  const hasRejected = [...sources, ...stages].some(({ tallies }) => tallies?.some(({ rejected }) => rejected > 0))
    || stages.some(({ sides, groups }) => groups?.late || sides?.some((side) => side.set_aside > 0));
  return hasRejected ? "The rejected rows will be here after the next commit." : "Nothing has been set aside.";
}

/**
 * @param {Api.Pipeline} pipeline
 * @param {LetterPager} pager
 */
function groups({ dead_letters: kept }, { shown, pick }) {
  /** @type {(reason: string, caption: string, letters: number) => import("../lib/dom.js").View} */
  const choice = (reason, caption, letters) => h("li", { key: reason },
    h("button", { "aria-pressed": String(reason === shown.reason), onclick: () => pick(reason) }, h("b", {}, count(letters)), " ", h("span", {}, caption)));
  // In the order of their reasons, the groups do not change places under the focus as they grow.
  const sorted = shown.groups.groups.toSorted((a, b) => a.reason.localeCompare(b.reason));
  return h("ul.reasons", { "aria-label": "Reasons" },
    choice("", "of any reason", kept),
    sorted.map((group) => choice(group.reason, group.reason, group.count)),
    shown.groups.ungrouped > 0 && h("li.remark", { key: "\0" }, `${count(shown.groups.ungrouped)} not grouped`));
}

/** @param {LetterPager} pager */
function page({ shown, newer, older }) {
  if (!shown.page) return remark("Loading…");
  return h("div.page", {},
    h("ol", { "aria-label": "Letters" }, shown.page.dead_letters.map(item)),
    h("div.toolbar", {},
      h("button.small", { "aria-disabled": shown.trail.length === 0 && "true", onclick: newer }, "Newer"),
      h("button.small", { "aria-disabled": !shown.page.next && "true", onclick: older }, "Older"),
      h("span.muted", { role: "status" }, `Page ${shown.trail.length + 1}`)));
}

/**
 * @param {Api.DeadLetter} letter
 * @param {number} index
 * @param {Api.DeadLetter[]} all
 */
function item({ time, source, topic, partition, offset, reason, record, record_base64, truncated, row }, index, all) {
  // The rows of one record have the same place.
  const earlier = all.slice(index + 1).filter((other) => other.offset === offset && other.partition === partition).length;
  return h("li", { key: `${time}/${source}/${topic}/${partition}/${offset}/${earlier}` },
    h("small", {}, `${instant(time)} UTC · ${source}, ${topic ? `${topic}, ` : ""}partition ${partition}, offset ${offset}`),
    folded("p", reason, 2 * previewLength),
    folded("code", record ?? record_base64 ?? row ?? "", previewLength),
    record_base64 && h("small", {}, "In base64, as it is not UTF-8."),
    truncated && h("small", {}, "Only its start is shown. braid.dead_letters has more."));
}

/**
 * @param {string} tag
 * @param {string} text
 * @param {number} length
 */
function folded(tag, text, length) {
  if (text.length <= length) return h(tag, {}, text);
  return h("details", {},
    h("summary", {}, h(tag, {}, `${[...text].slice(0, length).join("")}…`)),
    h("pre", { tabindex: 0 }, text));
}

/** @type {(pipeline: Api.Pipeline) => Action} */
const retry = ({ name, dead_letters: kept }) => ({
  area: "letters", caption: "Retry…", busy: "Retrying…",
  async work(begin) {
    const body = [h("p", {}, "The pipeline restarts and tries each letter, whatever its reason. One that fails again stays. If you have repaired their time since, purge them instead, or their rows are written twice.")];
    if (!await ask({ title: `Retry ${plural(kept, "dead letter")}?`, body, confirm: "Retry letters" })) return;
    begin();
    return send(`RETRY DEAD LETTERS FOR ${quoteName(name)}`);
  },
});

/** @type {(pipeline: Api.Pipeline) => Action} */
const purge = ({ name, dead_letters: kept }) => ({
  area: "letters", caption: "Purge…", busy: "Purging…", danger: true,
  async work(begin) {
    const body = [h("p", {}, "This deletes all the pipeline's letters for good, whatever their reason. Its counts of rejected rows stay.")];
    if (!await ask({ title: `Purge ${plural(kept, "dead letter")}?`, body, confirm: "Purge letters", danger: true })) return;
    begin();
    return send(`PURGE DEAD LETTERS FOR ${quoteName(name)}`);
  },
});

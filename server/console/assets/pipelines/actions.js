// The buttons that change a pipeline. One works at a time, says so meanwhile, and leaves its outcome beside it.
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { asProblem } from "../lib/http.js";
import { problemBox } from "../lib/widgets.js";

/**
 * @import { Problem } from "../lib/http.js"
 * @typedef {object} Action
 * @property {string} area the part of the page that shows its outcome
 * @property {string} caption
 * @property {string} busy its caption while it works
 * @property {(begin: () => void) => Promise<string[] | void>} work calls begin once the user has agreed, and gives what there is to tell
 * @property {boolean} [danger]
 * @typedef {ReturnType<typeof actionsOf>} Actions
 */

/**
 * @param {() => void} draw
 * @param {() => Promise<void>} refresh
 */
export function actionsOf(draw, refresh) {
  /** @type {Action | undefined} */
  let working;
  let isTaken = false;
  /** @type {{area: string, told?: string[] | void, problem?: Problem} | undefined} */
  let last;

  /** @param {Action} action */
  async function run(action) {
    if (isTaken) return;
    [isTaken, last] = [true, undefined];
    const begin = () => {
      working = action;
      draw();
    };
    const outcome = await action.work(begin).then((told) => ({ told }), (error) => ({ problem: asProblem(error) }));
    // The button stays busy until the page shows what it has done.
    if (working) await refresh();
    [working, isTaken, last] = [undefined, false, { area: action.area, ...outcome }];
    draw();
  }

  return {
    /** The action that is under way. */
    working: () => working,

    /**
     * A busy button is not disabled, which would take the focus from it.
     * @param {Action} action
     */
    button: (action) => h("button", { class: action.danger && "bad", "aria-disabled": working && "true", onclick: () => run(action) },
      working?.area === action.area && working.caption === action.caption ? working.busy : action.caption),

    /** @param {string} area */
    outcome: (area) => h("div.outcome", { role: "status" },
      last?.area === area && [problemBox(last.problem), ...(last.told ?? []).map((text) => h("p.callout.plain", {}, text))]),
  };
}

/**
 * Runs a statement to its end, even if the user leaves the page, and gives its notices and text.
 * @param {string} sql
 */
export async function send(sql) {
  const told = [];
  for await (const { notice, text } of api.execute(sql, false, new AbortController().signal)) {
    told.push(notice?.text ?? text ?? "");
  }
  return told.filter(Boolean);
}

// Runs one script at a time, and holds what it has said so far.
import * as api from "../lib/api.js";
import { asProblem } from "../lib/http.js";
import { isSorted, sorted } from "./order.js";

/**
 * @typedef {{current: Map<string, string[]>, recent: string[][]}} Changes the rows by their _row, and the last changes with their signs
 * @typedef {{columns: Api.Column[], rows: string[][], changes?: Changes, title?: string}} Result
 * @typedef {{change?: Api.Change, result?: Result, text?: string, notice?: Api.Notice}} Output
 */

/** A query on a topic never ends by itself, so a run is stopped when a result has this many rows. */
export const rowLimit = 500;

/** An aggregate or a ranking may have this many rows, since its first ones are wrong until all its input is read. */
export const sortedRowLimit = 10000;

/** How many changes of a changing result are shown. */
const changeLimit = 100;

/** @param {Result} result */
export const rowsOf = ({ columns, rows, changes }) => (changes ? sorted([...changes.current.values()], columns) : rows);

export class Run {
  /** @type {"running" | "done" | "stopped" | "capped" | "failed"} */
  state = "running";
  /** @type {Output[]} */
  outputs = [];
  /** @type {import("../lib/http.js").Problem | undefined} */
  problem;
  /** @type {Api.QueryCounts | undefined} those of its last query */
  counts;
  /** Set once nobody is there to see its rows. */
  #abandoned = false;
  #stopper = new AbortController();
  /** @type {Result[]} those that have begun and not ended */
  #open = [];
  /** @type {Result | undefined} the one that rows arrive for */
  #result;

  /**
   * @param {string} sql
   * @param {boolean} preview whether to apply nothing
   */
  constructor(sql, preview) {
    this.sql = sql;
    this.preview = preview;
  }

  /**
   * Resolves when the script ends, however it does.
   * @param {() => void} changed called a few times a second at most while output arrives
   */
  async start(changed) {
    /** @type {number | undefined} */
    let timer;
    /** @param {Event} event */
    const warn = (event) => this.applying && event.preventDefault();
    addEventListener("beforeunload", warn);
    try {
      for await (const event of api.execute(this.sql, this.preview, this.#stopper.signal)) {
        this.#take(event);
        timer ??= setTimeout(() => {
          timer = undefined;
          changed();
        }, 100);
      }
      this.#end("done");
    } catch (error) {
      const problem = asProblem(error);
      if (this.state === "running") this.problem = problem;
      this.#end("failed");
    }
    removeEventListener("beforeunload", warn);
  }

  /** Whether the server may be in the middle of applying it, which a stop would cut short. */
  get applying() {
    return !this.preview && this.state === "running" && this.outputs.length === 0;
  }

  stop() {
    this.#end("stopped");
    this.#stopper.abort();
  }

  /** Stops its queries, but lets what it applies be finished. */
  abandon() {
    this.#abandoned = true;
    if (this.preview || this.#result) this.stop();
  }

  /** @param {Api.Event} event */
  #take({ begin, switch: number, row, end, counts, ...output }) {
    if (counts) this.counts = counts;
    if (this.state === "capped") {
      // The rows came ahead of their counts, which are worth the wait.
      if (counts?.read || end) this.stop();
    } else if (begin && this.#abandoned) {
      this.stop();
    } else if (begin) {
      this.counts = undefined;
      const columns = begin.filter(({ bookkeeping }) => !bookkeeping);
      this.#result = { columns, rows: [], changes: columns.length < begin.length ? { current: new Map(), recent: [] } : undefined };
      this.outputs.push({ result: this.#result });
      if (this.#open.push(this.#result) > 1) this.#open.forEach((result, i) => (result.title = `Output ${i + 1}`));
    } else if (number) {
      this.#result = this.#open[number - 1];
    } else if (row && this.#result?.changes) {
      this.#apply(this.#result.changes, row, isSorted(this.#result.columns) ? sortedRowLimit : rowLimit);
    } else if (row) {
      if (this.#result?.rows.length === rowLimit) this.#end("capped");
      else this.#result?.rows.push(row);
    } else if (end) {
      this.#open = [];
    } else if (!counts) {
      this.outputs.push(output);
    }
  }

  /**
   * @param {Changes} changes
   * @param {string[]} change the values, then _row, _version and _deleted
   * @param {number} limit
   */
  #apply({ current, recent }, change, limit) {
    const values = change.slice(0, -3);
    const [id, , deleted] = change.slice(-3);
    if (deleted === "true") current.delete(id);
    else if (current.size < limit) current.set(id, values);
    else return this.#end("capped");
    if (recent.unshift([deleted === "true" ? '"−"' : '"+"', ...values]) > changeLimit) recent.pop();
  }

  /** @param {Run["state"]} state */
  #end(state) {
    if (this.state !== "running") return;
    this.state = state;
    if (state === "capped" && !this.counts) this.#stopper.abort();
  }
}

// The form's state: the design, the lists to pick from, and the changes that need the server.
import * as api from "../lib/api.js";
import { asProblem } from "../lib/http.js";
import { fixesFor, fixTarget, tableColumns, topicFields } from "./calls.js";
import { columnOf, freeName, isTopic, neededOf, newSource } from "./design.js";
import { targetOf } from "./result.js";
import { storeDesign } from "./stored.js";
import { fittingDefinitions, suggestKey, suggestNames, suggestTime } from "./suggest.js";

/**
 * @import { Problem } from "../lib/http.js"
 * @import { Run } from "../sql/run.js"
 * @import { Fix } from "./calls.js"
 * @import { NewConnection } from "./connection.js"
 * @import { Design, Side, Source } from "./design.js"
 */

/**
 * @template T
 * @typedef {{items?: T[], problem?: Problem}} Listing neither while it loads
 */

/** @type {<T>(fetching: Promise<T[]>) => Promise<Listing<T>>} */
const listingOf = (fetching) => fetching.then((items) => ({ items }), (error) => ({ problem: asProblem(error) }));

/** @type {(table: Api.Table, system: string) => string} as the catalog spells what a definition reads */
export const tableName = ({ database, name }, system) =>
  [database, name].map((part) => (system === "postgres" && /[."]/.test(part) ? `"${part.replaceAll('"', '""')}"` : part)).join(".");

/** @type {(table: Api.Table) => string} as the option table takes it for ClickHouse */
const inBackticks = ({ database, name }) =>
  [database, name].map((part) => (/^[A-Za-z_]\w*$/.test(part) ? part : `\`${part.replace(/[`\\]/g, "\\$&")}\``)).join(".");

export class Form {
  /** @type {Api.Catalog | undefined} */
  catalog;
  /** @type {Problem | undefined} */
  problem;
  /** @type {Map<string, Listing<Api.Topic>>} */
  topics = new Map();
  /** @type {Map<string, Listing<Api.Table>>} */
  tables = new Map();
  /** @type {Record<Side, {problem?: Problem, stopper?: AbortController}>} the reading of each side's columns */
  readings = { left: {}, right: {} };
  /** @type {Listing<Fix> & {busy?: boolean, applied?: boolean}} what the existing table needs */
  fixes = {};
  /** @type {NewConnection | undefined} */
  adding;
  /** @type {Run | undefined} the preview, or the creation */
  run;
  /** @type {(() => void) | undefined} set while the form is on the screen */
  draw;
  #discarded = false;

  /** @param {Design} design */
  constructor(design) {
    this.design = design;
  }

  /** Follows every change, by the user or by a reply. */
  changed() {
    this.#settle();
    this.draw?.();
  }

  /** After this, replies that are still on their way neither show nor are stored. */
  discard() {
    this.#discarded = true;
    this.draw = undefined;
    this.run?.stop();
  }

  /** Works out what follows from the choices, and stores them. */
  #settle() {
    const { design, catalog } = this;
    // A design that is being created stays as it was sent, though its names are by now taken.
    if (!catalog || this.#discarded || (this.run?.state === "running" && !this.run.preview)) return;
    for (const side of /** @type {Side[]} */ (["left", "right"])) {
      const source = design[side];
      const fitting = source.chosen === "" ? [] : fittingDefinitions(design, source, catalog.relations);
      source.definition = fitting.find(({ name }) => name === source.chosen) ?? fitting[0];
      source.needed = neededOf(design, side);
    }
    suggestNames(design, catalog.pipelines, (this.tables.get(design.target.connection)?.items ?? []).map(({ name }) => name));
    storeDesign(design);
  }

  /** Fetches afresh all that comes from the server, and keeps the user's choices. */
  async load() {
    await this.loadCatalog();
    const { left, right, target } = this.design;
    await Promise.all([...new Set([left.connection, right.connection, target.connection])].map(async (connection) => {
      await this.#list(connection);
      if (connection === left.connection) this.#read("left");
      if (connection === right.connection) this.#read("right");
      if (connection === target.connection) this.#refreshTarget();
    }));
  }

  async loadCatalog() {
    this.problem = await api.catalog().then((catalog) => void (this.catalog = catalog), asProblem);
    this.changed();
  }

  /** @param {string[]} systems */
  connections(systems) {
    return (this.catalog?.connections ?? []).filter(({ system }) => systems.includes(system));
  }

  /** @param {string} connection */
  #systemOf(connection) {
    return this.catalog?.connections.find(({ name }) => name === connection)?.system ?? "";
  }

  /** @param {string} connection */
  async #list(connection) {
    if (this.#systemOf(connection) === "kafka") this.topics.set(connection, await listingOf(api.topics(connection)));
    else this.tables.set(connection, await listingOf(api.tables(connection)));
    this.changed();
  }

  /**
   * @param {Side | "target"} place
   * @param {string} name
   */
  pickConnection(place, name) {
    if (place === "target") {
      this.design.target.connection = name;
      this.pickTable(undefined);
    } else {
      this.#replace(place, newSource({ name, system: this.#systemOf(name) }));
    }
    this.#list(name);
  }

  /**
   * @param {Side} side
   * @param {string} reads
   * @param {boolean} [follows]
   */
  pickInput(side, reads, follows = this.design[side].follows) {
    const { connection, system } = this.design[side];
    const taken = [this.design[side === "left" ? "right" : "left"], ...(this.catalog?.relations ?? [])].map(({ name }) => name);
    const base = (system === "kafka" ? reads : reads.replace(/^[^.]*\./, "")).replace(/\W/g, "_");
    this.#replace(side, { ...newSource({ name: connection, system }), reads, table: reads, follows, name: base && freeName(base, taken) });
    this.#read(side);
  }

  /**
   * Forgets the choices that were about one side, and no others.
   * @param {Side} side
   * @param {Source} source
   */
  #replace(side, source) {
    const { design } = this;
    /** @param {string} id */
    const stays = (id) => !id.startsWith(`${side}.`);
    this.readings[side].stopper?.abort();
    this.readings[side] = {};
    design[side] = source;
    design.renamed = Object.fromEntries(Object.entries(design.renamed).filter(([id]) => stays(id)));
    design.mapped = design.mapped.filter(({ field }) => stays(field));
    design.totals.groups = design.totals.groups.filter(stays);
    design.totals.sums = design.totals.sums.filter(stays);
  }

  /**
   * Finds a side's columns or, if it has them already, only their values.
   * @param {Side} side
   */
  async #read(side) {
    const source = this.design[side];
    if (!source.reads) return;
    const stopper = new AbortController();
    this.readings[side].stopper?.abort();
    this.readings[side] = { stopper };
    source.loading = source.columns.length === 0;
    this.changed();
    // Arrow keys pick each topic that they pass, and only the last is worth reading.
    await new Promise((resolve) => setTimeout(resolve, 150));
    const listed = this.tables.get(source.connection)?.items?.find((table) => tableName(table, source.system) === source.reads);
    if (listed && source.system === "clickhouse") source.table = inBackticks(listed);
    try {
      const found = await (isTopic(source) ? topicFields(source, stopper.signal) : tableColumns(source, listed?.columns ?? [], stopper.signal));
      if (stopper.signal.aborted) return;
      if (source.loading) Object.assign(source, found, { time: suggestTime(found.columns) });
      for (const column of source.columns) column.examples = found.columns.find(({ name }) => name === column.name)?.examples;
    } catch (error) {
      if (stopper.signal.aborted) return;
      this.readings[side].problem = asProblem(error);
    }
    if (source.loading) this.proposeKey();
    source.loading = false;
    this.changed();
  }

  /** Keeps the keys that still name columns, and suggests one if that leaves none. */
  proposeKey() {
    this.#settle();
    const { design } = this;
    design.keys = design.keys.filter((key) => columnOf(design.left, key.left) && columnOf(design.right, key.right));
    if (design.keys.length === 0) design.keys = [suggestKey(design)];
  }

  /** @param {boolean} isNew */
  async pickKindOfTable(isNew) {
    this.design.target.isNew = isNew;
    this.fixes = {};
    await this.#list(this.design.target.connection);
    this.#refreshTarget();
  }

  /** @param {Api.Table | undefined} table */
  pickTable(table) {
    this.design.target.existing = table;
    this.design.mapped = [];
    this.#checkTable({});
  }

  /** The existing table may have been altered or dropped since it was picked. */
  #refreshTarget() {
    const { target } = this.design;
    const { items } = this.tables.get(target.connection) ?? {};
    if (items) target.existing = items.find(({ database, name }) => database === target.existing?.database && name === target.existing.name);
    this.#checkTable({});
  }

  /** @param {Form["fixes"]} fixes what is known until the server answers */
  async #checkTable(fixes) {
    this.fixes = fixes;
    const { isNew, existing } = this.design.target;
    if (!isNew && existing) Object.assign(fixes, await listingOf(fixesFor(targetOf(this.design))), { busy: false });
    this.changed();
  }

  async fixTable() {
    const { fixes } = this;
    Object.assign(fixes, { busy: true, problem: undefined });
    this.changed();
    const { problem } = await listingOf(fixTarget(targetOf(this.design)));
    if (this.fixes !== fixes) return;
    Object.assign(fixes, { problem, applied: !problem, busy: !problem });
    if (problem) this.changed();
    else this.#checkTable(fixes);
  }
}

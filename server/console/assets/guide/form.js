// The form's state: the design, the lists to pick from, and the changes that need the server.
import * as api from "../lib/api.js";
import { asProblem } from "../lib/http.js";
import { freeName, newDesign, newSource } from "./design.js";
import { guessKey, infer } from "./infer.js";

/**
 * @import { Problem } from "../lib/http.js"
 * @import { Source } from "./design.js"
 */

/**
 * @template T
 * @typedef {{items?: T[], problem?: Problem}} Listing neither while it loads
 */

const sampleSize = 50;

export class Form {
  design = newDesign();
  /** @type {Api.Catalog | undefined} */
  catalog;
  /** @type {Problem | undefined} */
  problem;
  /** @type {Map<string, Listing<Api.Topic>>} */
  topics = new Map();
  /** @type {Map<string, Listing<Api.Table>>} */
  tables = new Map();
  /** Called when a reply has changed the form. */
  changed = () => {};
  /** The names last suggested, which are replaced for as long as the user leaves them alone. */
  #suggested = { pipeline: "", table: "" };

  /** Fetches the catalog and the lists afresh, and keeps the user's choices. */
  async load() {
    this.problem = await api.catalog().then((catalog) => void (this.catalog = catalog), asProblem);
    const { left, right, target } = this.design;
    for (const source of [left, right]) source.connection ||= this.#usual("kafka");
    target.connection ||= this.#usual("clickhouse");
    for (const connection of new Set([left.connection, right.connection])) this.#list(this.topics, connection, api.topics);
    this.listTables();
    this.changed();
  }

  /** @param {string} system */
  connections(system) {
    return (this.catalog?.connections ?? []).filter((connection) => connection.system === system).map(({ name }) => name);
  }

  /** @param {string} system */
  #usual(system) {
    const names = this.connections(system);
    return names.includes(system) ? system : (names[0] ?? "");
  }

  /**
   * @template T
   * @param {Map<string, Listing<T>>} listings
   * @param {string} connection
   * @param {(connection: string) => Promise<T[]>} fetchItems
   */
  async #list(listings, connection, fetchItems) {
    if (!connection) return;
    listings.set(connection, { items: listings.get(connection)?.items });
    listings.set(connection, await fetchItems(connection).then((items) => ({ items }), (error) => ({ problem: asProblem(error) })));
    this.changed();
  }

  listTables() {
    this.#list(this.tables, this.design.target.connection, api.tables);
  }

  /**
   * @param {"left" | "right"} side
   * @param {string} connection
   */
  pickConnection(side, connection) {
    this.#replace(side, newSource(connection));
    this.#list(this.topics, connection, api.topics);
  }

  /**
   * @param {"left" | "right"} side
   * @param {string} topic
   */
  async pickTopic(side, topic) {
    const { design } = this;
    const other = design[side === "left" ? "right" : "left"];
    const taken = [other, ...(this.catalog?.relations ?? [])].map(({ name }) => name);
    const source = { ...newSource(design[side].connection), topic, name: topic && freeName(topic.replace(/\W/g, "_"), taken) };
    this.#replace(side, source);
    if (!topic) return;
    try {
      source.records = await api.sample(source.connection, topic, sampleSize);
      Object.assign(source, infer(source.records));
    } catch (error) {
      source.problem = asProblem(error);
    }
    if (design[side] === source) design.keys = [guessKey(design.left.columns, design.right.columns, design.right.topic)];
    this.changed();
  }

  /**
   * @param {"left" | "right"} side
   * @param {Source} source
   */
  #replace(side, source) {
    const { design } = this;
    design[side] = source;
    design.mapped.clear();
    design.renamed.clear();
    const base = design.left.topic.replace(/\W/g, "_");
    const tables = (this.tables.get(design.target.connection)?.items ?? []).map(({ name }) => name);
    const table = base && freeName(design.right.topic ? `enriched_${base}` : base, tables);
    const pipeline = base && freeName(`${design.right.topic ? "enriched" : "load"}_${base}`, this.catalog?.pipelines ?? []);
    if (design.name === this.#suggested.pipeline) design.name = pipeline;
    if (design.target.name === this.#suggested.table) design.target.name = table;
    this.#suggested = { pipeline, table };
  }
}

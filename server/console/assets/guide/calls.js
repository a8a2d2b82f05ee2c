// What the form asks of the engine, all of it in SQL. Each call throws a Problem if it fails.
import * as api from "../lib/api.js";
import { asProblem, Problem } from "../lib/http.js";
import { quoteName } from "../sql/quote.js";
import { optionList } from "./write.js";

/**
 * @import { Column, Source } from "./design.js"
 * @typedef {{statement: string, required: boolean}} Fix
 */

/**
 * Runs a script to its end, and gives the rows of its result.
 * @param {string} sql
 * @param {{apply?: boolean, signal?: AbortSignal}} [options]
 * @returns {Promise<any[][]>}
 */
async function rowsOf(sql, { apply = false, signal = new AbortController().signal } = {}) {
  const rows = [];
  try {
    for await (const { row } of api.execute(sql, !apply, signal)) if (row) rows.push(row.map((json) => JSON.parse(json)));
  } catch (error) {
    // The user has not seen this SQL, so a place in it would say nothing.
    const { detail: { message, hint }, status } = asProblem(error);
    throw new Problem({ message, hint }, status);
  }
  return rows;
}

/** The fields of an object start open while the tree is no larger than this. */
const smallTree = 24;

/** @type {(source: Source, signal: AbortSignal) => Promise<{columns: Column[], format: string}>} */
export async function topicFields({ connection, reads }, signal) {
  const rows = await rowsOf(`SHOW FIELDS FROM ${quoteName(connection)}.${quoteName(reads)}`, { signal });
  const columns = rows.map(([name, type, path, depth, present, examples]) =>
    ({ name, type, path, depth, present, examples, use: depth === 0, open: rows.length <= smallTree }));
  return { columns, format: rows[0]?.at(-1) ?? "json" };
}

/**
 * @param {Source} source
 * @param {Api.Column[]} listed its columns, as the database spells them
 * @param {AbortSignal} signal
 * @returns {Promise<{columns: Column[], ownKey: string[]}>}
 */
export async function tableColumns({ connection, reads, table, follows }, listed, signal) {
  // A table that is read whole needs some key, though which does not matter to its columns.
  const plain = listed.find(({ type }) => !/array|map|tuple|json|\[\]/i.test(type));
  const key = follows || !plain ? "" : `(PRIMARY KEY (${quoteName(plain.name)})) `;
  const options = optionList({ connection, table, refresh: !follows && "1 hour" });
  const name = quoteName(`${connection}: ${reads}`);
  const rows = await rowsOf(`CREATE TABLE ${name} ${key}WITH (${options}); DESCRIBE TABLE ${name}`, { signal });
  return {
    columns: rows.map(([name, type]) => ({ name, type, use: true })),
    ownKey: rows.filter(([, , note]) => note.includes("primary key")).map(([name]) => name),
  };
}

/** @type {(target: string) => Promise<Fix[]>} */
export const fixesFor = async (target) => (await rowsOf(`EXPLAIN FIX TARGET ${target}`)).map(([statement, required]) => ({ statement, required }));

/** @param {string} target */
export const fixTarget = (target) => rowsOf(`FIX TARGET ${target}`, { apply: true });

/**
 * Stores a connection, once it has been seen to work.
 * @param {string} name
 * @param {string} definition
 */
export async function addConnection(name, definition) {
  await rowsOf(`${definition}; VALIDATE CONNECTION ${quoteName(name)}`);
  await rowsOf(definition, { apply: true });
}

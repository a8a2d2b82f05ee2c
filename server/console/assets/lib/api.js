// The routes of the HTTP API. Each throws a Problem if it fails.
import { Problem, request } from "./http.js";
import { members } from "./json.js";

const cutOff = () => new Problem({ message: "The connection to the server broke before its reply was complete." }, 0);

/**
 * @param {string} path
 * @param {Parameters<typeof request>[1]} [options]
 */
async function get(path, options) {
  const response = await request(`v1/${path}`, options);
  return response.json().catch(() => Promise.reject(cutOff()));
}

/**
 * A status takes the server no time, so a slow one shows that it hangs. In the end a new connection is tried.
 * @param {string} path
 */
const getStatus = (path) => get(path, { patience: 5000, signal: AbortSignal.timeout(60_000) });

const segment = encodeURIComponent;

/** @type {() => Promise<Api.Pipeline[]>} */
export const pipelines = async () => (await getStatus("pipelines")).pipelines ?? [];

/** @type {(name: string) => Promise<Api.Pipeline>} */
export const pipeline = (name) => getStatus(`pipelines/${segment(name)}`);

/** @type {(name: string) => Promise<Api.Sample[]>} */
export const history = async (name) => (await getStatus(`pipelines/${segment(name)}/history`)).samples ?? [];

/** @type {(name: string, limit: number, reason: string, before: string) => Promise<Api.DeadLetterList>} */
export const deadLetters = (name, limit, reason, before) =>
  get(`pipelines/${segment(name)}/dead-letters?${new URLSearchParams({ limit: String(limit), reason, before })}`);

/** @type {(name: string) => Promise<Api.LetterGroups>} */
export const deadLetterGroups = (name) => get(`pipelines/${segment(name)}/dead-letters/groups`);

/** @type {(name: string, action: "pause" | "resume" | "drop" | "force-drop") => Promise<unknown>} */
export const control = (name, action) =>
  action === "drop" || action === "force-drop"
    ? request(`v1/pipelines/${segment(name)}${action === "drop" ? "" : "?force=true"}`, { method: "DELETE" })
    : request(`v1/pipelines/${segment(name)}/${action}`, { method: "POST" });

/** @type {() => Promise<Api.Catalog>} */
export async function catalog() {
  const found = await get("catalog");
  return { connections: found.connections ?? [], relations: found.relations ?? [], pipelines: found.pipelines ?? [] };
}

/** @type {(connection: string) => Promise<Api.Topic[]>} */
export const topics = async (connection) => (await get(`connections/${segment(connection)}/topics`)).topics ?? [];

/** @type {(connection: string) => Promise<Api.Table[]>} */
export const tables = async (connection) => (await get(`connections/${segment(connection)}/tables`)).tables ?? [];

/**
 * Runs a script and yields its output as it arrives, until it is done or signal stops it.
 * @param {string} sql
 * @param {boolean} preview whether to apply nothing
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Api.Event>}
 */
export async function* execute(sql, preview, signal) {
  const headers = { Accept: "application/vnd.braid.events+jsonl", "Content-Type": "application/sql" };
  const response = await request(`v1/sql?name=console&counts=true${preview ? "&preview=true" : ""}`, { method: "POST", body: sql, headers, signal });
  for await (const line of lines(response)) {
    if (signal.aborted) return;
    /** @type {Api.Event} */
    const event = JSON.parse(line);
    if (event.error) throw new Problem(event.error);
    if (event.done) return;
    yield event.row ? { row: members(members(line)[0][1]).map(([, json]) => json) } : event;
  }
  throw cutOff();
}

/** @param {Response} response */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  while (reader) {
    const { value } = await reader.read().catch(() => Promise.reject(cutOff()));
    if (value === undefined) return;
    const parts = (partial + value).split("\n");
    partial = parts.pop() ?? "";
    yield* parts.filter(Boolean);
  }
}

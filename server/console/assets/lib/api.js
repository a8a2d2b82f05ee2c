// The routes of the HTTP API. Each throws a Problem if it fails.
import { Problem, request } from "./http.js";
import { members } from "./json.js";

const cutOff = () => new Problem({ message: "The connection to the server broke before its reply was complete." }, 0);

/** @param {string} path */
async function get(path) {
  const response = await request(`v1/${path}`);
  return response.json().catch(() => Promise.reject(cutOff()));
}

const segment = encodeURIComponent;

/** @type {() => Promise<Api.Pipeline[]>} */
export const pipelines = async () => (await get("pipelines")).pipelines ?? [];

/** @type {(name: string) => Promise<Api.Pipeline>} */
export const pipeline = (name) => get(`pipelines/${segment(name)}`);

/** @type {(name: string) => Promise<Api.Sample[]>} */
export const history = async (name) => (await get(`pipelines/${segment(name)}/history`)).samples ?? [];

/** @type {(name: string, limit: number) => Promise<Api.DeadLetter[]>} */
export const deadLetters = async (name, limit) =>
  (await get(`pipelines/${segment(name)}/dead-letters?limit=${limit}`)).dead_letters ?? [];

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

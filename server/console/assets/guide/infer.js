// Guesses columns, the time and join keys from a few records. The user sees and can correct every guess.
import { isObject, members, unquote } from "../lib/json.js";
import { canName } from "../sql/quote.js";

/** @typedef {{name: string, type: string, use: boolean, values: string[]}} Column with its sampled values as JSON, but for nulls */

export const types = [
  "STRING", "BIGINT", "BIGINT UNSIGNED", "INT", "DOUBLE", "DECIMAL(18,2)", "DECIMAL(38,9)", "DECIMAL(38,0)",
  "BOOLEAN", "TIMESTAMP", "TIMESTAMP(3)", "TIMESTAMP(9)", "DATE", "UUID", "BYTES",
];

const timeName = /(^|[_.@-])(ts|time|timestamp|datetime|at)(_[mun]?s)?$/i;
const camelTimeName = /[a-z](At|Time|Timestamp)$/;
const timeText = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?$/;

/**
 * @param {Api.Record[]} records
 * @returns {{columns: Column[], time: string, notes: string[]}} notes say what to know about the guesses
 */
export function infer(records) {
  const values = records.flatMap(({ value }) => (value === null ? [] : [value]));
  const objects = values.filter(isObject);
  /** @type {Map<string, {name: string, values: string[]}>} */
  const fields = new Map();
  /** @type {Set<string>} */
  const notes = new Set();
  for (const [name, json] of objects.flatMap(members)) {
    const field = fields.get(name.toLowerCase()) ?? { name, values: [] };
    fields.set(name.toLowerCase(), field);
    if (field.name !== name) notes.add(`${field.name} and ${name} differ only in case, so they are one column.`);
    if (json !== "null") field.values.push(json);
  }
  if (objects.length < values.length) {
    notes.add(`Not a JSON object: ${values.length - objects.length} of the ${values.length} sampled records. Such records become dead letters.`);
  }

  /** @type {Column[]} */
  const columns = [];
  for (const { name, values } of fields.values()) {
    if (!canName(name)) {
      notes.add(`The field ${JSON.stringify(name)} is left out: SQL cannot spell its name.`);
      continue;
    }
    if (values.some((json) => /^[[{]/.test(json))) notes.add(`${name} holds objects or arrays, which a STRING keeps as JSON text.`);
    columns.push({ name, type: typeOf(name, values), use: true, values });
  }
  // A record without the time column would be rejected, so only one that every record has will do.
  const times = columns.filter((column) => isTime(column) && column.values.length >= objects.length);
  const time = times.find(({ name }) => /^@?(ts|time|timestamp|event_?time)$/i.test(name)) ?? times[0];
  return { columns, time: time?.name ?? "", notes: [...notes] };
}

/** @param {Column} column */
export const isTime = ({ type }) => type.startsWith("TIMESTAMP");

/**
 * @param {string} name
 * @param {string[]} values
 */
function typeOf(name, values) {
  if (values.length === 0) return "STRING";
  if (values.every((json) => json === "true" || json === "false")) return "BOOLEAN";
  if (values.every((json) => /^[-\d]/.test(json))) return numberType(name, values);
  const texts = values.map(unquote);
  if (texts.every((text) => timeText.test(text))) return texts.some((text) => /\.\d{7}/.test(text)) ? "TIMESTAMP(9)" : "TIMESTAMP";
  if (texts.every((text) => /^\d{4}-\d\d-\d\d$/.test(text))) return "DATE";
  if (texts.every((text) => /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text))) return "UUID";
  return "STRING";
}

/**
 * @param {string} name
 * @param {string[]} values
 */
function numberType(name, values) {
  // Since 2001, an epoch has had 10, 13, 16 or 19 digits.
  const epochs = values.every((json) => /^[12]\d{9}(\d{3}){0,3}(\.\d+)?$/.test(json));
  if (epochs && (timeName.test(name) || camelTimeName.test(name))) return /^\d{19}/.test(values[0]) ? "TIMESTAMP(9)" : "TIMESTAMP";
  if (!values.every((json) => /^-?\d+$/.test(json))) return "DOUBLE";
  const integers = values.map(BigInt);
  if (integers.every((n) => BigInt.asIntN(64, n) === n)) return "BIGINT";
  if (integers.every((n) => BigInt.asUintN(64, n) === n)) return "BIGINT UNSIGNED";
  return values.every((json) => json.replace("-", "").length <= 38) ? "DECIMAL(38,0)" : "STRING";
}

/**
 * The two columns that look most like the same identifier, or none.
 * @param {Column[]} left
 * @param {Column[]} right
 * @param {string} rightTopic
 */
export function guessKey(left, right, rightTopic) {
  let best = { left: "", right: "", score: 0 };
  for (const a of left.filter((column) => !isTime(column))) {
    for (const b of right) {
      const score = likeness(a, b, rightTopic.toLowerCase());
      if (score > best.score) best = { left: a.name, right: b.name, score };
    }
  }
  return { left: best.left, right: best.right };
}

/**
 * @param {Column} a
 * @param {Column} b
 * @param {string} topic that of b
 */
function likeness(a, b, topic) {
  const [nameA, nameB] = [a, b].map(({ name }) => name.toLowerCase().replaceAll("_", ""));
  const thing = /^(.+)(id|key)$/.exec(nameA)?.[1];
  // user_id refers to users.user_id or users.id.
  if (thing && topic.includes(thing) && (nameB === nameA || nameB === "id")) return 4;
  if (nameA !== nameB) return 0;
  if (thing) return 3;
  return a.values.some((json) => b.values.includes(json)) ? 2 : 1;
}

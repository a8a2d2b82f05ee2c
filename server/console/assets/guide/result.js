// What the pipeline's SELECT can take, and where in the target each goes.
import { quoteName } from "../sql/quote.js";
import { freeName, isNumber, nameOf, sourcesOf, usedColumns } from "./design.js";

/**
 * @import { Design, Source } from "./design.js"
 *
 * @typedef {object} Field something that the result can take
 * @property {string} id starts with its side, if it comes from one
 * @property {string} label
 * @property {string} name that of its column in a new table, unless the user gives another
 * @property {string} type
 * @property {string} sql
 * @property {boolean} [spare] set for one that is not written unless the user asks
 */

/** @type {(design: Design, source: Source, column: string) => string} */
export const reference = (design, source, column) => (design.right.reads ? [nameOf(source), column] : [column]).map(quoteName).join(".");

/** @type {(design: Design) => Field[]} the columns of the inputs */
export function inputFields(design) {
  /** @type {string[]} */
  const taken = [];
  return sourcesOf(design).flatMap((source) => usedColumns(source).map(({ name, type }) => {
    const isRight = source === design.right;
    taken.push(freeName(freeName(name, taken) === name ? name : `${nameOf(source)}_${name}`, taken));
    return {
      id: `${isRight ? "right" : "left"}.${name}`, label: `${nameOf(source)}.${name}`, name: taken[taken.length - 1], type,
      sql: reference(design, source, name), spare: isRight && design.keys.some(({ right }) => right === name),
    };
  }));
}

/** @type {(design: Design) => Field[]} */
export const groupsOf = (design) => inputFields(design).filter(({ id }) => design.totals.groups.includes(id));

/** @type {(design: Design) => Field[]} */
export function fieldsOf(design) {
  if (!design.totals.on) return inputFields(design);
  /** @type {(name: string, type: string, sql?: string) => Field} */
  const own = (name, type, sql = name) => ({ id: `totals.${name}`, label: sql, name, type, sql });
  const sums = inputFields(design).filter((field) => design.totals.sums.includes(field.id) && isNumber(field));
  const fields = [
    own("window_start", "TIMESTAMP"),
    own("window_end", "TIMESTAMP"),
    ...groupsOf(design).map((field) => ({ ...field, spare: false })),
    own("count", "BIGINT", "count(*)"),
    ...sums.map(({ id, label, name, sql }) => ({ id: `${id} sum`, label: `sum(${label})`, name: `sum_${name}`, type: "a number", sql: `sum(${sql})` })),
  ];
  fields.forEach((field, i) => (field.name = freeName(field.name, fields.slice(0, i).map(({ name }) => name))));
  return fields;
}

/** @param {Design} design */
export const newColumns = (design) =>
  fieldsOf(design).map((field) => ({ field, use: !field.spare, name: field.name, ...design.renamed[field.id] }));

/**
 * The columns of an existing table, each with the field that fills it: by default, one of the same name.
 * @param {Design} design
 */
export function existingColumns(design) {
  const fields = fieldsOf(design);
  return (design.target.existing?.columns ?? []).map(({ name, type }) => {
    const chosen = design.mapped.find(({ column }) => column === name);
    const field = fields.find((field) => (chosen ? field.id === chosen.field : field.name.toLowerCase() === name.toLowerCase()));
    return { name, type, field };
  });
}

/** @type {(design: Design) => {name: string, field: Field}[]} */
export const resultOf = (design) =>
  design.target.isNew
    ? newColumns(design).filter(({ use }) => use)
    : existingColumns(design).flatMap(({ name, field }) => (field ? [{ name, field }] : []));

/** @type {(design: Design) => string[]} the target's name, after its database's if that is given */
export const tableOf = ({ target: { isNew, existing, name } }) =>
  isNew || !existing ? name.split(".").map((part) => part.trim()) : [existing.database, existing.name];

/** @type {(design: Design) => string} */
export const targetOf = (design) => [design.target.connection, ...tableOf(design)].map(quoteName).join(".");

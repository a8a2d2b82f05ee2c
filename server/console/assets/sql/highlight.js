// Colours SQL.
import { h } from "../lib/dom.js";
import { reserved } from "./quote.js";

const keywords = new Set([...reserved, ...`ALL ANALYZE BY CAST CONNECTION DELETE DESCRIBE DROP END EXISTS EXPLAIN IF INTERVAL KEY PAUSE
  FORCE KEEP ROWS PIPELINE PRIMARY PRINT REPLACE RESET RESUME SECRET SHOW STREAM TABLE TO TUMBLING VALIDATE VIEW WATERMARK
  ASC CHANGES DESC FILTER HOP NULLS SESSION TUMBLE MILLISECOND MILLISECONDS SECOND SECONDS MINUTE MINUTES HOUR HOURS DAY DAYS
  DESCRIPTOR ENFORCED INSERT OF SYSTEM_TIME TRY_CAST UNNEST CANCEL GAPS REBUILD REPAIR`.split(/\s+/)]);

const types = new Set(`BIGINT BOOLEAN BYTES DATE DECIMAL DOUBLE FLOAT INT SMALLINT STRING TEXT TIMESTAMP TINYINT UNSIGNED
  UUID VARCHAR ARRAY JSON MAP ROW STRUCT TIMESTAMP_LTZ`.split(/\s+/));

const keywordsInCapitals = new Set(["CLICKHOUSE", "COMMENT", "FIELDS", "FIX", "FORMAT", "KAFKA", "METADATA", "PATH", "POSTGRES", "PROCTIME", "TARGET"]);

const tokens = /--.*|\/\*[^]*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|\d[\d.]*|[\p{L}_][\p{L}\p{N}_]*|\s+|[^]/gu;

/** @param {string} sql */
export const tokensOf = (sql) => [...sql.matchAll(tokens)];

/** @param {string} token */
function kindOf(token) {
  if (/^(--|\/\*)/.test(token)) return "comment";
  if (/^['\d]/.test(token)) return "literal";
  // A word such as timestamp is a type in capitals, and otherwise more often a column.
  if (types.has(token)) return "type";
  return keywords.has(token.toUpperCase()) || keywordsInCapitals.has(token) ? "keyword" : undefined;
}

/**
 * @param {string} sql
 * @param {number} [fault] an offset, whose token is underlined
 */
export function highlight(sql, fault = -1) {
  return tokensOf(sql).map(({ 0: token, index }) => {
    const kind = index <= fault && fault < index + token.length ? "fault" : kindOf(token);
    return kind ? h("span", { class: `sql-${kind}` }, token) : token;
  });
}

/**
 * @param {string} sql
 * @param {number} [fault]
 */
export const codeBlock = (sql, fault) => h("pre.code", { tabindex: 0, role: "group", "aria-label": "SQL text" }, highlight(sql, fault));

/**
 * The offset in sql of an error's place, whose column counts characters rather than UTF-16 units.
 * @param {string} sql
 * @param {Api.Error | undefined} error
 */
export function offsetOf(sql, error) {
  if (!error?.line) return undefined;
  const lines = sql.split("\n");
  const before = [...(lines[error.line - 1] ?? "")].slice(0, (error.column ?? 1) - 1).join("");
  return [...lines.slice(0, error.line - 1), before].join("\n").length;
}

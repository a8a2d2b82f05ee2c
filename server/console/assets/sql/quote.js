// Spells names and strings in SQL so that they read back as themselves.

/** The words that parser.QuoteName puts in quotes. */
export const reserved = new Set(`AND AS BETWEEN CASE CURRENT_DATE CURRENT_TIMESTAMP DISTINCT ELSE FALSE FROM ILIKE IN INTO IS
  JOIN LIKE NOT NULL ON OR SELECT THEN TRUE USING WHEN WHERE WITH
  ANTI ANY ASOF CREATE CROSS DEDUPLICATE EMIT EXCEPT FETCH FINAL FOR FULL GLOBAL GROUP HAVING
  INNER INTERSECT LATERAL LATEST LEFT LIMIT MATCH_RECOGNIZE NATURAL OFFSET ORDER OUTER OVER PARTITION PREWHERE QUALIFY
  RIGHT SEMI SETTINGS STRAIGHT_JOIN TABLESAMPLE UNION WINDOW WITHIN`.split(/\s+/));

/** Words that are names in most places, but can start a clause where the form writes a name. */
const ambiguous = new Set(["ALL", "CONSTRAINT", "DELETE", "IF", "INTERVAL", "PRIMARY", "WATERMARK"]);

/** @param {string} name */
export function quoteName(name) {
  const word = name.toUpperCase();
  const plain = /^[A-Za-z_]\w*$/.test(name) && !reserved.has(word) && !ambiguous.has(word);
  return plain ? name : `"${name.replaceAll('"', '""')}"`;
}

/** @param {string} text */
export const quoteString = (text) => `'${text.replaceAll("'", "''")}'`;

/**
 * Whether SQL can spell a name at all, even in quotes.
 * @param {string} name
 */
export const canName = (name) => name !== "" && !/[\p{Cc}\p{Cs}]/u.test(name) && new TextEncoder().encode(name).length <= 255;

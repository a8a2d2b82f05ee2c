// Reads JSON without passing its numbers through floats, which would turn 9007199254740993 into …992.

const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]/g;

/**
 * Splits a valid JSON object into its members' names and the JSON text of their values.
 * @param {string} object
 * @returns {[name: string, json: string][]}
 */
export function members(object) {
  /** @type {[string, string][]} */
  const found = [];
  let depth = 0;
  let name = "";
  let valueStart = 0;
  for (const { 0: token, index } of object.matchAll(tokens)) {
    if (depth === 1 && token === ":") {
      valueStart = index + 1;
    } else if (depth === 1 && valueStart > 0 && (token === "," || token === "}")) {
      found.push([name, object.slice(valueStart, index).trim()]);
      valueStart = 0;
    } else if (depth === 1 && valueStart === 0 && token.startsWith('"')) {
      name = JSON.parse(token);
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return found;
}

/**
 * A string's content, or any other value as it is written.
 * @param {string} json
 * @returns {string}
 */
export const unquote = (json) => (json.startsWith('"') ? JSON.parse(json) : json);

// Why the rows of each join did not match: the server's diagnosis, and the evidence of both sides.
import { h } from "../lib/dom.js";
import { count, instant, percent } from "../lib/format.js";
import { card, remark } from "../lib/widgets.js";

/** @param {Api.Pipeline} pipeline */
export function unmatched({ stages }) {
  if (!stages.some(({ sides }) => sides)) return null;
  const joins = stages.flatMap(({ id, diagnosis, sides = [] }) => (diagnosis
    ? [h("li", { key: id },
      h("p.muted", {}, h("strong.diagnosis", {}, diagnosis.cause), ` in ${id}`),
      h("p", {}, diagnosis.text),
      h("div.sides", {}, sides.map(evidence)))]
    : []));
  return card("Why rows did not match", null, joins.length > 0 ? h("ul.accounts", {}, joins) : remark("No row has been given up on."));
}

/** @param {Api.Side} side */
function evidence(side) {
  const { name, oldest, newest, keys, causes = [] } = side;
  return h("div", {},
    h("div.total", {}, h("strong", {}, name), h("span", {}, h("b", {}, count(side.in)), " in")),
    oldest && newest && h("p.samples", {}, h("span", {}, `Times from ${instant(oldest)}`), " ", h("span", {}, `to ${instant(newest)} UTC`)),
    keys && h("p.samples", {}, "Keys such as ", keys.map(key)),
    causes.map((cause) => h("p.samples", { key: cause.name },
      h("span", {}, h("b", {}, count(cause.rows)), ` ${cause.name} (${percent(cause.rows, side.in)}) `), cause.keys?.map(key))));
}

/** @param {string} text */
const key = (text) => h("code", {}, text);

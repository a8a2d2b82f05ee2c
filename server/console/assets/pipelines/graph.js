// Draws a pipeline's operators from left to right, with the rows that have come along each edge.
import { h } from "../lib/dom.js";
import { count, visible } from "../lib/format.js";
import { layOut } from "./layout.js";

/** @import { Item, Route } from "./layout.js" */

const box = { width: 196, padding: 10, line: 15 };
/** An edge runs straight along its label, and bends on either side of that. */
const label = { width: 76, bend: 22 };
const pitch = box.width + label.width + 2 * label.bend;

/**
 * Lists of columns and of shards are left to the tooltip and the plan.
 * @param {Api.Node} node
 */
const linesOf = (node) =>
  (node.details ?? []).filter((detail) => !/^(reads|columns|shards|state):/.test(detail)).flatMap((detail) => wrap(detail, 29, 2));

/** @param {Api.Edge} edge */
const captionOf = ({ label }) => (label ? wrap(label, 15, 2) : []);

/**
 * @param {Api.Node[]} nodes
 * @param {boolean} isCounted false while the pipeline has no counts, which are then not shown as zeros
 */
export function graph(nodes, isCounted) {
  const { boxes, routes, columns, height } = layOut(nodes,
    (node) => 47 + box.line * linesOf(node).length, (edge) => 2 * box.line * Math.max(1, captionOf(edge).length) + 6);
  const width = ((columns - 1) / 2) * pitch + box.width + 2;
  /** @param {Item} item */
  const span = ({ column }) => {
    const start = 1 + Math.floor((columns - 1 - column) / 2) * pitch;
    return column % 2 === 0 ? [start, start + box.width] : [start + box.width + label.bend, start + pitch - label.bend];
  };
  return h("div.graph", { tabindex: 0, role: "group", "aria-label": "Operator graph" },
    h("svg", { viewBox: `0 0 ${width} ${height}`, width, height, class: width > 1500 && "wide" },
      routes.map((route) => arrow(route, span, isCounted)),
      boxes.map((item) => operator(item, span(item)[0]))));
}

/**
 * @param {import("./layout.js").Box} box
 * @param {number} x
 */
function operator({ node, y, height }, x) {
  return h("g.node", { class: node.kind, transform: `translate(${x} ${y - height / 2})` },
    h("title", {}, [node.title, ...(node.details ?? [])].join("\n")),
    h("rect", { width: box.width, height, rx: 7 }),
    h("text.kind", { x: box.padding, y: 18 }, node.kind),
    h("text.title", { x: box.padding, y: 35 }, wrap(node.title, 26, 1)),
    linesOf(node).map((line, i) => h("text.detail", { x: box.padding, y: 51 + box.line * i }, line)));
}

/**
 * @param {Route} route
 * @param {(item: Item) => number[]} span where an item's left and right ends are
 * @param {boolean} isCounted
 */
function arrow({ edge, from, to, through }, span, isCounted) {
  // The edges into one box end side by side, in the order in which they come.
  const place = to.inputs.toSorted((a, b) => a.y - b.y).indexOf(through[through.length - 1]);
  const end = { x: span(to)[0], y: to.y + Math.min(20, (to.height - box.padding) / to.inputs.length) * (place - (to.inputs.length - 1) / 2) };
  const runs = [...through.map((item) => [...span(item), item.y]), [end.x - 6, end.x - 6, end.y]];
  let [x, y] = [span(from)[1], from.y];
  let path = `M${x} ${y}`;
  for (const [left, right, level] of runs) {
    path += `C${(x + left) / 2} ${y} ${(x + left) / 2} ${level} ${left} ${level}H${right}`;
    [x, y] = [right, level];
  }
  const [left, right, level] = runs[0];
  const middle = (left + right) / 2;
  const rows = isCounted ? count(edge.rows) : "–";
  return h("g.edge", {},
    h("title", {}, [`${from.node.title} to ${to.node.title}: ${rows} rows`, edge.label].filter(Boolean).join("\n")),
    h("path", { d: path }),
    h("path.head", { d: `M${end.x} ${end.y}l-7 -4v8z` }),
    h("text.rows", { x: middle, y: level - 7 }, rows),
    captionOf(edge).map((line, i) => h("text.detail", { x: middle, y: level + box.line * (i + 1) }, line)));
}

/**
 * Breaks text into lines, which SVG does not do, and cuts the last one short if need be.
 * @param {string} text
 * @param {number} width in characters
 * @param {number} most lines
 * @returns {string[]}
 */
function wrap(text, width, most) {
  const characters = [...visible(text)];
  if (characters.length <= width) return [text];
  if (most === 1) return [`${characters.slice(0, width - 1).join("")}…`];
  const comma = characters.lastIndexOf(",", width - 1) + 1;
  const end = [comma, characters.lastIndexOf(" ", width)].find((at) => at > width / 3) ?? width;
  return [characters.slice(0, end).join(""), ...wrap(characters.slice(end).join("").trimStart(), width, most - 1)];
}

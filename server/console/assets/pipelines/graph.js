// Draws a pipeline's operators from left to right, with the rows that have come along each edge.
import { h } from "../lib/dom.js";
import { count, visible } from "../lib/format.js";

/** @typedef {{node: Api.Node, depth: number, y: number, inputs: {edge: Api.Edge, from: Placed}[]}} Placed */

const box = { width: 216, padding: 12, line: 15, gapX: 132, gapY: 14 };

/**
 * Lists of columns and of shards are left to the tooltip and the plan.
 * @param {Api.Node} node
 */
const linesOf = (node) =>
  (node.details ?? []).filter((detail) => !/^(reads|columns|shards):/.test(detail)).flatMap((detail) => wrap(detail, 35, 2));

/** @param {Api.Node} node */
const heightOf = (node) => 47 + box.line * linesOf(node).length;

/**
 * Lays the graph out as a tree whose root is the target. As in EXPLAIN, a source that is read twice appears twice.
 * @param {Api.Node[]} nodes
 */
function layOut(nodes) {
  const rowHeight = Math.max(...nodes.map(heightOf)) + box.gapY;
  /** @type {Placed[]} */
  const placed = [];
  let rows = 0;
  /** @type {(node: Api.Node, depth: number) => Placed} */
  const place = (node, depth) => {
    const inputs = (node.inputs ?? []).flatMap((edge) =>
      nodes.filter(({ id }) => id === edge.from).map((from) => ({ edge, from: place(from, depth + 1) })));
    const y = inputs.length > 0 ? inputs.reduce((sum, { from }) => sum + from.y, 0) / inputs.length : (rows++ + 0.5) * rowHeight;
    placed.push({ node, depth, y, inputs });
    return placed[placed.length - 1];
  };
  place(nodes[nodes.length - 1], 0);
  return { placed, height: rows * rowHeight };
}

/** @param {Api.Node[]} nodes */
export function graph(nodes) {
  const { placed, height } = layOut(nodes);
  const deepest = Math.max(...placed.map(({ depth }) => depth));
  /** @param {Placed} item */
  const left = ({ depth }) => 1 + (deepest - depth) * (box.width + box.gapX);
  const width = deepest * (box.width + box.gapX) + box.width + 2;
  const edges = placed.flatMap((to) => to.inputs.map(({ edge, from }, i) =>
    arrow(edge, left(from) + box.width, from.y, left(to), to.y + 20 * (i - (to.inputs.length - 1) / 2))));
  return h("div.graph", { tabindex: 0, role: "group", "aria-label": "Operator graph" },
    h("svg", { viewBox: `0 0 ${width} ${height}`, width, height, class: deepest > 4 && "wide" },
      edges,
      placed.map((item) => operator(item.node, left(item), item.y))));
}

/**
 * @param {Api.Node} node
 * @param {number} x
 * @param {number} middle
 */
function operator(node, x, middle) {
  const height = heightOf(node);
  return h("g.node", { class: node.kind, transform: `translate(${x} ${middle - height / 2})` },
    h("title", {}, [node.title, ...(node.details ?? [])].join("\n")),
    h("rect", { width: box.width, height, rx: 7 }),
    h("text.kind", { x: box.padding, y: 18 }, node.kind),
    h("text.title", { x: box.padding, y: 35 }, wrap(node.title, 26, 1)),
    linesOf(node).map((line, i) => h("text.detail", { x: box.padding, y: 51 + box.line * i }, line)));
}

/** @type {(edge: Api.Edge, x1: number, y1: number, x2: number, y2: number) => import("../lib/dom.js").View} */
function arrow(edge, x1, y1, x2, y2) {
  const bend = x2 - 20;
  return h("g.edge", {},
    h("title", {}, [`${count(edge.rows)} rows`, edge.label].filter(Boolean).join("\n")),
    h("path", { d: `M${x1} ${y1}H${x2 - 36}C${bend + 4} ${y1} ${bend - 4} ${y2} ${x2 - 6} ${y2}` }),
    h("path.head", { d: `M${x2} ${y2}l-7 -4v8z` }),
    h("text.rows", { x: x1 + 8, y: y1 - 7 }, count(edge.rows)),
    wrap(edge.label ?? "", 17, 2).map((line, i) => h("text.detail", { x: x1 + 8, y: y1 + box.line * (i + 1) }, line)));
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

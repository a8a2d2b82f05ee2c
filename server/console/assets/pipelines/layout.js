// Places a pipeline's operators from left to right. Columns of boxes take turns with columns of the
// edges' labels, and an edge keeps a lane free in each column that it passes, so nothing overlaps.

/**
 * A box, a label or a lane. column counts from the targets, and y is its middle.
 * @typedef {{column: number, height: number, y: number, inputs: Item[]}} Item
 * @typedef {Item & {node: Api.Node}} Box
 * @typedef {{edge: Api.Edge, from: Box, to: Box, through: Item[]}} Route through begins with the label
 */

const gap = 14;

/**
 * @param {Api.Node[]} nodes each after its inputs
 * @param {(node: Api.Node) => number} boxHeight
 * @param {(edge: Api.Edge) => number} labelHeight
 */
export function layOut(nodes, boxHeight, labelHeight) {
  /** @type {Box[]} */
  const boxes = nodes.map((node) => ({ node, column: 0, height: boxHeight(node), y: 0, inputs: [] }));
  const routes = boxes.flatMap((to) => (to.node.inputs ?? []).flatMap((edge) =>
    boxes.filter(({ node }) => node.id === edge.from).map((from) => /** @type {Route} */ ({ edge, from, to, through: [] }))));
  for (const { from, to } of routes.toReversed()) from.column = Math.max(from.column, to.column + 2);
  for (const { edge, from, to, through } of routes) {
    for (let column = from.column - 1; column > to.column; column--) {
      through.push({ column, height: labelHeight(edge), y: 0, inputs: [through.at(-1) ?? from] });
    }
    to.inputs.push(through[through.length - 1]);
  }

  const items = upstreamFirst(boxes.filter(({ node }) => node.kind === "target"));
  let free = 0;
  for (const source of items.filter(({ inputs }) => inputs.length === 0)) {
    source.y = free + source.height / 2;
    free += source.height + gap;
  }
  const columns = Math.max(...boxes.map(({ column }) => column)) + 1;
  for (let column = columns - 1; column >= 0; column--) stack(items.filter((item) => item.column === column));
  const top = Math.min(...items.map(({ y, height }) => y - height / 2)) - 1;
  for (const item of items) item.y -= top;
  return { boxes, routes, columns, height: Math.max(...items.map(({ y, height }) => y + height / 2)) + 1 };
}

/** @param {Item[]} targets */
function upstreamFirst(targets) {
  /** @type {Set<Item>} */
  const seen = new Set();
  /** @param {Item} item */
  const visit = (item) => {
    if (seen.has(item)) return;
    item.inputs.forEach(visit);
    seen.add(item);
  };
  targets.forEach(visit);
  return [...seen];
}

/**
 * Puts each item of a column level with its inputs. Those that would overlap are spread around that place.
 * @param {Item[]} column
 */
function stack(column) {
  for (const item of column.filter(({ inputs }) => inputs.length > 0)) item.y = mean(item.inputs.map(({ y }) => y));
  /** @type {{items: Item[], top: number, height: number}[]} */
  const runs = [];
  for (const item of column.toSorted((a, b) => a.y - b.y)) {
    let run = runOf([item]);
    for (let above = runs.at(-1); above && above.top + above.height > run.top; above = runs.at(-1)) {
      run = runOf([...above.items, ...run.items]);
      runs.pop();
    }
    runs.push(run);
  }
  for (let { items, top } of runs) {
    for (const item of items) {
      item.y = top + (item.height + gap) / 2;
      top += item.height + gap;
    }
  }
}

/** @param {Item[]} items */
function runOf(items) {
  const height = items.reduce((sum, item) => sum + item.height + gap, 0);
  return { items, height, top: mean(items.map(({ y }) => y)) - height / 2 };
}

/** @param {number[]} values */
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

// Describes elements as plain values, and changes the document only where it differs from them, so that
// redrawing keeps focus, selection and scroll positions. Strings only ever become text.
import { visible } from "./format.js";

/**
 * Props are attributes, except for handlers (onclick), value and checked, and key, which identifies an item of a list.
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Props
 * @typedef {{tag: string, props: Props, children: Child[]}} View
 * @typedef {View | string | false | null | undefined} Child
 */

/**
 * @param {string} tag a name, with any classes after dots, as in "td.number"
 * @param {Props} [props]
 * @param {...(Child | Child[])} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const className = [...classes, props.class].filter(Boolean).join(" ") || undefined;
  return { tag: name, props: { ...props, class: className }, children: children.flat() };
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no element ${id}`);
  return element;
}

/** @type {WeakMap<Node, {identity: string, props: Props}>} */
const drawn = new WeakMap();

/**
 * Makes parent's content match children.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function render(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.identity, node]));
  const nodes = children.flat().map((child, index) => {
    const view = typeof child === "object" ? child : null;
    const identity = view?.props.key === undefined ? `${view?.tag}#${index}` : `${view.tag}:${view.props.key}`;
    const node = old.get(identity) ?? create(view, parent);
    old.delete(identity);
    if (view) {
      update(/** @type {Element} */ (node), view);
    } else {
      const text = visible(typeof child === "string" ? child : "");
      if (node.textContent !== text) node.textContent = text;
    }
    drawn.set(node, { identity, props: view?.props ?? {} });
    return node;
  });

  // Removing comes first, so that the nodes that stay need not move, which would blur them.
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {View | null} view
 * @param {Element} parent
 * @returns {ChildNode}
 */
function create(view, parent) {
  if (!view) return document.createTextNode("");
  return document.createElementNS(view.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, view.tag);
}

/**
 * @param {Element} element
 * @param {View} view
 */
function update(element, { props, children }) {
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || name === "key" || name === "value" || name === "checked") continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
  render(element, children);
  // These come last, since a select can only take the value of an option that it has.
  for (const name of ["value", "checked"]) {
    if (name in props && Reflect.get(element, name) !== props[name]) Reflect.set(element, name, props[name]);
  }
}

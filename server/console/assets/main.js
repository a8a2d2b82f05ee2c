// Shows the page that the address's hash names.
import { guidePage } from "./guide/page.js";
import { byId, h, render } from "./lib/dom.js";
import { visible } from "./lib/format.js";
import { empty } from "./lib/widgets.js";
import { listPage } from "./pipelines/list.js";
import { pipelinePage } from "./pipelines/page.js";
import { editorPage } from "./sql/page.js";

/**
 * A page draws itself into root, and stops its work when signal says that the user has left.
 * @typedef {(root: HTMLElement, signal: AbortSignal) => void} Page
 */

/** @type {Page} */
const missingPage = (root) =>
  render(root, empty("There is no such page", h("a", { href: "#/" }, "Go to the pipelines")));

/**
 * @param {string} path
 * @returns {{title: string, tab?: string, page: Page}}
 */
function route(path) {
  if (path === "" || path === "#/") return { title: "Pipelines", tab: "#/", page: listPage };
  if (path === "#/sql") return { title: "SQL", tab: path, page: editorPage };
  if (path === "#/new") return { title: "New pipeline", tab: path, page: guidePage };
  const name = pipelineIn(path);
  if (name) return { title: name, tab: "#/", page: (root, signal) => pipelinePage(root, signal, name) };
  return { title: "Not found", page: missingPage };
}

/** @param {string} path */
function pipelineIn(path) {
  try {
    return decodeURIComponent(/^#\/pipelines\/(.+)/.exec(path)?.[1] ?? "");
  } catch {
    return ""; // A stray % names no pipeline.
  }
}

let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const { title, tab, page } = route(location.hash);
  document.title = `${visible(title)} · braid`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === tab ? "page" : null;
  }
  // Each visit has its own root, so that a late reply cannot draw over the next page.
  const root = document.createElement("div");
  byId("page").replaceChildren(root);
  page(root, visit.signal);
}

addEventListener("hashchange", () => {
  byId("page").focus();
  scrollTo(0, 0);
  show();
});
show();

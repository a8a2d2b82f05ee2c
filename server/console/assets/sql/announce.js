// Tells the user, on whatever page they are by now, how a script that they left has ended.
import { h, render } from "../lib/dom.js";

const area = document.createElement("div");
Object.assign(area, { id: "announcement", role: "status" });
document.getElementById("page")?.before(area);

const dismiss = () => render(area);

/** @param {...import("../lib/dom.js").Child} content */
export function announce(...content) {
  /** @param {{target: Element}} event */
  const onclick = ({ target }) => void (target.matches("a, button") && setTimeout(dismiss));
  render(area, h("div", { onclick }, h("p", {}, content), h("button.small", {}, "Dismiss")));
}

// Asks the user a question in a modal dialog.
import { h, render } from "./dom.js";

/**
 * Resolves to the dialog's fields, or to null if the user declines or goes to another page.
 * @param {{title: string, body: import("./dom.js").Child[], confirm: string, decline?: string, danger?: boolean, required?: boolean}} question
 * @returns {Promise<FormData | null>}
 */
export function ask({ title, body, confirm, decline = "Cancel", danger, required }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const open = new AbortController();
  return new Promise((resolve) => {
    /** @param {FormData | null} answer */
    const finish = (answer) => {
      open.abort();
      dialog.close();
      dialog.remove();
      resolve(answer);
    };
    /** @param {SubmitEvent & {target: HTMLFormElement}} event */
    const onsubmit = (event) => {
      event.preventDefault();
      finish(new FormData(event.target));
    };
    render(dialog, h("form", { onsubmit },
      h("h2", { id: "question" }, title),
      body,
      h("div.actions", {},
        !required && h("button", { type: "button", onclick: () => finish(null) }, decline),
        h("button", { class: danger ? "danger" : "primary" }, confirm))));
    dialog.setAttribute("aria-labelledby", "question");
    dialog.oncancel = (event) => required && event.preventDefault();
    dialog.onclose = () => finish(null);
    if (!required) addEventListener("hashchange", () => finish(null), { signal: open.signal });
    dialog.showModal();
  });
}

// What the editor and the form need to be used by keyboard.
import { h, render } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * A button that keeps the focus while it cannot be used, which a disabled one would lose.
 * @type {(caption: string, enabled: boolean, act: () => unknown, style?: string) => Child}
 */
export const button = (caption, enabled, act, style) =>
  h("button", { type: "button", class: style, "aria-disabled": !enabled && "true", onclick: () => void (enabled && act()) }, caption);

/**
 * Calls stop at Esc, wherever the focus is but in a dialog.
 * @type {(signal: AbortSignal, stop: () => void) => void}
 */
export const onEscape = (signal, stop) =>
  document.addEventListener("keydown", ({ key }) => key === "Escape" && !document.querySelector("dialog[open]") && stop(), { signal });

/**
 * Renders, and if that removes the focused element, moves the focus to the nearest control that is left.
 * @type {(root: HTMLElement, ...children: Child[]) => void}
 */
export function renderKeepingFocus(root, ...children) {
  const focused = document.activeElement;
  /** @type {Element[]} */
  const around = [];
  for (let element = focused; element && root.contains(element); element = element.parentElement) around.push(element);
  render(root, ...children);
  if (focused?.isConnected) return;
  const controls = around.map((element) => element.isConnected && element.querySelector(":is(input, select, textarea, button):enabled"));
  /** @type {HTMLElement | undefined} */ (controls.find(Boolean))?.focus({ preventScroll: true });
}

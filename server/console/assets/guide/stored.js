// Keeps the design through a reload, for as long as the tab is open.
import { newDesign } from "./design.js";

/** @import { Design } from "./design.js" */

/** Its number goes up whenever a design changes its shape. */
const key = "braid.form.1";

/** @type {() => Design} */
export const storedDesign = () => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? newDesign();

/**
 * Leaves out the sampled values, which are the user's data and can be fetched again.
 * @param {Design} design
 */
export function storeDesign(design) {
  sessionStorage.setItem(key, JSON.stringify(design, (name, value) => (name === "examples" ? undefined : value)));
}

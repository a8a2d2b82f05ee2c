// Sends requests: adds the token, asks for one when the server wants it, and says when the server is out of reach.
import { ask } from "./dialog.js";
import { byId, h, render } from "./dom.js";

/** A failure that the user is told about. */
export class Problem extends Error {
  /**
   * @param {Api.Error} detail
   * @param {number} [status] the HTTP status, or 0 if the server did not answer
   */
  constructor(detail, status) {
    super(detail.message);
    this.detail = detail;
    this.status = status;
  }
}

/**
 * Lets anything but a Problem fly on, since it is a fault of the console's own.
 * @param {unknown} error
 */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}

const tokenKey = "braid.token";

/**
 * Returns a successful response, or throws a Problem.
 * @param {string} path relative to the page, so that the console also works under a proxy's prefix
 * @param {{method?: string, body?: string, headers?: Record<string, string>, signal?: AbortSignal, patience?: number}} [options]
 *   patience is, for a request that is always quick, the milliseconds after which the server counts as hung
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  const token = sessionStorage.getItem(tokenKey);
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const silence = options.patience && setTimeout(() => lose("The server is not answering."), options.patience);
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw options.signal?.aborted ? new Problem({ message: "The request was stopped." }, 0) : outOfReach();
  }).finally(() => clearTimeout(silence));
  if (response.status < 502) byId("offline").hidden = true;
  if (response.ok) return response;
  if (response.status === 401) {
    // Another request may have got a new token while this one was on its way.
    if (token === sessionStorage.getItem(tokenKey)) await askForToken(token !== null);
    return request(path, options);
  }
  const detail = await response.json().catch(() => null);
  if (detail?.message) throw new Problem(detail, response.status);
  // A gateway's error that is not braid's comes from a proxy that cannot reach it.
  if (response.status >= 502) throw outOfReach();
  throw new Problem({ message: `The server answered with status ${response.status}.` }, response.status);
}

/** @type {number | undefined} */
let nextProbe;

function outOfReach() {
  clearTimeout(nextProbe);
  nextProbe = setTimeout(() => request("healthz").catch(asProblem), 2000);
  return lose("The server is out of reach.");
}

/**
 * Shows the banner until the server answers again, and tells the page with the event "serverlost".
 * @param {string} message
 */
function lose(message) {
  const problem = new Problem({ message }, 0);
  render(byId("trouble"), message);
  byId("offline").hidden = false;
  dispatchEvent(new CustomEvent("serverlost", { detail: problem }));
  return problem;
}

/** @type {Promise<void> | undefined} */
let asking;

/** @param {boolean} refused whether the server turned the last token down */
function askForToken(refused) {
  return (asking ??= ask({
    title: "This server needs a token",
    body: [
      h("p", {}, "Enter the token that braid serve was started with. It is kept until you close this tab."),
      h("label.field", {}, "Token",
        h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" })),
      refused && h("p.bad", { role: "alert" }, "The server refused that token."),
    ],
    confirm: "Connect",
    required: true,
  }).then((answer) => {
    if (answer) sessionStorage.setItem(tokenKey, String(answer.get("token")).trim());
    asking = undefined;
  }));
}

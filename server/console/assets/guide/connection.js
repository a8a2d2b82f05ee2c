// Picks a connection, or adds one. There is no field for a password: the connection names a SECRET, which only the server can read.
import { h } from "../lib/dom.js";
import { asProblem, Problem } from "../lib/http.js";
import { problemBox } from "../lib/widgets.js";
import { button } from "../sql/keyboard.js";
import { quoteName, quoteString } from "../sql/quote.js";
import { addConnection } from "./calls.js";
import { checkField, field, live, select, selectField, textField, textInput } from "./controls.js";
import { optionList } from "./write.js";

/**
 * @import { Form } from "./form.js"
 * @typedef {import("./design.js").Side | "target"} Place
 * @typedef {ReturnType<typeof newConnection>} NewConnection
 */

/** @type {Record<string, {title: string, address: string, example: string}>} */
const systems = {
  kafka: { title: "Kafka", address: "Brokers", example: "kafka-1:9092,kafka-2:9092" },
  clickhouse: { title: "ClickHouse", address: "URL", example: "https://host:8443/database" },
  postgres: { title: "PostgreSQL", address: "URL", example: "postgres://host:5432/database" },
};

const systemsAt = { left: ["kafka"], right: ["kafka", "postgres", "clickhouse"], target: ["clickhouse"] };

/** @param {Place} place */
const newConnection = (place) => ({
  place, system: systemsAt[place][0], name: "", address: "", user: "", hasPassword: false,
  tls: false, mechanism: "scram-sha-512", registry: "",
  busy: false, strippedPassword: false, problem: /** @type {Problem | undefined} */ (undefined),
});

/** @type {(place: Place) => HTMLElement | null} */
const opener = (place) => document.getElementById(`add-connection-${place}`);

/**
 * @param {Form} form
 * @param {Place} place
 */
export function connectionField(form, place) {
  const isOpen = form.adding?.place === place;
  const toggle = () => {
    form.adding = isOpen ? undefined : newConnection(place);
    form.changed();
    if (!isOpen) /** @type {HTMLElement} */ (document.querySelector(".new-connection :is(input, select)")).focus();
  };
  /** @type {[string, string][]} */
  const options = form.connections(systemsAt[place]).map(({ name, system }) => [name, name === system ? name : `${name} (${systems[system].title})`]);
  return h("div.field", {}, h("span", {}, "Connection"), h("div.adder", {},
    select("Connection", form.design[place].connection, options, (name) => form.pickConnection(place, name)),
    h("button", { id: `add-connection-${place}`, "aria-label": "New connection", "aria-expanded": String(isOpen), onclick: toggle }, "New")));
}

/**
 * @param {Form} form
 * @param {Place} place
 */
export function connectionPanel(form, place) {
  const { adding } = form;
  if (adding?.place !== place) return null;
  const { address, example } = systems[adding.system];
  const isKafka = adding.system === "kafka";
  const secret = adding.name.toLowerCase() || "name";
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (!adding.busy) submit(form, adding);
  };
  const onchange = () => {
    stripPasswords(adding);
    form.changed();
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => void (key === "Escape" && close(form, place));
  return h("form.new-connection", { "aria-label": "New connection", onsubmit, onchange, onkeydown },
    h("div.fields", {},
      systemsAt[place].length > 1 && selectField("System", adding.system, systemsAt[place].map((system) => [system, systems[system].title]),
        (system) => (adding.system = system)),
      textField("Connection's name", adding.name, (name) => (adding.name = name)),
      field(address, textInput(address, adding.address, (text) => (adding.address = text), { placeholder: example, inputmode: "url" })),
      isKafka && textField("Schema registry", adding.registry, (url) => (adding.registry = url), "Optional")),
    isKafka && checkField("Use TLS", adding.tls, (on) => (adding.tls = on)),
    checkField("It needs a password", adding.hasPassword, (on) => (adding.hasPassword = on)),
    (adding.hasPassword || !isKafka) && h("div.fields", {},
      textField("User", adding.user, (user) => (adding.user = user)),
      isKafka && selectField("SASL mechanism", adding.mechanism, ["scram-sha-512", "scram-sha-256", "plain"], (name) => (adding.mechanism = name))),
    live(
      adding.strippedPassword && h("p.warn", {}, "The password has been taken out of the address, and was sent nowhere."),
      adding.hasPassword && h("p.muted", {},
        "A password never passes through the console. The server reads it from the variable ", h("code", {}, `BRAID_SECRET_${secret.toUpperCase()}`),
        ", or from the file ", h("code", {}, secret), " in its --secrets folder, and must have been started with ",
        h("code", {}, `--allow-secret ${secret}=…`), " for this address.")),
    problemBox(adding.problem),
    h("div.actions", {},
      h("button.primary", { "aria-disabled": adding.busy && "true" }, adding.busy ? "Connecting…" : "Test and add"),
      button("Cancel", true, () => close(form, place))));
}

/** @type {(form: Form, place: Place) => void} */
function close(form, place) {
  form.adding = undefined;
  form.changed();
  opener(place)?.focus();
}

/** Finds a password in a URL's query, or in a list of settings such as host=db password='a b'. */
const asSetting = /(?<=[?&])[\w.]*(?:pass|pwd)\w*=[^&]*&?|(?<=^|[\s;])[\w.]*(?:pass|pwd)\w*\s*=\s*(?:'(?:\\.|[^'\\])*'|"[^"]*"|[^\s;]*)/gi;

/**
 * Takes the user and any password out of the addresses, as a pasted URL may have them.
 * @param {NewConnection} adding
 */
function stripPasswords(adding) {
  for (const key of /** @type {const} */ (["address", "registry"])) {
    // Settings go first, since the password in one may have an @.
    const bare = adding[key].replace(asSetting, "");
    const [, scheme = "", user = "", password, rest] = /^\s*([\w+:]+:\/\/)?(?:([^:]*)(:.*)?@)?(.*)/.exec(bare) ?? [];
    const hadPassword = Boolean(password) || bare !== adding[key];
    adding.strippedPassword ||= hadPassword;
    if (key === "address") Object.assign(adding, { user: decoded(user) || adding.user, hasPassword: adding.hasPassword || hadPassword });
    adding[key] = (scheme + rest).replace(/[?&\s]+$/, "");
  }
}

/** @param {string} part of a URL, where me@corp is written me%40corp */
const decoded = (part) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get("");

/** @param {NewConnection} adding */
function definitionOf({ system, name, address, user, hasPassword, tls, mechanism, registry }) {
  const options = system === "kafka"
    ? optionList({ brokers: address, schema_registry: registry, tls: tls && "true", sasl_mechanism: hasPassword && mechanism, user: hasPassword && user })
    : optionList({ url: address, user });
  const password = hasPassword ? `, password = SECRET ${quoteString(name.toLowerCase())}` : "";
  return `CREATE CONNECTION ${quoteName(name)} TO ${system.toUpperCase()} WITH (${options}${password})`;
}

/** @type {(form: Form, adding: NewConnection) => string | undefined} */
function faultOf(form, { name, address, system }) {
  if (!/^[A-Za-z_]\w*$/.test(name)) return "Give the connection a name of letters, digits and underscores.";
  if (form.catalog?.connections.some((other) => other.name.toLowerCase() === name.toLowerCase())) return `There is a connection named ${name} already.`;
  return address ? undefined : `Give its address, as in ${systems[system].example}.`;
}

/** @type {(form: Form, adding: NewConnection) => Promise<void>} */
async function submit(form, adding) {
  stripPasswords(adding);
  const { name, place } = adding;
  const message = faultOf(form, adding);
  Object.assign(adding, { problem: message && new Problem({ message }), busy: !message });
  form.changed();
  if (message) return;
  adding.problem = await addConnection(name, definitionOf(adding)).then(() => undefined, asProblem);
  await form.loadCatalog();
  adding.busy = false;
  if (adding.problem || form.adding !== adding) return form.changed();
  form.pickConnection(place, name);
  close(form, place);
}

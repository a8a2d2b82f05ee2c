// The editor's text, and the texts that the form has replaced. They last through a reload, but for any passwords in them.
import { tokensOf } from "./highlight.js";

const key = "braid.drafts";

/** @type {string[]} the earlier texts, and then the present one */
const texts = JSON.parse(sessionStorage.getItem(key) ?? '[""]');

const store = () => sessionStorage.setItem(key, JSON.stringify(texts.map(withoutPasswords)));

export const draft = () => texts[texts.length - 1];

/** @param {string} sql */
export function setDraft(sql) {
  texts[texts.length - 1] = sql;
  store();
}

/**
 * Puts other SQL in the editor, and keeps what was there.
 * @param {string} sql
 */
export function replaceDraft(sql) {
  if (draft().trim() !== "" && draft() !== sql) texts.push(sql);
  setDraft(sql);
}

export const hasEarlier = () => texts.length > 1;

/** Removes the last text that was replaced, and returns it. */
export function takeEarlier() {
  const [earlier] = texts.splice(-2, 1);
  store();
  return earlier;
}

/** Stands where a password was. */
export const notKept = "<removed>";

const confidential = /passw|pwd|tls_key|key[._]pem|keystore[._]key|oauth_token(?!_url)|client[._]secret|user[._]info|jaas/i;

/** Finds such an option that has been commented out, and takes the rest of the line for its value. */
const inComment = new RegExp(String.raw`((?:${confidential.source})\S*\s*=\s*)(?!\s|SECRET\b).*?(?=\*/|$)`, "gim");

/** Each finds a password wherever it stands: in a URL, also one that is not finished, in a URL's query, among libpq's keywords, and as a private key. */
const giveaways = [
  /(?<=\/\/[^\s:/']*:)\S*(?=@)|(?<=\/\/[^\s:/@']*:)(?!\d+(?:[/,?'\s]|$))[^\s']+/g,
  /(?<=[?&;]\w*(?:passw|pwd)\w*=)[^&\s']+/gi,
  /(?<=\w=[^\s']+\s+password=)[^\s']+|(?<='password=)[^\s']+(?=\s+\w+=)/gi,
  /-----BEGIN [A-Z ]*PRIVATE KEY[^']*/g,
];

/**
 * Blanks the values of confidential options. A column that is named like one is left alone.
 * @param {string} sql
 */
function withoutPasswords(sql) {
  let inOptions = false;
  let blanking = false;
  let [previous, earlier] = ["", ""];
  let kept = "";
  for (const { 0: token } of tokensOf(sql)) {
    const word = token.toUpperCase();
    if (/^(\s|--|\/\*)/.test(token)) {
      kept += token.replace(inComment, `$1${notKept}`);
      continue;
    }
    if (/^[,);]$/.test(token) || (word === "SECRET" && previous === "=")) blanking = false;
    if (!blanking) kept += token;
    else if (previous === "=") kept += `'${notKept}'`;
    // CONNECTION and SETTINGS may also be the names of columns.
    const opens = /^((CREATE|REPLACE|ALTER) CONNECTION|WITH \()$/.test(`${previous} ${word}`) || (earlier === "SETTINGS" && token === "=");
    inOptions = token !== ";" && (inOptions || opens);
    if (token === "=" && inOptions) blanking = confidential.test(/[\w.'"`]*\s*=$/.exec(kept.slice(-100))?.[0] ?? "");
    [previous, earlier] = [word, previous];
  }
  return giveaways.reduce((text, pattern) => text.replace(pattern, notKept), kept);
}

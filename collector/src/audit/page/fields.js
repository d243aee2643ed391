// How the parts of a record or a step are shown. The words for decisions, approvals and claims are the server's.

import { element } from "./dom.js";

const SYMBOLS = { good: "✓", wait: "◐", bad: "✕", quiet: "–" };
const STATUS_TONES = { success: "good", pending: "wait", error: "bad" };

export const text = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
export const block = (value) => value !== undefined && value !== null && element("pre", "", text(value, 2));

// The start of a value on one line, with spaces at which it can wrap.
export function preview(value, length) {
  const line = value === undefined || value === null ? "" : text(value, 1).replace(/\s+/g, " ");
  // A number that is cut would read as a smaller one.
  return line.length > length ? `${line.slice(0, length).replace(/[\d.,]+$/, "")}…` : line;
}

const marked = (tone, words) => element("span", tone, `${SYMBOLS[tone]} ${words}`);

export function decisionOf({ decision }, policy) {
  return element("div", "", marked(decision.tone, decision.text), policy && element("div", "quiet", policy));
}

export function resultOf({ status, code, replay_of: replayOf }) {
  const words = (code && code !== "ok" ? code : status).replaceAll("_", " ");
  return marked(STATUS_TONES[status], `${words}${replayOf ? " (replay)" : ""}`);
}

export const claimsOf = ({ claims }) => claims && element("div", "", ...claims.map((claim) => element("div", "claim", claim)));

export function reasonsOf({ why }) {
  const line = (phrases) => element("div", "", ...phrases.map(({ tone, text }) => element("span", tone, text)));
  return why && element("div", "", ...why.map(line));
}

// The text, as it was then, of the rule that decided or else of those that came nearest.
export function rulesOf(decision, policySets) {
  const texts = new Map(Object.entries(policySets?.[decision?.policy_set] ?? {}));
  const considered = Array.isArray(decision?.considered) ? decision.considered : [];
  const names = decision?.policy ? [decision.policy] : considered.map((other) => other?.policy);
  const quoted = names.filter((name) => texts.has(name)).map((name) => block(texts.get(name)));
  return quoted.length > 0 && element("div", "rules", ...quoted);
}

// The `dt` and `dd` of each field that has a value.
export function definitions(fields) {
  const present = Object.entries(fields).filter(([, value]) => value);
  return present.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
}

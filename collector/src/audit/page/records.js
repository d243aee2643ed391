// The table of records, and what is said when it is empty.

import { requestJson } from "./api.js";
import { openRecord } from "./details.js";
import { button, byId, counted, element, say } from "./dom.js";
import { claimsOf, decisionOf, preview, resultOf } from "./fields.js";
import { shownQuery } from "./filters.js";
import { damageTo } from "./verification.js";

const table = byId("records");
const headings = [...table.closest("table").querySelectorAll("th")].map((heading) => heading.textContent);
const recordOf = new WeakMap();
let nextCursor = null;
let newestListing = 0;

function markDamage(row) {
  const finding = damageTo(recordOf.get(row));
  row.classList.toggle("damaged", Boolean(finding));
  say(row.querySelector(".damage"), finding && `✕ damaged: ${finding.kind}`);
}

function rowOf(record) {
  const { in_words: words, receipt } = record;
  const ahead = words.dated_ahead && element("div", "wait", words.dated_ahead);
  const time = element("div", "", button(words.time), ahead, element("div", "damage bad"));
  const values = receipt.erased ? element("i", "quiet", "erased or expired") : element("code", "", preview(record.input_snapshot, 110));
  const decision = element("div", "", decisionOf(words, record.reach_policy), claimsOf(words));
  const result = element("div", "", resultOf(record), words.settlement && element("div", "wait", words.settlement));
  const cells = [time, record.agent_id, record.user_id, record.tool, values, decision, result];
  const row = element("tr", "", ...cells.map((cell) => element("td", "", cell)));
  // A narrow screen has no headings, so each cell names itself.
  headings.forEach((heading, column) => (row.cells[column].dataset.heading = heading));
  row.onclick = () => openRecord(record);
  recordOf.set(row, record);
  markDamage(row);
  return row;
}

function hintOf({ message, change }) {
  const follow = () => document.dispatchEvent(new CustomEvent("query", { detail: { ...shownQuery(), ...change } }));
  return element("li", "", message, " ", Object.keys(change).length > 0 && button("Try that", follow));
}

// Records of the last filter must not pass for the answer to one that fails.
export function clearRecords() {
  newestListing++;
  for (const id of ["records", "hints", "count", "period"]) byId(id).replaceChildren();
  byId("older").hidden = byId("results").hidden = true;
}

async function append(query) {
  const listing = newestListing;
  const page = await requestJson("", query).catch((error) => {
    if (listing === newestListing) throw error;
  });
  if (listing !== newestListing) return {};
  const rows = page.records.map(rowOf);
  table.append(...rows);
  nextCursor = page.next;
  byId("older").hidden = !nextCursor;
  byId("results").hidden = page.total === 0;
  byId("hints").replaceChildren(...(page.hints ?? []).map(hintOf));
  const showing = `Showing ${table.rows.length} of ${counted(page.total, "record")}, newest first.`;
  byId("count").textContent = page.total ? showing : "No records match.";
  return { rows, period: page.period };
}

export async function listNewest() {
  clearRecords();
  const { period } = await append(shownQuery());
  if (period) byId("period").textContent = `Period: ${period}.`;
}

export async function listOlder() {
  const { rows } = await append({ ...shownQuery(), cursor: nextCursor });
  rows?.[0]?.querySelector("button").focus();
}

document.addEventListener("verification", () => [...table.rows].forEach(markDamage));
table.onkeydown = (event) => {
  const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!neighbour) return;
  event.preventDefault();
  event.target.closest("tr")[neighbour]?.querySelector("button").focus();
};

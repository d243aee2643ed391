// The server's newest check of its log, whoever asked for it.

import { request, requestJson } from "./api.js";
import { byId, counted, element, say } from "./dom.js";

// A visit begins with a new check if the newest is older than this.
const STALE_AFTER_MS = 60 * 60 * 1000;

let latest = {};
// An attempt of this tab's that failed. The server may never have heard of it.
let failedAttempt = null;
let isChecking = false;
let newestRequest = 0;

function showDate(time) {
  const format = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  return new Date(time).toLocaleString("sv", { ...format, timeZoneName: "shortOffset" }).replace(/GMT(\+0$)?/, "UTC");
}

// The finding that names the row of this record, if one does.
export function damageTo({ receipt: { log, leaf } }) {
  const namesIt = ({ kind, log: inLog, leaves }) => kind !== "gap" && inLog === log && leaves?.start <= leaf && leaf <= leaves.end;
  return latest.finished?.result.findings.find(namesIt);
}

// The server refuses a pinned key.
const isForbidden = () => failedAttempt?.status === 403;

// A failed check is shown until one passes. One that passed is not shown as current after a later attempt failed.
function verdict() {
  if (isForbidden()) return ["quiet", "This key sees only part of the log, so it cannot verify it.", ""];
  const { finished } = latest;
  const unfinished = failedAttempt ?? latest.unfinished;
  const since = unfinished ? `The attempt of ${showDate(unfinished.at)} reached no result: ${unfinished.error}` : "";
  if (finished && !finished.result.ok) {
    return ["bad", `✕ The log does not verify. Checked ${showDate(finished.at)}.`, `${finished.meaning} ${since}`];
  }
  if (isChecking) return ["quiet", "Verifying the log…", ""];
  if (unfinished) return ["wait", "◐ The log could not be verified.", since];
  if (!finished) return ["quiet", "The log has not been verified yet.", ""];
  const events = finished.result.logs.reduce((sum, log) => sum + log.records, 0);
  return ["good", `✓ The log verifies: ${counted(events, "event")}, checked ${showDate(finished.at)}.`, finished.meaning];
}

function show() {
  const [className, textContent, meaning] = verdict();
  Object.assign(byId("verdict"), { className, textContent });
  say(byId("meaning"), meaning);
  byId("verify").hidden = isForbidden();
  const { findings = [], unlisted = 0 } = latest.finished?.result ?? {};
  const more = unlisted > 0 ? [`${counted(unlisted, "more finding")}, whose rows are not marked below`] : [];
  byId("findings").replaceChildren(...[...findings.map(({ message }) => message), ...more].map((line) => element("li", "", line)));
  byId("findings").hidden = findings.length === 0;
  document.dispatchEvent(new Event("verification"));
}

function noteFailure(error) {
  if (error.name !== "AbortError") failedAttempt = { at: Date.now(), error: error.message, status: error.status };
}

export async function refreshVerification() {
  const mine = ++newestRequest;
  try {
    const known = await requestJson("/verification");
    if (mine !== newestRequest) return;
    if (known.finished?.at !== latest.finished?.at) failedAttempt = null;
    latest = known;
  } catch (error) {
    noteFailure(error);
  }
  show();
}

export async function verify() {
  [isChecking, failedAttempt] = [true, null];
  show();
  try {
    await request("/verification", {}, "POST");
    await refreshVerification();
  } catch (error) {
    noteFailure(error);
    throw error;
  } finally {
    isChecking = false;
    show();
  }
}

// A failure shows in the verdict, and must not take the place of a query's error.
export async function verifyIfStale() {
  await refreshVerification();
  const isFresh = latest.finished && Date.now() - new Date(latest.finished.at) < STALE_AFTER_MS;
  if (!isFresh && !failedAttempt) await verify().catch(() => {});
}

export function forgetVerification() {
  [latest, failedAttempt] = [{}, null];
  show();
}

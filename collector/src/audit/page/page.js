// Signing in and out, and what each control does. The address is the state: `show` draws whatever it says.

import { forgetKey, hasKey, useKey } from "./api.js";
import { closeRecord } from "./details.js";
import { byId } from "./dom.js";
import { downloadReport, exportRecords, forgetExport } from "./downloads.js";
import { fillForm, formQuery, isEdited, putInAddress, shownQuery } from "./filters.js";
import { attempt, showProblem } from "./progress.js";
import { clearRecords, listNewest, listOlder } from "./records.js";
import { forgetVerification, refreshVerification, verify, verifyIfStale } from "./verification.js";

const filters = byId("filters");
const isSignedIn = () => !byId("log").hidden;

function showSignedIn(signedIn) {
  byId("log").hidden = byId("sign-out").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
}

function signOut() {
  forgetKey();
  closeRecord();
  clearRecords();
  forgetExport();
  forgetVerification();
  showSignedIn(false);
  byId("key").focus();
}

// The first query also tries the key. The log is shown only once the server has accepted that.
async function signIn() {
  const failure = await listNewest().catch((error) => error);
  if (failure?.name === "AbortError") return;
  const isKeyAccepted = !failure || (failure.status && ![401, 403].includes(failure.status));
  if (isKeyAccepted) {
    showSignedIn(true);
    filters.elements.q.focus();
    verifyIfStale();
  } else {
    signOut();
  }
  if (failure) throw failure;
}

async function show() {
  if (!hasKey()) return signOut();
  fillForm();
  forgetExport();
  if (!isSignedIn()) return signIn();
  refreshVerification();
  await listNewest();
}

function signInWith(key) {
  return attempt("Signing in…", () => {
    signOut();
    useKey(key);
    return show();
  });
}

function go(query) {
  putInAddress(query);
  return attempt("Searching…", show);
}

// A download is of the filters in the form. If they were edited and not yet applied, that happens first.
async function appliedQuery() {
  if (isEdited()) {
    putInAddress(formQuery());
    await show();
  }
  return shownQuery();
}

// A key after `#key=` never reaches the server's logs, and leaves the address at once.
function followAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return attempt("Searching…", show);
  history.replaceState(null, "", location.pathname + location.search);
  return signInWith(key);
}

const buttons = {
  verify: ["Verifying the log…", verify],
  export: ["Exporting…", async () => exportRecords(await appliedQuery())],
  report: ["Writing the report…", async () => downloadReport(await appliedQuery())],
  older: ["Loading older records…", listOlder],
};
for (const [id, [label, work]] of Object.entries(buttons)) byId(id).onclick = () => attempt(label, work, byId(id));

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const key = byId("key").value;
  byId("key").value = "";
  signInWith(key);
};
byId("sign-out").onclick = () => {
  // What one person looked for is not for the next to see.
  history.replaceState(null, "", location.pathname);
  fillForm();
  showProblem(null);
  signOut();
};
filters.onsubmit = (event) => {
  event.preventDefault();
  go(formQuery());
};
filters.onreset = (event) => {
  event.preventDefault();
  go({});
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  filters.elements.q.focus();
};
document.addEventListener("query", (event) => go(event.detail));
document.addEventListener("keyrefused", signOut);
document.onvisibilitychange = () => {
  if (!document.hidden && isSignedIn()) refreshVerification();
};
window.onpopstate = followAddress;
followAddress();

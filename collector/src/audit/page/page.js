// Recorded text reaches the document only as text nodes, through `element` and `textContent`.

const MAX_CHAIN_STEPS = 500;
const EFFECTS = {
  allow: ["good", "✓ allowed"],
  approve: ["wait", "◐ needs approval"],
  deny: ["bad", "✕ denied"],
  unchecked: ["quiet", "– unchecked"],
};
const ANSWERS = new Map([["approved", ["good", "✓ approved"]], ["rejected", ["bad", "✕ rejected"]]]);
const STATUSES = { success: ["good", "✓"], pending: ["wait", "◐"], error: ["bad", "✕"] };

const byId = (id) => document.getElementById(id);
const filters = byId("filters");
const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
let nextCursor = null;
let newestListing = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

async function request(path, query, method = "GET") {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const reply = await fetch(`api/audit${path}?${new URLSearchParams(query)}`, { method, headers });
  if (reply.ok) return reply;
  if (reply.status === 401 || reply.status === 403) signOut();
  const error = await reply.json().catch(() => ({ message: `The server answered ${reply.status}.` }));
  throw new Error(error.message);
}

// Numbers keep the digits that were recorded, however many there are.
async function json(reply) {
  const exact = (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value;
  return JSON.parse(await (await reply).text(), exact);
}

// Shows a failure, and marks the button while the work runs.
async function attempt(work, button) {
  if (button?.ariaBusy) return;
  if (button) button.ariaBusy = "true";
  byId("problem").hidden = true;
  try {
    await work();
  } catch (error) {
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
  } finally {
    if (button) button.ariaBusy = null;
  }
}

const formQuery = () =>
  Object.fromEntries([...new FormData(filters)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
const shownQuery = () => ({ tz: localZone, ...Object.fromEntries(new URLSearchParams(location.search)) });
const text = (value, indent) => (typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? ""));
const block = (value) => (value === undefined ? undefined : element("pre", "", text(value, 2)));

function showTime(time) {
  const format = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  return new Date(time).toLocaleString("en-CA", { ...format, hourCycle: "h23", timeZone: shownQuery().tz, timeZoneName: "shortOffset" });
}

function decisionOf(record) {
  const answer = record.effect === "approve" && ANSWERS.get(record.approval?.state);
  const [colour, words] = answer || EFFECTS[record.effect];
  return element("span", "", element("span", colour, words), " ", record.reach_policy ?? "");
}

function resultOf({ status, code, replay_of: replayOf }) {
  const [colour, symbol] = STATUSES[status];
  const words = (code && code !== "ok" ? code : status).replaceAll("_", " ");
  return element("span", colour, `${symbol} ${words}${replayOf ? " (replay)" : ""}`);
}

function rowOf(record) {
  const open = element("button", "", showTime(record.time ?? record.receipt.received_at));
  const values = record.receipt.erased
    ? element("i", "quiet", "erased or expired")
    : element("code", "", text(record.input_snapshot).slice(0, 200));
  const cells = [open, record.agent_id, record.user_id, record.tool, values, decisionOf(record),
    text(record.approval?.approver ?? ""), resultOf(record)];
  const row = element("tr", "", ...cells.map((cell) => element("td", "", cell ?? "")));
  row.onclick = () => attempt(() => openRecord(record));
  return row;
}

async function list(cursor) {
  const listing = ++newestListing;
  if (!cursor) {
    // Records of the last filter must not pass for the answer to one that fails.
    byId("records").replaceChildren();
    byId("count").textContent = "";
    byId("older").hidden = true;
  }
  const page = await json(request("", { ...shownQuery(), ...(cursor && { cursor }) }));
  if (listing !== newestListing) return;
  const rows = page.records.map(rowOf);
  byId("records").append(...rows);
  if (cursor) rows[0]?.querySelector("button").focus();
  nextCursor = page.next;
  byId("older").hidden = !nextCursor;
  const shown = byId("records").children.length;
  byId("count").textContent = page.total ? `Showing ${shown} of ${page.total} records, newest first.` : "No records match.";
}

async function openRecord(record) {
  const { approval, receipt } = record;
  const fields = {
    Time: showTime(record.time ?? receipt.received_at),
    Agent: [record.agent_id, record.role].filter(Boolean).join(" as "),
    "For user": record.user_id,
    Scene: record.scene,
    "The model said": record.model_output,
    Arguments: block(record.input_snapshot),
    Decision: decisionOf(record),
    "The rule then": block(record.policy_text),
    Approval: approval && [approval.state, approval.approver, approval.reason].filter(Boolean).map((part) => text(part)).join(" · "),
    Result: resultOf(record),
    Error: record.error,
    Returned: block(record.output_snapshot),
    "Replay of": record.replay_of && `${record.replay_of}; the tool did not run again`,
    Payload: receipt.erased && "Erased or expired",
    Trace: record.trace_id,
    Receipt: `Sent by ${receipt.sender}; leaf ${receipt.leaf} of log ${receipt.log}`,
    Everything: element("details", "", element("summary", "", "As JSON"), block(record)),
  };
  const present = Object.entries(fields).filter(([, value]) => value);
  byId("record-title").textContent = record.tool;
  byId("record-fields").replaceChildren(...present.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
  byId("chain").replaceChildren();
  byId("cause").textContent = "Loading…";
  byId("record").shown = record;
  byId("record").showModal();

  const chain = await json(request("/chain", { trace: record.trace_id })).catch((error) => ({ steps: [], error }));
  if (byId("record").shown !== record) return;
  const more = chain.steps.length > MAX_CHAIN_STEPS ? ` The first ${MAX_CHAIN_STEPS} are shown.` : "";
  byId("cause").textContent = chain.error?.message ?? `${chain.steps.length} steps.${more} ${chain.cause?.summary ?? ""}`;
  byId("chain").append(...chain.steps.slice(0, MAX_CHAIN_STEPS).map((step) => {
    const item = element("li", "", step.tool, " ", element("code", "quiet", text(step.args ?? "").slice(0, 120)), " ", resultOf(step));
    item.value = step.index;
    const isThis = step.id && [record.action_id, record.event_id].includes(step.id);
    if (isThis) item.ariaCurrent = "step";
    return item;
  }));
}

function showVerification({ ok, findings, logs, at }) {
  const records = logs.reduce((sum, log) => sum + log.records, 0);
  byId("verdict").className = ok ? "good" : "bad";
  byId("verdict").textContent = ok ? `✓ The log verifies: ${records} events, as of ${at}` : "✕ The log does not verify";
  byId("findings").replaceChildren(...findings.map((finding) => element("li", "", finding.message)));
  byId("findings").hidden = ok;
}

async function verify() {
  Object.assign(byId("verdict"), { className: "quiet", textContent: "Verifying the log…" });
  try {
    const result = { ...(await json(request("/verification", {}, "POST"))), at: new Date().toLocaleTimeString() };
    sessionStorage.setItem("verification", JSON.stringify(result));
    showVerification(result);
  } catch (error) {
    Object.assign(byId("verdict"), { className: "wait", textContent: "◐ The log could not be verified" });
    throw error;
  }
}

function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// A download is of the filters in the form. If they were edited and not yet applied, that happens first.
async function queryInForm() {
  const sorted = (query) => JSON.stringify(Object.entries({ tz: localZone, ...query }).sort());
  if (sorted(formQuery()) !== sorted(shownQuery())) await go(formQuery());
  return shownQuery();
}

async function exportRecords() {
  byId("manifest").hidden = true;
  const format = byId("format").value;
  const reply = await request(`/export/${format}`, await queryInForm());
  save(await reply.blob(), `audit.${format}`);
  const manifest = new Blob([decodeURIComponent(reply.headers.get("reach-manifest"))]);
  Object.assign(byId("manifest"), { hidden: false, onclick: () => save(manifest, `audit.${format}.manifest.json`) });
}

async function downloadReport() {
  const { kind, ...query } = await queryInForm();
  save(await (await request("/report", query)).blob(), "audit-report.html");
}

function signOut() {
  sessionStorage.clear();
  newestListing++;
  byId("records").replaceChildren();
  byId("record").close();
  byId("log").hidden = byId("session").hidden = true;
  byId("sign-in").hidden = false;
  byId("key").focus();
}

// The address is the state: this shows whatever it says.
async function show() {
  if (!sessionStorage.getItem("key")) return signOut();
  const query = shownQuery();
  for (const field of filters.querySelectorAll("[name]")) field.value = query[field.name] ?? "";
  byId("more-filters").open ||= [...byId("more-filters").querySelectorAll("[name]:not([name=tz])")].some((field) => field.value);
  byId("sign-in").hidden = true;
  byId("log").hidden = byId("session").hidden = false;
  await list();
  const earlier = sessionStorage.getItem("verification");
  if (earlier) showVerification(JSON.parse(earlier));
  else await verify();
}

function go(query) {
  history.pushState(null, "", `?${new URLSearchParams(query)}`);
  return attempt(show);
}

for (const [id, work] of Object.entries({ verify, export: exportRecords, report: downloadReport, older: () => list(nextCursor) })) {
  byId(id).onclick = () => attempt(work, byId(id));
}
byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  byId("key").value = "";
  attempt(show);
  filters.elements.q.focus();
};
filters.onsubmit = (event) => {
  event.preventDefault();
  go(formQuery());
};
filters.onreset = (event) => {
  event.preventDefault();
  go({});
};
byId("records").onkeydown = (event) => {
  const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!neighbour) return;
  event.preventDefault();
  event.target.closest("tr")[neighbour]?.querySelector("button").focus();
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  filters.elements.q.focus();
};
window.onpopstate = () => attempt(show);

// A key after `#key=` never reaches the server's logs, and leaves the address at once.
const keyInLink = new URLSearchParams(location.hash.slice(1)).get("key");
if (keyInLink) {
  sessionStorage.setItem("key", keyInLink);
  history.replaceState(null, "", location.pathname + location.search);
}
attempt(show);

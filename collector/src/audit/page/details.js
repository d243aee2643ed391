// One record in a dialog, above the whole run that it belongs to.

import { requestJson } from "./api.js";
import { button, byId, counted, element } from "./dom.js";
import { block, claimsOf, decisionOf, definitions, preview, reasonsOf, resultOf, rulesOf } from "./fields.js";
import { shownQuery } from "./filters.js";
import { damageTo } from "./verification.js";

const STEPS_AT_A_TIME = 500;

const dialog = byId("record");
let shown = null;

// What a record and a step have in common. `call` is either, and `parts` is what they name differently.
function fieldsOf(call, { words, args, result, policy, rules }) {
  return {
    Time: [words.time, words.dated_ahead].filter(Boolean).join(", "),
    Agent: [call.agent_id, call.role].filter(Boolean).join(" as "),
    "For user": call.user_id,
    Scene: call.scene,
    "The model said": call.model_output,
    Arguments: block(args),
    Decision: decisionOf(words, policy),
    Why: reasonsOf(words),
    [policy ? "The rule then" : "The nearest rules then"]: rules,
    Approval: words.approval,
    Claims: claimsOf(words),
    Result: resultOf(call),
    Settled: words.settlement,
    Error: call.error,
    Returned: block(result),
    "Replay of": call.replay_of && `${call.replay_of}; the tool did not run again`,
  };
}

function showRecord(record, policySets) {
  const { in_words: words, ...recorded } = record;
  const { receipt, reach_policy: policy } = record;
  const rules = block(record.policy_text) || rulesOf(record.decision, policySets);
  const damage = damageTo(record);
  const fields = {
    Damaged: damage && element("b", "bad", damage.message),
    ...fieldsOf(record, { words, args: record.input_snapshot, result: record.output_snapshot, policy, rules }),
    Payload: receipt.erased && "Erased or expired",
    Trace: record.trace_id,
    Receipt: `Sent by ${receipt.sender}; leaf ${receipt.leaf} of log ${receipt.log}`,
    Everything: element("details", "", element("summary", "", "As JSON"), block(recorded)),
  };
  byId("record-fields").replaceChildren(...definitions(fields));
}

// The chain of a large run has no payloads, so a step is fetched when it is opened.
async function loadStep(chain, listed) {
  const step = await requestJson(`/chain/${listed.index}`, { trace: chain.trace_id, tz: shownQuery().tz });
  if (step.id !== listed.id || step.tool !== listed.tool) throw new Error("The run has changed. Open the record again.");
  const { args, result, decision } = step;
  const parts = { words: step.extra.in_words, args, result, policy: decision.policy, rules: rulesOf(decision, chain.policy_sets) };
  return element("dl", "", ...definitions(fieldsOf(step, parts)));
}

function itemOf(chain, step, isCurrent) {
  const summary = element("summary", "", step.tool, " ", element("code", "quiet", preview(step.args, 120)), " ", resultOf(step));
  const details = element("details", "", summary);
  details.ontoggle = async () => {
    if (!details.open || details.querySelector("dl")) return;
    const show = (content) => details.replaceChild(content, details.lastChild);
    if (details.lastChild === summary) details.append("");
    show(element("p", "quiet", "Loading…"));
    show(await loadStep(chain, step).catch((error) => element("p", "bad", error.message)));
  };
  const item = Object.assign(element("li", "", details), { value: step.index });
  if (isCurrent) item.ariaCurrent = "step";
  return item;
}

// A long run is drawn a part at a time, beginning with the part that has the record.
function showSteps(chain, record) {
  const current = chain.steps.findIndex((step) => step.id && [record.action_id, record.event_id].includes(step.id));
  const part = (start) => chain.steps.slice(start, start + STEPS_AT_A_TIME).map((step) => itemOf(chain, step, step.index === current));
  let first = Math.floor(Math.max(current, 0) / STEPS_AT_A_TIME) * STEPS_AT_A_TIME;
  let end = first + STEPS_AT_A_TIME;
  const add = (items, where) => {
    byId("chain")[where](...items);
    showButtons();
    items[0].querySelector("summary").focus();
  };
  const earlier = () => add(part((first -= STEPS_AT_A_TIME)), "prepend");
  const later = () => add(part((end += STEPS_AT_A_TIME) - STEPS_AT_A_TIME), "append");
  function showButtons() {
    const left = chain.steps.length - end;
    byId("earlier-steps").replaceChildren(first > 0 ? button(`Show earlier steps (${first} more)`, earlier) : "");
    byId("later-steps").replaceChildren(left > 0 ? button(`Show later steps (${left} more)`, later) : "");
  }
  byId("chain").replaceChildren(...part(first));
  showButtons();
}

export function closeRecord() {
  shown = null;
  dialog.close();
  for (const id of ["record-title", "record-fields", "cause", "earlier-steps", "chain", "later-steps"]) byId(id).replaceChildren();
}

export async function openRecord(record) {
  closeRecord();
  shown = record;
  byId("record-title").textContent = record.tool;
  showRecord(record);
  // What was done to the system itself belongs to no run.
  byId("run").hidden = record.kind === "admin";
  Object.assign(byId("cause"), { className: "quiet", textContent: "Loading…" });
  dialog.showModal();
  dialog.scrollTop = 0;
  if (byId("run").hidden) return;
  try {
    const chain = await requestJson("/chain", { trace: record.trace_id });
    if (shown !== record) return;
    if (!record.policy_text && rulesOf(record.decision, chain.policy_sets)) showRecord(record, chain.policy_sets);
    Object.assign(byId("cause"), { className: "", textContent: `${counted(chain.steps.length, "step")}. ${chain.cause?.summary ?? ""}` });
    showSteps(chain, record);
  } catch (error) {
    if (shown === record) Object.assign(byId("cause"), { className: "bad", textContent: error.message });
  }
}

//! On whose word a call ran: a policy's, an approver's, or only that of the key that sent its record.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Phrase;
use super::Tone::{Bad, Good, Quiet, Wait};
use crate::approval::{Approval, ApprovalState};
use crate::audit::{CLAIMED_APPROVAL_FIELD, CLAIMED_BY_FIELD, CLAIMS_FIELD, SETTLEMENT_FIELD};
use crate::text::one_line;
use crate::{Code, Effect, Event, Json, Status, Step};

const NAME_CHARS: usize = 200;
const QUOTED_CHARS: usize = 400;

/// What an audit record and a step have in common on that question.
#[derive(Debug, Clone)]
pub struct Standing<'a> {
    /// The approval that a router recorded.
    pub approval: Option<Approval>,
    /// The key that sent it, if that is no router's.
    pub claimant: Option<Cow<'a, str>>,
    effect: Effect,
    status: Status,
    replay_of: Option<&'a str>,
    extra: &'a BTreeMap<String, Json>,
}

impl<'a> Standing<'a> {
    /// Of an audit record.
    pub fn of_record(record: &'a Event) -> Self {
        // A record states its effect, which outlives the erasure of its decision.
        let effect = record.extra.get("effect").and_then(|effect| effect.decode().ok());
        Self {
            approval: approval_of(record).filter(|_| !record.is_claim()),
            effect: effect.unwrap_or_else(|| record.effect()),
            status: record.effective_status(),
            replay_of: record.replay_of.as_deref(),
            claimant: sender_of(record).filter(|_| record.is_claim()).map(Cow::from),
            extra: &record.extra,
        }
    }

    /// Of a step of a chain.
    pub fn of_step(step: &'a Step) -> Self {
        Self {
            approval: step.approval.clone(),
            effect: step.decision.effect,
            status: step.status,
            replay_of: step.replay_of.as_deref(),
            claimant: step.extra.get(CLAIMED_BY_FIELD).and_then(Json::as_str),
            extra: &step.extra,
        }
    }

    /// What was decided in the end: `allowed`, `approved by sam`, `covered by sam's approval of a_17`.
    pub fn decision(&self) -> Phrase {
        let decided = match (self.effect, &self.approval, self.replay_of) {
            (Effect::Unchecked, ..) => return Quiet.says("unchecked"),
            (Effect::Allow, ..) => Good.says("allowed"),
            (Effect::Deny, ..) => Bad.says("denied"),
            (Effect::Approve, _, Some(first)) => Quiet.says(replay_of(first)),
            (Effect::Approve, Some(approval), None) => match approval.state {
                ApprovalState::Approved => Good.says(approval.summary()),
                ApprovalState::Rejected | ApprovalState::Expired => Bad.says(approval.summary()),
                ApprovalState::Pending => self.unanswered(),
            },
            (Effect::Approve, None, None) => self.unanswered(),
        };
        match self.claimant {
            Some(_) => Quiet.says(format!("claimed: {}", decided.text)),
            None => decided,
        }
    }

    fn unanswered(&self) -> Phrase {
        Wait.says(if self.status == Status::Pending { "needs approval" } else { "needed approval" })
    }

    /// The answer to a request for approval with its whole reason, or for a replay, the call whose approval counts.
    pub fn approval_in_words(&self) -> Option<String> {
        let replay = || self.replay_of.filter(|_| self.effect == Effect::Approve).map(replay_of);
        let answered = self.approval.as_ref().filter(|approval| approval.state != ApprovalState::Pending);
        answered.map(Approval::with_reason).or_else(replay)
    }

    /// Who said how the call ended, and why, if the tool itself never did.
    pub fn settlement(&self) -> Option<String> {
        let settlement = self.extra.get(SETTLEMENT_FIELD).filter(|_| self.claimant.is_none())?.to_value();
        let (by, reason) = (settlement.get("by")?.as_str()?, settlement.get("reason")?.as_str()?);
        Some(format!("settled by hand, by {}: {}", one_line(by, NAME_CHARS), one_line(reason, usize::MAX)))
    }

    /// What is said of the call that no router recorded, a sentence each.
    pub fn claims(&self) -> Vec<String> {
        let only_claimed = |name| format!("Only a claim of {}; no router recorded this.", key(Some(name)));
        self.claimant.as_deref().map(only_claimed).into_iter().chain(self.side_claims()).collect()
    }

    /// Those of the claims that the record itself does not show: a claimed approval, and what other keys said.
    pub fn side_claims(&self) -> Vec<String> {
        let mut claims = Vec::new();
        if let Some(approval) = claimed_approval(self.extra) {
            claims.push(format!(
                "No router recorded the approval that {} claims: {approval}",
                key(self.claimant.as_deref())
            ));
        }
        let others = self.extra.get(CLAIMS_FIELD).and_then(|others| others.decode::<Vec<Json>>().ok());
        let others = others.into_iter().flatten().filter_map(|other| Event::parse(other.get()).ok());
        claims.extend(others.map(|other| rival_claim(&other)));
        claims
    }
}

fn approval_of(event: &Event) -> Option<Approval> {
    event.approval.as_ref()?.decode()
}

fn sender_of(event: &Event) -> Option<&str> {
    event.receipt.as_ref().map(|receipt| receipt.sender.as_str())
}

fn replay_of(first: &str) -> String {
    format!("replay of {}", one_line(first, NAME_CHARS))
}

fn key(name: Option<&str>) -> String {
    name.map_or("its sender".into(), |name| format!("the key {}", one_line(name, NAME_CHARS)))
}

/// A sender may give an approval any shape. One that cannot be read is quoted.
fn claimed_approval(extra: &BTreeMap<String, Json>) -> Option<String> {
    let claimed = extra.get(CLAIMED_APPROVAL_FIELD)?;
    let words =
        claimed.decode::<Approval>().map_or_else(|_| claimed.get().into(), |approval| approval.with_reason());
    Some(one_line(&words, QUOTED_CHARS))
}

/// What another sender said of the same action.
fn rival_claim(other: &Event) -> String {
    let parts = [
        Some(format!("{} {}", other.tool, other.effective_status())),
        other.code.clone().filter(|code| code != Code::Ok.as_str()),
        other.error.clone(),
        claimed_approval(&other.extra).or_else(|| approval_of(other).as_ref().map(Approval::with_reason)),
    ];
    let parts: Vec<_> = parts.iter().flatten().map(|part| one_line(part, QUOTED_CHARS)).collect();
    format!("Another claim, by {}: {}", key(sender_of(other)), parts.join("; "))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn record(fields: Value) -> Event {
        let mut event = json!({"trace_id": "t", "tool": "refund", "decision": {"effect": "approve"}});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        Event::parse(&event.to_string()).unwrap()
    }

    fn receipt(sender: &str) -> Value {
        json!({"sender": sender, "recorded_by": "sender", "received_at": "2027-01-01T00:00:00Z", "log": "l", "leaf": 0})
    }

    #[test]
    fn an_approver_is_credited_only_with_what_they_saw() {
        let cases = [
            (json!({"approver": "sam", "reason": "broken"}), "approved by sam: broken"),
            (json!({"approver": "sam"}), "approved by sam"),
            (json!({}), "approved (approver's name not kept)"),
            (
                json!({"approver": "sam", "reason": "broken", "extended_from": "a1"}),
                "covered by sam's approval of a1",
            ),
            (json!({"extended_from": "a1"}), "covered by the approval of a1"),
        ];
        for (mut approval, expected) in cases {
            approval["state"] = "approved".into();
            let record = record(json!({"approval": approval}));
            let standing = Standing::of_record(&record);
            assert_eq!(standing.approval_in_words().unwrap(), expected);
            assert_eq!(standing.decision().text, expected.trim_end_matches(": broken"));
        }
    }

    #[test]
    fn only_a_call_that_waits_needs_approval() {
        let decision = |fields| Standing::of_record(&record(fields)).decision().text;
        assert_eq!(decision(json!({"status": "pending", "approval": {}})), "needs approval");
        assert_eq!(decision(json!({"replay_of": "a1"})), "replay of a1");
        assert_eq!(decision(json!({"decision": null, "effect": "approve"})), "needed approval");
    }

    #[test]
    fn claims_name_their_key() {
        let approval = json!({"state": "approved", "approver": "sam"});
        let claim = record(json!({"receipt": receipt("app"), "claimed_approval": approval}));
        assert_eq!(Standing::of_record(&claim).decision(), Quiet.says("claimed: needed approval"));
        assert_eq!(
            Standing::of_record(&claim).claims(),
            [
                "Only a claim of the key app; no router recorded this.",
                "No router recorded the approval that the key app claims: approved by sam"
            ]
        );
        let rival = record(json!({"receipt": receipt("app"), "error": "boom"}));
        assert_eq!(
            Standing::of_record(&record(json!({"claims": [rival]}))).claims(),
            ["Another claim, by the key app: refund error; boom"]
        );
    }
}

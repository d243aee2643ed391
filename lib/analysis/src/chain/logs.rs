//! Log records join the steps that they tell of. One that finds no such step is a step of its own.

use std::collections::VecDeque;

use foldhash::HashMap;
use reach_schemas::json::View;
use reach_schemas::message::Message;
use reach_schemas::verdict::VERDICT_FIELD;
use reach_schemas::{Json, Status, Step, StepKind};

use super::step::{Draft, positions_by_id, remove_merged};
use crate::fingerprint::json_or_text;
use crate::read::frameworks::{LOG_ROLE, LogRole};
use crate::steps::ended;

pub(super) fn join(drafts: &mut Vec<Draft>) {
    let role = |draft: &mut Draft| {
        let role = draft.step.extra.remove(LOG_ROLE)?.decode::<LogRole>().ok();
        role.filter(|_| draft.is_unchecked() && !draft.is_span())
    };
    let mut records: Vec<_> =
        drafts.iter_mut().enumerate().filter_map(|(at, draft)| Some((at, role(draft)?))).collect();
    if records.is_empty() {
        return;
    }
    // Records with one time stay in order of arrival, which is the order that they were written in.
    records.sort_by_key(|&(record, _)| drafts[record].step.time);
    let positions = positions_by_id(drafts);
    let span_of = |&(record, _): &(usize, LogRole)| {
        let span = positions.get(drafts[record].parent_ids.last()?.as_str());
        span.filter(|span| drafts[**span].is_span() && drafts[**span].is_unchecked())
            .map(|span| (record, *span))
    };
    let spans = records.iter().filter_map(span_of).collect();
    let mut joiner = Joiner { is_merged: vec![false; drafts.len()], drafts, records, spans };
    joiner.join_decisions();
    joiner.join_turns();
    joiner.join_messages();
    joiner.join_prompts_and_replies();
    joiner.join_verdicts_and_users();
    let Joiner { is_merged, .. } = joiner;
    remove_merged(drafts, is_merged);
}

struct Joiner<'a> {
    drafts: &'a mut [Draft],
    /// The drafts that are log records, earliest first.
    records: Vec<(usize, LogRole)>,
    /// The span that each record names, if that has arrived.
    spans: HashMap<usize, usize>,
    is_merged: Vec<bool>,
}

impl Joiner<'_> {
    fn with_role(&self, wanted: LogRole) -> Vec<usize> {
        self.records.iter().filter(|(_, role)| *role == wanted).map(|(record, _)| *record).collect()
    }

    /// The steps of a kind, earliest first.
    fn of_kind(&self, kind: StepKind) -> Vec<usize> {
        let is_wanted = |&draft: &usize| {
            !self.is_merged[draft]
                && self.drafts[draft].step.kind == kind
                && self.drafts[draft].is_unchecked()
        };
        let mut found: Vec<usize> = (0..self.drafts.len()).filter(is_wanted).collect();
        found.sort_by_key(|&draft| (self.drafts[draft].step.time, &self.drafts[draft].step.id));
        found
    }

    /// The first of `steps`, which are in order, that had not ended when this record was written.
    fn next_after(&self, record: usize, steps: &[usize]) -> Option<usize> {
        let time = self.drafts[record].step.time;
        let started = steps.partition_point(|step| self.drafts[*step].step.time < time);
        let running = started.checked_sub(1).filter(|last| ended(&self.drafts[steps[*last]].step) > time);
        steps.get(running.unwrap_or(started)).copied()
    }

    fn merge(&mut self, record: usize, into: usize) {
        if record == into || self.is_merged[into] || !self.drafts[into].is_unchecked() {
            return;
        }
        let mut draft = std::mem::take(&mut self.drafts[record]);
        draft.step.extra.retain(|name, _| !name.starts_with("log."));
        self.drafts[into].fill_from(draft);
        self.is_merged[record] = true;
    }

    /// A decision with no id is about the next call of its tool to end. A refused call may have no other record.
    fn join_decisions(&mut self) {
        let mut calls: HashMap<String, VecDeque<usize>> = HashMap::default();
        for call in self.with_role(LogRole::Call) {
            calls.entry(self.drafts[call].step.tool.clone()).or_default().push_back(call);
        }
        for record in self.with_role(LogRole::Decision) {
            let decision = &self.drafts[record].step;
            let Some(calls) = calls.get_mut(&decision.tool) else { continue };
            let step = |call: &usize| &self.drafts[*call].step;
            while calls.front().map(step).is_some_and(|call| ended(call).or(call.time) < decision.time) {
                calls.pop_front();
            }
            let agrees = |call: &Step| decision.status != Status::Error || call.error == decision.error;
            if calls.front().map(step).is_some_and(agrees) {
                calls.pop_front().into_iter().for_each(|call| self.merge(record, call));
            }
        }
    }

    /// A turn joins the model's span that it names, or else the one that counted the same tokens.
    fn join_turns(&mut self) {
        let key = |step: &Step| (step.tool.clone(), step.tokens.map(|tokens| (tokens.input, tokens.output)));
        let mut twins: HashMap<_, VecDeque<usize>> = HashMap::default();
        for turn in self.of_kind(StepKind::Model).into_iter().filter(|turn| self.drafts[*turn].is_span()) {
            twins.entry(key(&self.drafts[turn].step)).or_default().push_back(turn);
        }
        for record in self.with_role(LogRole::Turn) {
            let named = self
                .spans
                .get(&record)
                .copied()
                .filter(|span| self.drafts[*span].step.kind == StepKind::Model);
            let step = &self.drafts[record].step;
            // With no tokens to go by, messages might be given to the wrong turn.
            let may_have_twin = step.tokens.is_some() || (step.args.is_none() && step.result.is_none());
            match named.or_else(|| twins.get_mut(&key(step)).filter(|_| may_have_twin)?.pop_front()) {
                Some(turn) => self.merge(record, turn),
                None => self.drafts[record].step.kind = StepKind::Model,
            }
        }
    }

    /// The messages that name one span are its conversation. Until that span arrives, they stand in for it.
    fn join_messages(&mut self) {
        let mut by_span: HashMap<Option<String>, Vec<usize>> = HashMap::default();
        for record in self.with_role(LogRole::Message) {
            by_span.entry(self.drafts[record].parent_ids.last().cloned()).or_default().push(record);
        }
        for records in by_span.into_values() {
            let span = records.first().and_then(|first| self.spans.get(first)).copied();
            // A reply ends a turn, and one span may lie around several.
            let has_reply = |record: &usize| self.drafts[*record].step.result.is_some();
            let mut turns: Vec<&[usize]> = records.split_inclusive(has_reply).collect();
            let is_call =
                |span: &usize| matches!(self.drafts[*span].step.kind, StepKind::Model | StepKind::Tool);
            let is_agents_own =
                |span: &usize| self.drafts[*span].step.kind == StepKind::Agent && records.len() == 1;
            let own_span = span.filter(|span| is_call(span) || is_agents_own(span));
            if own_span.is_some() {
                turns = vec![&records];
            }
            let is_only_turn = turns.len() == 1;
            for turn in turns {
                let Some(&first) = turn.first() else { continue };
                self.gather(first, turn);
                match own_span {
                    Some(span) => {
                        if self.drafts[span].step.kind == StepKind::Tool {
                            as_call(&mut self.drafts[first].step);
                        }
                        self.merge(first, span);
                    }
                    None => {
                        let draft = &mut self.drafts[first];
                        (draft.step.kind, draft.step.tool) = (StepKind::Model, "model".into());
                        if span.is_none() && is_only_turn {
                            draft.aliases.append(&mut draft.parent_ids);
                        }
                    }
                }
            }
        }
    }

    /// Merges a turn's records into the first, which then has all their messages.
    fn gather(&mut self, first: usize, turn: &[usize]) {
        let lists: Vec<Json> =
            turn.iter().filter_map(|record| self.drafts[*record].step.args.take()).collect();
        let messages: Vec<View<'_>> = lists.iter().flat_map(|list| View::from(list).items()).collect();
        self.drafts[first].step.args = (!messages.is_empty()).then(|| Json::of(&messages));
        turn.iter().for_each(|record| self.merge(*record, first));
    }

    /// The user's words go to the turn after them, and the model's to the turn before.
    fn join_prompts_and_replies(&mut self) {
        let (turns, calls) = (self.of_kind(StepKind::Model), self.of_kind(StepKind::Tool));
        for record in self.with_role(LogRole::Prompt) {
            if let Some(call) = self.next_after(record, &calls) {
                self.drafts[call].step.handling.get_or_insert_default().follows_user_message = true;
            }
            if let Some(turn) =
                self.next_after(record, &turns).filter(|turn| self.drafts[*turn].step.args.is_none())
            {
                self.merge(record, turn);
            }
        }
        for record in self.with_role(LogRole::Request) {
            if let Some(turn) = self.next_after(record, &turns) {
                // It holds the prompt too.
                self.drafts[turn].step.args = None;
                self.merge(record, turn);
            }
        }
        for record in self.with_role(LogRole::Reply) {
            let time = self.drafts[record].step.time;
            let so_far = turns.partition_point(|turn| self.drafts[*turn].step.time <= time);
            let turn = so_far.checked_sub(1).map(|last| turns[last]);
            if let Some(turn) = turn.filter(|turn| self.drafts[*turn].step.result.is_none()) {
                self.merge(record, turn);
            }
        }
    }

    fn join_verdicts_and_users(&mut self) {
        // A step has room for one verdict, which is the latest. The others stay beneath it.
        for record in self.with_role(LogRole::Verdict).into_iter().rev() {
            let span = self.spans.get(&record).copied();
            if let Some(span) = span.filter(|span| !self.drafts[*span].step.extra.contains_key(VERDICT_FIELD))
            {
                self.merge(record, span);
            }
        }
        let timed = (0..self.drafts.len()).filter(|draft| self.drafts[*draft].step.time.is_some());
        let first_step =
            timed.min_by_key(|&draft| (self.drafts[draft].step.time, &self.drafts[draft].step.id));
        let mut users = self.with_role(LogRole::User);
        users.sort_by_key(|&record| &self.drafts[record].step.id);
        for record in users {
            if let Some(step) = self.spans.get(&record).copied().or(first_step) {
                self.merge(record, step);
            }
        }
    }
}

/// On a tool's span, the message that it read holds its arguments, and the reply its result.
fn as_call(step: &mut Step) {
    let messages = step.args.take().and_then(|messages| messages.decode::<Vec<Message>>().ok());
    step.args = messages.and_then(|messages| Some(json_or_text(&messages.last()?.content)));
    step.result = step.model_output.take().map(|words| json_or_text(&words));
}

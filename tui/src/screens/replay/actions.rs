//! What each key does in a replay.

use reach_schemas::{Effect, Status, Step, StepKind};

use super::{Landing, Replay, STEP, TREE, WHY, details, why};
use crate::describe::origin::findings_at;
use crate::keymap::{Action, Target, Way};
use crate::outline::{Entry, Row};
use crate::request::Request;
use crate::screens::trace_actions;
use crate::screens::{Context, Purpose};

const SEARCH_HINT: &str =
    "Text in any step. A capital letter makes case count. Then n and N go from match to match.";

impl Replay {
    pub(super) fn take_action(&mut self, action: Action, context: &mut Context) {
        match action {
            Action::Refresh => self.load(context),
            _ if self.landing.is_some() => context.refuse("The trace has not loaded."),
            _ if self.panes.act(action) => {}
            Action::Move(_) | Action::Fold | Action::Unfold | Action::Open => match self.panes.focus {
                STEP => self.step_pane.act(action),
                WHY => self.why_pane.act(action),
                _ => self.act_in_tree(action),
            },
            Action::Why => self.panes.focus = if self.panes.focus == WHY { TREE } else { WHY },
            Action::Cause => match self.tree.cause() {
                Some(cause) => self.tree.select(Row::Step(cause)),
                None if self.tree.chain.passed() == Some(false) => {
                    context.say(format!("Cause unknown: {}", crate::describe::unexplained(&self.tree.chain)))
                }
                None => context.say("This run has no fault that it did not recover from."),
            },
            Action::Origin => self.go_to_origin(context),
            Action::Uses => self.ask_for_uses(context),
            Action::Plumbing => self.tree.toggle_plumbing(),
            Action::Jump(target, way) => self.jump(target, way, context),
            Action::Search => context.prompt(Purpose::Search, "Find", SEARCH_HINT, ""),
            Action::Pause if self.playback.is_playing() => self.playback.pause(),
            Action::Pause => {
                if self.tree.neighbour(Way::Next).is_none() {
                    self.tree.cursor.selected = 0;
                }
                self.playback.play(context.now);
            }
            Action::Speed(way) => {
                self.playback.change_speed(way);
                context.say(format!("Playing speed: {}", self.playback.speed()));
            }
            Action::Session(way) => match self.tree.chain.session_id.clone() {
                Some(session) => {
                    self.session_way = way;
                    self.session_feed.ask(Request::Session(session), context);
                }
                None => context.refuse("This trace names no session, so it has no earlier or later traces."),
            },
            Action::TestCase => self.save_test(context),
            Action::CopyValue => {
                self.selected_value(context).into_iter().for_each(|value| context.copy(value))
            }
            Action::CopyCommand if self.panes.focus == WHY => {
                self.step()
                    .map(trace_actions::check_command)
                    .into_iter()
                    .for_each(|command| context.copy(command));
            }
            _ => trace_actions::act(action, &self.trace_id, context),
        }
    }

    /// A policy test needs a call that a policy decides. Anything else is tested by running the agent again, and so
    /// is a run that failed its task: a test that expects its wrong call to be allowed would guard nothing.
    fn save_test(&self, context: &mut Context) {
        let is_decided = |step: &&Step| match self.tree.chain.passed() {
            Some(false) => {
                step.decision.effect == Effect::Deny || self.what_if.changes.contains_key(&step.index)
            }
            _ => step.decision.effect != Effect::Unchecked || context.rules.is_some(),
        };
        match self.step().filter(|step| step.kind == StepKind::Tool).filter(is_decided) {
            Some(step) if step.deferred => context.refuse("This step is still loading."),
            Some(step) => context.order(Request::SaveTestCase(Box::new(step.clone()), context.rules.clone())),
            None => context.order(Request::SaveFixture { trace_id: self.trace_id.clone() }),
        }
    }

    fn act_in_tree(&mut self, action: Action) {
        match action {
            Action::Move(motion) => {
                self.playback.pause();
                self.tree.cursor.go(motion);
            }
            Action::Fold if !self.tree.set_open(false) => self.tree.select_parent(),
            Action::Unfold if !self.tree.set_open(true) => self.panes.focus = STEP,
            Action::Open if matches!(self.tree.row(), Some(Row::Loop(_))) => {
                let _ = self.tree.set_open(true) || self.tree.set_open(false);
            }
            Action::Open => self.panes.focus = STEP,
            _ => {}
        }
    }

    pub(super) fn jump(&mut self, target: Target, way: Way, context: &mut Context) {
        let tree = &self.tree;
        let seek_step = |fits: &dyn Fn(usize) -> bool| {
            tree.seek(way, |entry| matches!(entry.row, Row::Step(step) if fits(step)))
        };
        let (found, otherwise) = match target {
            Target::Step => (tree.neighbour(way), "There are no more steps this way."),
            Target::Error => (tree.seek(way, |entry| entry.status == Status::Error), "No step failed."),
            Target::Denial => (tree.seek(way, |entry| entry.effect == Effect::Deny), "No step was denied."),
            Target::Write => (tree.seek(way, |entry| entry.writes), "No tool that writes was called."),
            Target::Loop => {
                let here = tree.step_index().and_then(|step| tree.outline.node(step).under_loop);
                let other = tree.seek(way, |entry| entry.under_loop.is_some_and(|found| Some(found) != here));
                let loop_of = |row| Some(tree.outline.entries[tree.outline.place(row)?]);
                let other = other.and_then(loop_of).and_then(|Entry { under_loop, .. }| under_loop);
                (other.or(here).map(Row::Loop), "This trace has no loop.")
            }
            Target::Finding if tree.chain.findings.is_empty() => (None, "This run has no hints."),
            Target::Finding => (seek_step(&|step| findings_at(&tree.chain, step).next().is_some()), ""),
            Target::Match if self.needle.is_none() => (None, "Press / to search first."),
            Target::Match => (tree.seek(way, |entry| self.matches.contains(&entry.row)), "No step matches."),
            Target::Change if context.rules.is_none() => {
                (None, "Start with --config-dir to decide the steps again under local policies.")
            }
            Target::Change => (
                seek_step(&|step| self.what_if.changes.contains_key(&step)),
                "The local policies change no step.",
            ),
        };
        match found {
            Some(row) => self.tree.select(row),
            None => context.refuse(otherwise),
        }
    }

    pub(super) fn go_along_session(&mut self, trace_ids: &[String], context: &mut Context) {
        let here = trace_ids.iter().position(|id| *id == self.trace_id);
        let step = if self.session_way == Way::Next { 1 } else { -1 };
        match here.and_then(|here| here.checked_add_signed(step)).filter(|there| *there < trace_ids.len()) {
            Some(there) => {
                *self = Self::new(&trace_ids[there], Landing::Cause, context);
                context.say(format!("Trace {} of {} in this session", there + 1, trace_ids.len()));
            }
            None if step > 0 => context.refuse("This is the session's last trace."),
            None => context.refuse("This is the session's first trace."),
        }
    }

    /// In the tree, a message's words or the whole step as JSON.
    pub(super) fn selected_value(&self, context: &Context) -> Option<String> {
        let (tree, step, needle) = (&self.tree, self.step(), self.trail.highlight(&self.needle));
        match self.panes.focus {
            STEP => self
                .step_pane
                .selected_value(needle, |document| details::write(document, tree, step, context)),
            WHY => self.why_pane.selected_value(needle, |document| why::write(document, tree, step, context)),
            _ => tree.message().map(|said| said.text.clone()).or_else(|| serde_json::to_string(step?).ok()),
        }
    }
}

//! What each key does in a replay.

use reach_schemas::{Effect, Status, StepKind};

use super::{Landing, Replay, STEP, TREE, WHY, details};
use crate::keymap::{Action, Target, Way};
use crate::outline::Row;
use crate::request::Request;
use crate::screens::trace_actions;
use crate::screens::{Context, Purpose};
use crate::widgets::document::Document;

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
                Some(cause) => self.tree.select(cause),
                None => context.say("This run has no fault that it did not recover from."),
            },
            Action::Jump(target, way) => self.jump(target, way, context),
            Action::Search => context.prompt(Purpose::Search, "Find", SEARCH_HINT, ""),
            Action::Pause if self.playback.is_playing() => self.playback.pause(),
            Action::Pause => {
                if self.tree.is_at_end(Way::Next) {
                    self.tree.select(0);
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
            Action::TestCase => match self.step().filter(|step| step.kind == StepKind::Tool) {
                Some(step) if step.deferred => context.refuse("This step is still loading."),
                Some(step) => {
                    context.order(Request::SaveTestCase(Box::new(step.clone()), context.rules.clone()))
                }
                None => context.refuse("Only a tool call can be a policy test."),
            },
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
        let (tree, steps) = (&self.tree, &self.tree.chain.steps);
        let (found, otherwise) = match target {
            Target::Step if tree.is_at_end(way) => (None, "There are no more steps this way."),
            Target::Step => (tree.seek(way, |_| true), ""),
            Target::Error => (tree.seek(way, |step| steps[step].status == Status::Error), "No step failed."),
            Target::Denial => {
                (tree.seek(way, |step| steps[step].decision.effect == Effect::Deny), "No step was denied.")
            }
            Target::Loop => {
                let here = tree.step_index().and_then(|step| tree.outline.node(step).under_loop);
                let in_loop = |step| tree.outline.node(step).under_loop;
                let other = tree.seek(way, |step| in_loop(step).is_some() && in_loop(step) != here);
                (other.or_else(|| tree.seek(way, |step| in_loop(step).is_some())), "This trace has no loop.")
            }
            Target::Match if self.needle.is_none() => (None, "Press / to search first."),
            Target::Match => {
                (tree.seek(way, |step| self.matches.binary_search(&step).is_ok()), "No step matches.")
            }
            Target::Change if context.rules.is_none() => {
                (None, "Start with --config-dir to decide the steps again under local policies.")
            }
            Target::Change => (
                tree.seek(way, |step| self.what_if.changes.contains_key(&step)),
                "The local policies change no step.",
            ),
        };
        match found {
            Some(step) if target == Target::Loop => self.tree.select_folded(step),
            Some(step) => self.tree.select(step),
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

    /// In the tree, the whole step as JSON.
    fn selected_value(&self, context: &Context) -> Option<String> {
        let (step, needle) = (self.step()?, self.needle.as_ref());
        let write_why = |document: &mut Document<'_>| {
            details::write_why(document, &self.tree, step, context.rules.as_deref())
        };
        match self.panes.focus {
            STEP => self
                .step_pane
                .selected_value(needle, |document| details::write_step(document, &self.tree, step, context)),
            WHY => self.why_pane.selected_value(needle, write_why),
            _ => serde_json::to_string(step).ok(),
        }
    }
}

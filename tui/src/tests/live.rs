//! The app against a server's answers, given by hand so that their order and timing are the test's own.

use std::sync::Arc;

use crossterm::event::Event;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use reach_schemas::approval::{Answer, ApprovalRequest};
use reach_schemas::traces::{TraceFilter, TracePage};
use reach_schemas::{Chain, Json};
use serde_json::json;

use super::{key, shop, text_of};
use crate::app::{App, Message};
use crate::request::{Reply, Request};
use crate::screens::Context;
use crate::screens::Traces;

pub(super) struct Live {
    app: App,
    clock_ms: i64,
}

impl Live {
    fn new() -> Self {
        let mut context = Context::new(shop::at(0), TimeZone::UTC, None);
        let list = Traces::new(TraceFilter::default(), String::new(), &mut context);
        let mut live = Self { app: App::new(context, list, None), clock_ms: 0 };
        live.send(Message::Input(Event::Resize(80, 24)));
        live.answer(page(&["tr_1"]));
        live
    }

    pub(super) fn send(&mut self, message: Message) {
        self.app.update(message);
    }

    fn press(&mut self, keys: &str) {
        keys.split(' ').for_each(|name| self.send(Message::Input(key(name))));
    }

    fn wait(&mut self, ms: i64) {
        self.clock_ms += ms;
        self.send(Message::Tick(shop::at(self.clock_ms)));
    }

    /// Answers the oldest request, and returns it.
    fn answer(&mut self, reply: Reply) -> Request {
        let (ticket, request) = self.app.context.requests.remove(0);
        self.send(Message::Answer(ticket, Ok(reply)));
        request
    }

    fn is_quiet(&self) -> bool {
        self.app.context.requests.is_empty()
    }

    pub(super) fn screen(&self) -> String {
        let mut frame = Buffer::empty(self.app.area);
        self.app.draw(&mut frame);
        text_of(&frame)
    }
}

fn page(ids: &[&str]) -> Reply {
    let traces =
        ids.iter().map(|id| reach_analysis::summary(&Chain { trace_id: (*id).into(), ..Chain::default() }));
    Reply::Traces(TracePage { traces: traces.collect(), ..TracePage::default() })
}

fn running(steps: usize, deferred: bool) -> Reply {
    let steps = (0..steps).map(|n| json!({"tool": format!("tool_{n}"), "deferred": deferred})).collect();
    Reply::Trace(Arc::new(shop::chain(json!({"trace_id": "tr_1"}), 0, steps)))
}

fn waiting(action_id: &str, amount: u32) -> ApprovalRequest {
    ApprovalRequest {
        action_id: action_id.into(),
        trace_id: "tr_1".into(),
        tool: "order.refund".into(),
        args: Json::of(&json!({"order_id": "SO-7", "amount": amount})),
        agent_id: "support-bot".into(),
        user_id: Some("u_204".into()),
        policy: Some("large_refunds".into()),
        approvers: vec!["supervisor".into()],
        model_output: Some("The whole order came broken.".into()),
        expires_at: shop::at(900_000),
        ..ApprovalRequest::default()
    }
}

pub(super) fn with_approvals() -> Live {
    let mut live = Live::new();
    live.press("3");
    live.answer(Reply::Approvals(vec![waiting("act_1", 900), waiting("act_2", 1500)]));
    live
}

#[test]
fn a_flood_of_events_costs_one_request_at_a_time_and_none_when_frozen() {
    let mut live = Live::new();
    live.wait(5000);
    assert!(live.is_quiet());
    for _ in 0..100 {
        live.send(Message::Changed("tr_2".into()));
        live.wait(50);
    }
    live.answer(page(&["tr_2", "tr_1"]));
    assert!(live.is_quiet() && live.screen().contains("tr_2"));
    live.press("space");
    live.wait(60_000);
    assert!(live.is_quiet() && live.screen().contains("frozen"));
}

#[test]
fn a_late_answer_to_an_old_filter_is_ignored() {
    let mut live = Live::new();
    live.press("s s");
    live.app.context.requests.reverse();
    live.answer(page(&["tr_new"]));
    live.answer(page(&["tr_old"]));
    assert!(live.screen().contains("tr_new") && !live.screen().contains("tr_old"));
}

#[test]
fn a_running_trace_grows_in_place() {
    let mut live = Live::new();
    live.press("enter");
    live.answer(running(3, false));
    for (keys, steps, selected) in [("j", 4, "Step 1: tool_1"), ("G", 6, "Step 5: tool_5")] {
        live.press(keys);
        live.send(Message::Changed("tr_1".into()));
        live.wait(1000);
        live.answer(running(steps, false));
        assert!(live.screen().contains(selected), "{}", live.screen());
    }
}

#[test]
fn payloads_of_a_large_trace_load_for_the_selected_step_only() {
    let mut live = Live::new();
    live.press("enter");
    live.answer(running(50, true));
    live.press("j j j");
    let whole = |index| {
        Reply::Step(Arc::new(reach_schemas::Step {
            index,
            result: Some(Json::of("the payload")),
            ..Default::default()
        }))
    };
    assert!(matches!(live.answer(whole(0)), Request::Step { index: 0, .. }));
    assert!(live.screen().contains("Loading the arguments"));
    assert!(matches!(live.answer(whole(3)), Request::Step { index: 3, .. }));
    assert!(live.is_quiet() && live.screen().contains("the payload"));
}

#[test]
fn a_search_of_a_large_trace_waits_for_its_payloads() {
    let mut live = Live::new();
    live.press("enter");
    live.answer(running(50, true));
    live.app.context.requests.clear();
    live.press("/ _ 4 2 enter");
    assert!(matches!(live.answer(running(50, false)), Request::Trace { whole: true, .. }));
    assert!(live.screen().contains("Step 42: tool_42"), "{}", live.screen());
}

#[test]
fn an_answer_goes_to_the_call_that_was_on_the_screen() {
    let mut live = with_approvals();
    live.wait(1000);
    live.press("j A");
    live.answer(Reply::Approvals(vec![waiting("act_3", 5), waiting("act_4", 6)]));
    assert!(live.screen().contains("amount: 1500"));
    live.press("o k enter");
    let Request::Decide { action_id, decision } = live.answer(Reply::Done("Approved.".into())) else {
        panic!()
    };
    assert_eq!((&*action_id, decision.decision, decision.extend), ("act_2", Answer::Approve, true));
    assert_eq!(decision.reason.as_deref(), Some("ok"));
    assert!(live.screen().contains("Approved."));
}

#[test]
fn neither_esc_nor_a_paste_approves_anything() {
    let mut live = with_approvals();
    live.press("a esc");
    live.send(Message::Input(Event::Paste("a\r".into())));
    assert!(live.is_quiet() && live.app.context.prompt.is_none());
}

#[test]
fn typing_a_filter_costs_one_request_at_a_time_and_keeps_the_rows() {
    let mut live = Live::new();
    live.press("f r e f u n d");
    assert!(live.app.context.requests.len() == 1 && live.screen().contains("tr_1"));
    live.answer(page(&["tr_2"]));
    let Request::Traces(filter) = live.answer(page(&["tr_3"])) else { panic!() };
    assert_eq!(filter.text.as_deref(), Some("refund"));
    assert!(live.is_quiet() && live.screen().contains("tr_3"));
}

#[test]
fn a_verdict_goes_to_the_server_with_its_note() {
    let mut live = Live::new();
    live.press("v x enter");
    assert!(live.is_quiet() && live.screen().contains("Write passed or failed"));
    live.press("ctrl-u f space b a d enter");
    let Request::Verdict(verdict) = live.answer(Reply::Done("Recorded.".into())) else { panic!() };
    assert_eq!(
        (&*verdict.trace_id, verdict.passed, verdict.note.as_deref()),
        ("tr_1", Some(false), Some("bad"))
    );
}

//! Every screen, at 80×24 and 200×50; and the plain text.

use std::sync::Arc;

use super::{Driver, live, replacement, shop};
use crate::app::Message;
use crate::text;

fn snapshot(name: &str, driver: &mut Driver) {
    for (width, height) in [(80, 24), (200, 50)] {
        driver.resize(width, height);
        insta::assert_snapshot!(format!("{name}_{width}x{height}"), driver.screen(), name);
    }
}

#[tokio::test]
async fn screens() {
    for (name, trace, keys) in [
        ("traces", None, "j"),
        ("replay_and_why", Some("tr_denied"), "c"),
        ("step", Some("tr_denied"), "k k enter z"),
        ("why_limits_and_intent", Some("tr_denied"), "k k w"),
        ("loop", Some("tr_loop"), "o"),
        ("loop_unfolded", Some("tr_loop"), "l j j j j"),
        ("sub_agent", Some("tr_upstream"), "c"),
        ("overview", None, "2"),
        ("help", Some("tr_clean"), "?"),
    ] {
        snapshot(name, Driver::shop(trace).await.press(keys).await);
    }
}

#[tokio::test]
async fn screens_of_a_run_that_failed_with_no_error() {
    for (name, trace, keys) in [
        ("runs_with_verdicts", None, "j"),
        ("conversation", Some(replacement::FAILED), "c"),
        ("no_fault_seen", Some(replacement::UNJUDGED), "j"),
        ("origin", Some(replacement::FAILED), "b"),
        ("diff_with_passing", Some(replacement::FAILED), "="),
        ("failures_by_version", None, "4 V"),
        ("overview_of_spend", None, "2"),
    ] {
        snapshot(name, replacement::open(trace).await.press(keys).await);
    }
}

#[test]
fn story_of_a_run_that_failed_with_no_error() {
    insta::assert_snapshot!(text::story(&replacement::chains()[1]));
}

#[tokio::test]
async fn failures_as_text() {
    let by = Some(reach_schemas::failures::SplitBy::Version);
    let failures = super::source(replacement::chains()).failures(Default::default(), by).await.unwrap();
    insta::assert_snapshot!(text::failures(&failures));
}

#[tokio::test]
async fn search() {
    snapshot("search", Driver::shop(None).await.press("/").await.enter("退款").await);
}

#[tokio::test]
async fn diff() {
    snapshot("diff", Driver::shop(Some("tr_denied")).await.press("=").await);
}

#[tokio::test]
async fn what_if() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    snapshot("what_if", driver.send(Message::Rules(Ok(Arc::new(shop::rules(1000))))).await);
}

#[test]
fn approvals() {
    let mut app = live::with_approvals();
    for (width, height) in [(80, 24), (200, 50)] {
        app.send(Message::Input(crossterm::event::Event::Resize(width, height)));
        insta::assert_snapshot!(format!("approvals_{width}x{height}"), app.screen());
    }
}

#[test]
fn stories() {
    insta::assert_snapshot!(shop::chains().iter().map(text::story).collect::<Vec<_>>().join("\n"));
}

#[test]
fn diff_as_text() {
    let chains = shop::chains();
    insta::assert_snapshot!(text::diff(
        &chains[1],
        &chains[0],
        &reach_analysis::diff(&chains[1], &chains[0])
    ));
}

//! Text that a terminal would act on, windows with no room, and traces of great size.

use proptest::prelude::*;
use reach_schemas::{Chain, Json, Step};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::{Driver, open, replacement, shop};
use crate::{Options, keymap, text};

const NASTY: &str = "退款🙂\0\t\x1b[2J\x1b]52;c;aGk=\x07\u{9b}\u{202e}\r'$(id)'";

fn nasty() -> Chain {
    let check = json!({"condition": NASTY, "wanted": NASTY, "seen": NASTY, "note": NASTY});
    let step = json!({"tool": NASTY, "args": {NASTY: NASTY.repeat(9)}, "result": NASTY.repeat(9), "error": NASTY, "status": "error",
        "model_output": NASTY, "warnings": [NASTY], "code": NASTY, "parent": 77, "turn": 99, "duration_ms": 5,
        "origins": [{"arg": NASTY, "from": "text", "step": 1, "path": NASTY}, {"arg": "a", "from": "user", "message": 99}],
        "decision": {"effect": "deny", "policy": NASTY, "policy_set": "h", "checks": [check]}});
    let head = json!({"trace_id": NASTY, "agent_id": NASTY, "status": "error", "cause": {"step": 0, "summary": NASTY},
        "request": NASTY, "verdict": {"note": NASTY, "by": NASTY}, "version": NASTY, "origins_limited_from": 1,
        "conversation": [{"text": NASTY, "step": 0}, {"role": "system", "text": NASTY, "step": 99, "unanswered": true}],
        "findings": [{"kind": "stale", "step": 0, "summary": NASTY}, {"kind": "stale", "step": 99, "summary": NASTY}],
        "policy_sets": {"h": {NASTY: NASTY}},
        "loops": [{"steps": [2, 1, 1, 500], "period": 0, "summary": NASTY}, {"steps": [], "period": 9}]});
    shop::chain(head, 0, vec![step.clone(), step.clone(), step])
}

#[track_caller]
fn assert_inert(text: &str) {
    assert!(
        !text.contains(|letter: char| letter == '\u{202e}' || (letter.is_control() && letter != '\n')),
        "{text:?}"
    );
}

#[tokio::test]
async fn control_characters_become_visible_on_the_screen_and_in_text() {
    let mut driver = open(nasty()).await;
    for keys in ["c", "b", "u", "esc esc tab", "x", "esc 1", "2", "4"] {
        assert_inert(&driver.press(keys).await.sees("␛[2J").screen());
    }
    let (chain, other) = (nasty(), shop::chains().remove(0));
    for text in [text::story(&chain), text::diff(&chain, &other, &reach_analysis::diff(&chain, &other))] {
        assert!(text.contains("退款🙂␀␉␛[2J"));
        assert_inert(&text);
    }
}

#[tokio::test]
async fn a_copied_command_holds_a_hostile_id_as_one_word() {
    let command =
        open(Chain { trace_id: "-a'b $(id)\\\x1b".into(), ..nasty() }).await.press("C").await.clipboard();
    assert_eq!(command, r#"reach replay --file=shop.jsonl -- '-a'"'"'b $(id)'\\'␛'"#);
}

#[tokio::test]
async fn wide_characters_are_cut_by_width_and_leave_the_border_whole() {
    let mut driver = open(shop::chain(
        json!({"trace_id": "宽"}),
        0,
        vec![json!({"tool": "退款🙂".repeat(40), "result": "款🙂".repeat(90)})],
    ))
    .await;
    for width in 30..36 {
        driver.resize(width, 16);
        for line in driver.screen().lines().filter(|line| line.starts_with('│')) {
            assert!(line.ends_with('│') && line.width() == usize::from(width), "{line:?} at {width}");
        }
    }
}

#[tokio::test]
async fn no_window_is_too_small() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    for keys in ["c", "w", "z", "=", "?", "esc 2", "tab tab", "4 V", "1", "/"] {
        driver.press(keys).await;
        for (width, height) in [(10, 11), (1, 1), (0, 0), (2, 40), (120, 2), (20, 5), (3, 3)] {
            driver.resize(width, height);
            assert_eq!(driver.screen().lines().count(), usize::from(height));
        }
    }
}

#[tokio::test]
async fn a_hundred_thousand_steps_scroll_and_are_told_briefly() {
    let step = |index: usize| Step {
        index,
        tool: format!("tool_{index}"),
        parent: index.checked_sub(1),
        ..Step::default()
    };
    let chain =
        Chain { trace_id: "long".into(), steps: (0..100_000).map(step).collect(), ..Chain::default() };
    let story = text::story(&chain);
    assert!(
        story.lines().count() < 200 && story.contains("99880 rows left out") && story.contains("tool_99999")
    );
    let mut driver = open(chain).await;
    driver
        .press("G")
        .await
        .is_on("tool_99999")
        .press("/")
        .await
        .enter("tool_54321")
        .await
        .is_on("tool_54321");
}

#[tokio::test]
async fn a_ten_megabyte_result_shows_a_page_at_a_time() {
    let text = format!("{}the end", "word ".repeat(2_000_000));
    let rows = format!("[{}7]", format!("{{\"note\":\"{}\"}},", "n".repeat(990)).repeat(10_000));
    let step = |index, result| Step { index, tool: "dump".into(), result: Some(result), ..Step::default() };
    let steps = vec![step(0, Json::of(&text)), step(1, Json::parse(&rows).unwrap())];
    let mut driver = open(Chain { trace_id: "big".into(), steps, ..Chain::default() }).await;
    driver
        .press("enter G")
        .await
        .sees("10.0 MB more")
        .press("g j y")
        .await
        .sees("too much for a terminal's clipboard");
    driver
        .press(". G")
        .await
        .sees("more items, 10.0 MB in all")
        .lacks(" 399 ")
        .press("k k enter G")
        .await
        .sees(" 399 ");
    driver.press("/").await.enter("the end").await.is_on("the end");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn no_keys_in_no_window_make_it_panic(moves in prop::collection::vec((any::<prop::sample::Index>(), 0_u16..130, 0_u16..40), 80)) {
        // These two would write files.
        let keys: Vec<&str> = keymap::bindings().map(|binding| binding.keys[0]).filter(|key| !["x", "T"].contains(key)).collect();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let chains = shop::chains().into_iter().chain(replacement::chains()).chain([nasty(), Chain::default()]).collect();
            let mut driver = Driver::open(chains, Options::default()).await;
            for (key, width, height) in moves {
                let in_prompt = driver.0.app.context.prompt.is_some();
                driver.press(if in_prompt { "e enter esc" } else { key.get::<&str>(&keys) }).await;
                driver.click(width % 50, 1 + height % 12).await.resize(width, height);
                assert_inert(&driver.screen());
            }
        });
    }
}

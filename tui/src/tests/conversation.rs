//! Reading a run, following its values, and saving it as a test.

use serde_json::json;

use super::replacement::{self, FAILED, PASSED, UNJUDGED};
use super::{open, shop};
use crate::TraceFile;

#[tokio::test]
async fn only_a_verdict_earns_passed() {
    let mut driver = replacement::open(Some(UNJUDGED)).await;
    driver.sees("○ no fault seen").lacks("passed").sees("Answer: A new keyboard").is_on("» user: I am ana");
    replacement::open(Some(PASSED)).await.sees("✓ passed");
    replacement::open(Some(FAILED)).await.sees("✗ failed").is_on("ship_replacement");
    let unexplained = json!({"trace_id": "t", "verdict": {"passed": false}});
    open(shop::chain(unexplained, 0, vec![json!({"tool": "look"})]))
        .await
        .sees("✗ failed")
        .sees("Cause unknown");
}

#[tokio::test]
async fn plumbing_is_hidden_until_it_is_asked_for_or_holds_the_only_match() {
    let mut driver = replacement::open(Some(UNJUDGED)).await;
    driver.lacks("· graph").sees("p shows 1 more span").sees("calls get_customer(...)").lacks("role:");
    driver.press("p").await.sees("· graph").is_on("» user").press("p").await.lacks("· graph");
    driver.press("/").await.enter("graph").await.is_on("· graph");
    driver.press("/").await.enter("came broken").await.is_on("» user").sees("in 1 row");
}

#[tokio::test]
async fn a_context_that_grew_is_marked() {
    let mut driver = replacement::open(Some(UNJUDGED)).await;
    driver.press("j j j").await.is_on("▲ +8.1k").sees("grew by 8100 tokens since step 1");
    assert!(!driver.press("j j").await.selected().contains('▲'));
}

#[tokio::test]
async fn a_value_is_followed_back_to_the_user_and_esc_retraces_the_way() {
    let mut driver = replacement::open(Some(FAILED)).await;
    driver.press("b").await.sees("Step 2: get_customer").is_on(r#"address: "28 Old Mill Road""#);
    driver.press("b").await.sees("Message: user").is_on("ana@shop.test");
    driver.press("b").await.sees("A message is where a value begins");
    driver.press("esc").await.is_on("28 Old Mill Road").press("esc").await.is_on("ship_replacement");
    driver.press("enter G k k k k k").await.is_on("← step 2 get_customer: customer_id");
    driver.press("b").await.sees("Step 2: get_customer").is_on(r#"customer_id: "C-41""#);
}

#[tokio::test]
async fn the_later_calls_that_used_a_value_are_listed() {
    let mut driver = replacement::open(Some(FAILED)).await;
    driver.press("b k u").await.sees("2 later calls used C-41").is_on("update_address").lacks("gpt-4o");
    driver.press("j").await.is_on("ship_replacement").press("esc").await.is_on(r#"customer_id: "C-41""#);
    driver.press("esc u").await.sees("No later call used 28 Old Mill Road");
}

#[tokio::test]
async fn a_value_from_nowhere_says_if_the_tracker_was_full() {
    let call =
        json!({"tool": "pay", "args": {"card": "c_9"}, "origins": [{"arg": "card", "from": "nowhere"}]});
    let run = |head| shop::chain(head, 0, vec![call.clone()]);
    open(run(json!({"trace_id": "t"}))).await.press("b").await.sees("made it up").is_on("not seen before");
    let mut driver = open(run(json!({"trace_id": "t", "origins_limited_from": 0}))).await;
    driver.sees("Origins are incomplete from step 0").press("b").await.lacks("made it up");
}

#[tokio::test]
async fn keys_go_to_the_next_hint_and_the_next_write() {
    replacement::open(Some(PASSED))
        .await
        .press("W")
        .await
        .is_on("update_address")
        .press("W")
        .await
        .is_on("ship_");
    replacement::open(Some(FAILED))
        .await
        .press("g !")
        .await
        .is_on("ship_replacement")
        .sees("28 Old Mill Road");
    replacement::open(Some(PASSED)).await.press("!").await.sees("This run has no hints.");
}

#[tokio::test]
async fn an_edit_is_a_diff_and_why_takes_no_room_where_no_policy_decided() {
    let edit =
        json!({"tool": "Edit", "args": {"file_path": "a.rs", "old_string": "a\nb", "new_string": "a\nc"}});
    let mut driver = open(shop::chain(json!({"trace_id": "t"}), 0, vec![edit])).await;
    driver.resize(200, 50);
    driver.sees("Edit a.rs").sees("  -b").sees("  +c").lacks("Why").press("tab tab").await.is_on("✓ Edit");
    driver.press("w").await.sees("no policy saw this call");
}

#[tokio::test]
async fn a_fixture_is_saved_once_with_the_run_that_passed() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    let mut driver = replacement::open(Some(FAILED)).await;
    driver.0.worker.fixtures_dir = folder.path().into();
    let command =
        format!("reach rerun {FAILED} --file {} --like {PASSED} -- YOUR_AGENT", file("9e47aa02.json"));
    assert_eq!(driver.press("T").await.sees("Saved this run and one that passed").clipboard(), command);
    assert_eq!(driver.press("T").await.sees("saved already").clipboard(), command);
    let saved = TraceFile::open(file("9e47aa02.json").as_ref(), &Default::default()).unwrap();
    assert_eq!(saved.chains.iter().map(|chain| &*chain.trace_id).collect::<Vec<_>>(), [FAILED, PASSED]);

    let namesake = "9e47aa02ffffffffffff";
    let mut driver = open(shop::chain(json!({"trace_id": namesake}), 0, vec![json!({"tool": "look"})])).await;
    driver.0.worker.fixtures_dir = folder.path().into();
    let command = format!("reach rerun --file {}.json -- YOUR_AGENT", file(namesake));
    assert_eq!(driver.press("T").await.clipboard(), command);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

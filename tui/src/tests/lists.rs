//! The list of runs and the Failures screen.

use serde_json::json;

use super::{Driver, replacement, shop};
use crate::Options;

#[tokio::test]
async fn the_list_narrows_at_each_key_and_half_a_filter_is_no_error() {
    let mut driver = Driver::shop(None).await;
    driver.press("f").await;
    for character in "status:failed since:2027-03-04 agent:sup".chars() {
        driver.types(&character.to_string()).await.sees("tr_denied").lacks("is not").lacks("Nothing matches");
    }
    driver.sees("1/1").press("esc").await.sees("1/4");
    driver.press("f").await.types("carrier").await.is_on("tr_upstream").sees("1/1");
    driver.press("enter f").await.sees("Filter: carrier").types("verdict:good").await.press("enter").await;
    driver.sees("✗ verdict:");
}

#[tokio::test]
async fn the_list_sorts_by_any_column_and_copies_its_own_command() {
    let mut driver = Driver::shop(None).await;
    driver
        .press("> >")
        .await
        .sees("STEPS↓")
        .is_on("tr_loop")
        .press("S")
        .await
        .sees("STEPS↑")
        .press("G")
        .await;
    driver.is_on("tr_loop").press("f").await.enter("status:failed tool:order.* was denied").await;
    assert_eq!(
        driver.is_on("tr_denied").press("C").await.clipboard(),
        "reach traces --status=error --tool='order.*' --text='was denied' --sort=steps --reverse=true --file=shop.jsonl"
    );
    driver.press("/").await.enter("SO-7 refund").await;
    assert_eq!(driver.press("C").await.clipboard(), "reach search --file=shop.jsonl 'SO-7 refund'");
}

#[tokio::test]
async fn short_ids_are_long_enough_to_differ() {
    let run = |id| shop::chain(json!({"trace_id": id}), 0, vec![json!({"tool": "look"})]);
    let runs = vec![run("0192aaaa-bb1c-7000-8000-1"), run("0192aaaa-bb2c-7000-8000-1")];
    Driver::open(runs, Options::default()).await.sees("0192aaaa-bb1 ").sees("0192aaaa-bb2 ");
}

#[tokio::test]
async fn a_group_of_failures_leads_to_its_runs() {
    let mut driver = replacement::open(None).await;
    driver.press("4 V").await.sees("v1: 1 of 2 (50%) · v2: 0 of 1 (0%, 1 not judged)");
    assert_eq!(driver.press("C").await.clipboard(), "reach failures --by=version --file=shop.jsonl");
    driver.press("enter").await.is_on("9e47aa02").sees("1/1").press("enter").await.is_on("ship_replacement");
    driver.press("v").await.sees("A file cannot keep a verdict");
    driver.press("esc esc f").await.types("version:v2").await.sees("No fault seen in 1 run");
}

#[tokio::test]
async fn the_time_range_carries_across_screens() {
    let mut driver = Driver::shop(None).await;
    driver.press("2 t").await.enter("2027-03-04T10:02:30Z").await.lacks("order.refund");
    driver.press("4").await.sees("1 of 1 run failed").press("1").await.is_on("tr_upstream").sees("1/1");
    driver.press("f").await.enter("").await.press("4").await.sees("3 of 4 runs failed");
}

//! Getting about: keys, the mouse, prompts, and what is said when something cannot be done.

use crossterm::event::MouseEventKind;
use serde_json::json;

use super::{Driver, shop};
use crate::{Options, TraceFile};

#[tokio::test]
async fn esc_always_goes_back() {
    let mut driver = Driver::shop(Some("tr_den")).await;
    driver.is_on("→ denied").press("tab z").await.lacks("Replay tr_denied");
    driver.press("esc").await.sees("Replay tr_denied").press("esc = ?").await.sees("Keys");
    driver.press("esc").await.sees("What differs").press("esc").await.is_on("order.refund");
    driver.press("esc").await.is_on("tr_upstream").press("esc").await.sees("Press q to quit");
    assert!(driver.press("q").await.0.app.should_quit);
}

#[tokio::test]
async fn a_notice_lasts_until_a_key_and_stays_in_the_help() {
    let options = Options { notice: Some("Welcome to the shop".into()), ..Options::default() };
    Driver::open(shop::chains(), options)
        .await
        .sees("Welcome")
        .press("j")
        .await
        .lacks("Welcome")
        .press("?")
        .await
        .sees("Welcome");
}

#[tokio::test]
async fn jumps_find_their_step_or_say_that_there_is_none() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    driver.press("g d").await.is_on("order.refund").press("g e").await.is_on("order.refund");
    driver.press(", ,").await.is_on("order.get").press("c").await.is_on("order.refund");
    driver.press("o").await.sees("This trace has no loop.").press("i").await.sees("--config-dir");
    driver.press(".").await.sees("no more steps").press("a").await.sees("works only in: Approvals");
    driver.press("3").await.sees("A file holds no calls that wait");
}

#[tokio::test]
async fn a_loop_folds_to_one_row_and_unfolds_to_what_changed() {
    let mut driver = Driver::shop(Some("tr_loop")).await;
    driver
        .is_on("stock.check ▶ purchase.create, 14 times")
        .sees("wasted 1.0 s and 5200 tokens")
        .lacks("round 2");
    driver.press("enter j j j").await.is_on("round 2: nothing new");
    driver.press("j").await.is_on(r#"request_id "rq-0" →"#);
    driver.press("h h").await.is_on("14 times").lacks("nothing new");
}

#[tokio::test]
async fn a_jump_opens_the_folds_in_its_way() {
    let mut driver = Driver::shop(Some("tr_upstream")).await;
    driver.press("g h").await.lacks("rate.quote").press("e").await.is_on("label.print").sees("rate.quote");
}

#[tokio::test]
async fn play_keeps_to_its_speed_and_stops_at_the_end() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    driver.press("space").await.sees("▶ 2 steps/s").is_on("请帮我");
    driver.wait(200).await.is_on("请帮我").wait(300).await.is_on("order.get");
    driver.press("+").await.wait(200).await.is_on("The keyboards").wait(200).await.is_on("order.refund");
    driver.wait(200).await.press("c").await.lacks("steps/s");
}

#[tokio::test]
async fn find_goes_from_match_to_match() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    driver.press("/").await.enter("退款").await.sees("in 2 rows").is_on("请帮我");
    driver.press("n").await.is_on("order.get").press("N").await.is_on("请帮我");
    driver.press("esc").await.lacks("in 2 rows").press("/").await.enter("So-7").await.sees("No step matches");
}

#[tokio::test]
async fn a_hit_opens_its_trace_at_the_match() {
    Driver::shop(None)
        .await
        .press("/")
        .await
        .enter("客户")
        .await
        .sees("1/2 · 2 hits")
        .press("enter")
        .await
        .is_on("order.get");
}

#[tokio::test]
async fn brackets_walk_the_session() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    driver.press("]").await.sees("last trace").press("[").await.sees("Replay tr_clean").sees("Trace 1 of 2");
    Driver::shop(Some("tr_loop")).await.press("]").await.sees("names no session");
}

#[tokio::test]
async fn filters_narrow_the_list_and_a_bad_one_stays_to_be_mended() {
    let mut driver = Driver::shop(None).await;
    driver.press("s").await.lacks("tr_clean").press("s").await.sees("tr_loop").lacks("tr_denied");
    driver.press("f").await.enter(r#"agent:"support-bot" status=error"#).await.sees("tr_denied").sees("1/1");
    driver.press("f").await.enter("agnet:x").await.sees("\"agnet\" is not a field").sees("Filter: agnet:x");
    driver.press("esc esc t").await.enter("soon").await.sees("is not a time");
    driver.enter("2027-03-04T10:01:30Z..2027-03-04T10:02:30Z").await.sees("tr_loop").sees("1/1");
}

#[tokio::test]
async fn the_list_pages_without_end() {
    let chains = (0..450)
        .map(|n| shop::chain(json!({"trace_id": format!("run_{n:03}")}), n, vec![json!({"tool": "t"})]));
    let mut driver = Driver::open(chains.collect(), Options::default()).await;
    driver.sees("1/200+").press("G G G").await.is_on("run_000").sees("450/450 ");
}

#[tokio::test]
async fn each_figure_of_the_overview_leads_to_its_traces() {
    let mut driver = Driver::shop(None).await;
    driver
        .press("2 /")
        .await
        .enter("refund")
        .await
        .press("enter")
        .await
        .sees("tool:order.refund")
        .sees("1/2");
    driver.press("esc tab enter").await.sees("policy:small_refunds").is_on("tr_clean");
    driver.press("esc tab g enter").await.is_on("tr_clean").sees("1/1");
}

#[tokio::test]
async fn a_marked_trace_is_the_other_side_of_the_next_diff() {
    let mut driver = Driver::shop(None).await;
    driver.press("=").await.sees("no other run of this agent and scene succeeded");
    driver.press("esc m j =").await.sees("- tr_loop").sees("+ tr_upstream");
    driver.press("G l enter").await.sees("Replay tr_");
}

#[tokio::test]
async fn the_mouse_selects_opens_and_scrolls() {
    let mut driver = Driver::shop(None).await;
    driver.mouse(MouseEventKind::ScrollDown, 9, 9).await.is_on("tr_loop");
    driver.click(9, 5).await.is_on("tr_denied").click(9, 5).await.sees("Replay tr_denied");
    driver.click(22, 0).await.sees("By tool");
}

#[tokio::test]
async fn copies_values_ids_and_commands() {
    let mut driver = Driver::shop(Some("tr_denied")).await;
    assert_eq!(driver.press("Y").await.clipboard(), "tr_denied");
    assert_eq!(driver.press("C").await.clipboard(), "reach replay --file=shop.jsonl tr_denied");
    assert_eq!(
        driver.press("w C").await.clipboard(),
        r#"reach check --agent=support-bot --role=support --scene=order_refund --tool=order.refund --payload='{"order_id":"SO-7","amount":900}'"#
    );
    driver.press("esc /").await.enter("900.50").await.press("enter").await.is_on("total: 900.50");
    assert_eq!(
        driver.press("j h y").await.is_on(r#"▸ items  [{sku: "KB-1""#).clipboard(),
        r#"[{"sku": "KB-1", "qty": 2}]"#
    );
}

#[tokio::test]
async fn an_export_opens_as_the_same_trace_and_replaces_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bug.json");
    let mut driver = Driver::shop(Some("tr_denied")).await;
    driver.press("x").await.sees("tr_denied.reach.json").enter(path.to_str().unwrap()).await.sees("Saved");
    assert_eq!(*TraceFile::open(&path, &Default::default()).unwrap().chains[0], shop::chains()[1]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut std::fs::File::open(&path).unwrap(), &mut packed).unwrap();
    assert_eq!(
        *TraceFile::read("gz".into(), &packed.finish().unwrap(), &Default::default()).unwrap().chains[0],
        shop::chains()[1]
    );
    driver.press("x").await.enter(path.to_str().unwrap()).await.sees("cannot write");
}

#[tokio::test]
async fn an_unknown_or_ambiguous_id_says_what_to_do() {
    Driver::shop(Some("nope")).await.sees("has no trace \"nope\"").sees("reach traces --file");
    Driver::shop(Some("tr_")).await.sees("give more of the id").sees("tr_clean");
}

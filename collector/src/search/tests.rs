//! Queries against a real index, with no server around it.

use proptest::prelude::*;
use reach_query::search::{Expression, snippet};
use reach_schemas::Event;
use serde_json::{Value, json};
use tantivy::Searcher;

use super::collect::{self, HitFilter};
use super::compile;
use super::layout::{RowId, SplitId};
use super::phrases::RecentSearches;
use super::rows::Wanted;
use super::splits::Splits;

struct Fixture {
    folder: tempfile::TempDir,
    splits: Splits,
    events: Vec<Event>,
}

fn event(mut fields: Value) -> Event {
    fields["trace_id"] = "t".into();
    fields.as_object_mut().unwrap().entry("tool").or_insert("run".into());
    Event::parse(&fields.to_string()).unwrap()
}

fn said(text: &str) -> Event {
    event(json!({"output_snapshot": text}))
}

impl Fixture {
    /// Each event's leaf is its position, and so is its time. Every `per_segment` events are one commit.
    fn new(events: &[Event], per_segment: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut splits = Splits::open(folder.path().into(), &[("log".into(), 0)]).unwrap();
        let numbered: Vec<_> = (0_u32..).zip(events).collect();
        for segment in numbered.chunks(per_segment) {
            for &(leaf, event) in segment {
                splits.add(event, leaf.into(), RowId::new(0, leaf.into())).unwrap();
                splits.advance(RowId::new(0, leaf.into())).unwrap();
            }
            splits.commit().unwrap();
        }
        Self { folder, splits, events: events.into() }
    }

    fn searchers(&self) -> Vec<Searcher> {
        self.splits.catalog().values().map(|split| split.searcher().unwrap()).collect()
    }

    fn select(&self, query: &str, wanted: &HitFilter) -> (u64, Vec<u64>) {
        let (expression, splits) = (Expression::parse(query), self.searchers());
        let mut checked = RecentSearches::default().recall(&expression);
        let Wanted::Few(in_doubt) =
            collect::rows(&splits, &*compile::in_doubt(&expression, &[]), |_| true).unwrap()
        else {
            panic!("these tests have few events");
        };
        for (row_id, _) in in_doubt {
            checked.check(row_id, self.events.get(row_id.leaf() as usize));
        }
        let found = collect::newest(&splits, &*compile::matches(&expression, &[], &checked), wanted).unwrap();
        (found.total, found.newest.iter().map(|((_, row_id), _)| row_id.leaf()).collect())
    }

    fn find(&self, query: &str) -> Vec<u64> {
        let wanted =
            HitFilter { times: i64::MIN..=i64::MAX, resent: &[], visible: None, below: None, limit: 100 };
        self.select(query, &wanted).1.into_iter().rev().collect()
    }
}

#[test]
fn words_phrases_prefixes_fields_and_operators() {
    let events = [
        event(json!({"tool": "order.refund", "error": "card declined by bank", "scene": "QuoteCreation"})),
        event(
            json!({"tool": "order.refund", "output_snapshot": {"last": {"status": "error"}, "bank": "card"}}),
        ),
        event(json!({"tool": "order.get", "output_snapshot": "Bankruptcy", "user_id": "Ann Lee"})),
        event(json!({"tool": "reach.audit.query", "kind": "admin", "input_snapshot": "bank"})),
    ];
    let index = Fixture::new(&events, 2);
    for (query, expected) in [
        ("BANK card", &[0, 1][..]),
        ("\"bank card\"", &[1]),
        ("bank*", &[0, 1, 2]),
        ("\"card decl*\"", &[0]),
        ("card NOT \"bank card\"", &[0]),
        ("NOT (card NOT \"bank card\")", &[1, 2]),
        ("tool:order.refund status:error", &[0]),
        ("status:error", &[0]),
        ("tool:order.*", &[0, 1, 2]),
        ("tool:order", &[]),
        ("user:\"Ann Lee\"", &[2]),
        ("user:*", &[2]),
        ("scene:quote_creation", &[0]),
        ("declined OR bankruptcy", &[0, 2]),
        ("card AND NOT declined", &[1]),
        ("NOT card", &[2]),
        ("(declined OR bankruptcy) NOT (tool:order.get)", &[0]),
        ("bankruptcy OR NOT declined", &[1, 2]),
        ("", &[0, 1, 2]),
        (":::", &[]),
    ] {
        assert_eq!(index.find(query), expected, "{query}");
    }
}

#[test]
fn pasted_errors_find_themselves_and_nothing_else() {
    let messages = [
        r#"KeyError: 'order_id' at line 3 (see "docs) [fatal]"#,
        r#"{"error":{"code":404,"message":"no such \ thing"}}"#,
        "HTTP 410 NOT FOUND",
        "NOT NULL constraint failed: users.email",
        "request failed with status:500 user:bob AND",
        "panicked at src/main.rs:10:5: called `Option::unwrap()` on a `None` value",
        "rm -rf ^tmp~2 +x ((( OR",
        r"cannot open C:\new\table.txt",
        "错误:库存不足(SKU-12)",
    ];
    let index = Fixture::new(&messages.map(said), 100);
    for (leaf, message) in (0..).zip(messages) {
        assert_eq!(index.find(message), [leaf], "{message}");
    }
}

#[test]
fn pages_and_totals_hold_across_segments_ranges_and_resends() {
    let index = Fixture::new(&vec![said("same"); 30], 5);
    let resent = [RowId::new(0, 7), RowId::new(0, 26)];
    let mut wanted = HitFilter { times: 3..=27, resent: &resent, visible: None, below: None, limit: 3 };
    assert_eq!(index.select("same", &wanted), (23, vec![27, 25, 24]));
    wanted.below = Some((9, RowId::new(0, 9)));
    assert_eq!(index.select("same", &wanted), (23, vec![8, 6, 5]));
}

#[test]
fn a_purge_leaves_no_word_in_any_segment() {
    let events: Vec<_> = (0..40).map(|leaf| said(if leaf % 9 == 0 { "zebrafish" } else { "kept" })).collect();
    let mut index = Fixture::new(&events, 4);
    let erased = [0, 9, 18, 27, 36].map(|leaf| RowId::new(0, leaf)..=RowId::new(0, leaf));
    index.splits.purge(erased.into()).unwrap();
    assert_eq!(index.find("kept").len(), 35);
    let [searcher] = &index.searchers()[..] else { panic!("40 events are one split") };
    let term = tantivy::Term::from_field_text(super::layout::WORDS, "zebrafish");
    assert_eq!(searcher.doc_freq(&term).unwrap(), 0);
    let files =
        std::fs::read_dir(index.folder.path().join("log-0")).unwrap().map(|file| file.unwrap().path());
    let dictionaries = files.filter(|file| file.extension().is_some_and(|extension| extension == "term"));
    assert_eq!(dictionaries.count(), searcher.segment_readers().len());
}

#[test]
fn full_splits_become_one_segment_and_a_lost_one_is_all_that_is_missing() {
    let count = 3 * SplitId::LEAVES + 5;
    let mut index = Fixture::new(&vec![said("same"); count as usize], 16);
    while index.splits.catalog().values().take(3).any(|split| split.segments > 1) {
        index.splits.keep_merging().unwrap();
    }
    let all = HitFilter { times: 0..=1000, resent: &[], visible: None, below: None, limit: 1 };
    assert_eq!(index.select("same", &all), (count, vec![count - 1]));
    let needed = |times| index.splits.catalog().values().filter(|split| split.may_hold(&times)).count();
    assert_eq!([needed(0..=1000), needed(70..=130), needed(500..=600)], [4, 2, 0]);

    let Fixture { folder, splits, .. } = index;
    drop(splits);
    std::fs::remove_dir_all(folder.path().join(format!("log-{}", SplitId::LEAVES))).unwrap();
    let mut splits = Splits::open(folder.path().into(), &[("log".into(), count)]).unwrap();
    assert_eq!(splits.first_missing(0), SplitId::LEAVES..2 * SplitId::LEAVES);
    splits.advance(RowId::new(0, 2 * SplitId::LEAVES - 1)).unwrap();
    splits.commit().unwrap();
    assert_eq!(splits.first_missing(0).start, count);
}

#[test]
fn any_text_is_a_query_and_any_run_of_chinese_is_found() {
    let sentence: Vec<char> = "请帮我申请退款款,訂單ありがとう ok了".chars().collect();
    let text = String::from_iter(&sentence);
    let index = Fixture::new(&[said(&text), said("退 货 款项 申")], 100);
    let config = ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(5), ..Default::default() };
    proptest!(config, |(query in "( |\\(|\\)|\"|:|\\*|NOT |OR |tool:|退|a|\\PC){0,30}")| {
        index.find(&query);
        snippet(&said(&query), &Expression::parse(&query));
    });
    for start in (0..7).chain(9..16) {
        for end in start + 1..=16 {
            let part = String::from_iter(&sentence[start..end]);
            assert!(index.find(&part).contains(&0), "{part}");
        }
    }
    assert_eq!(index.find("退款"), [0]);
    assert_eq!(index.find(&"(".repeat(100_000)), [0_u64; 0]);
}

#[test]
fn a_phrase_is_found_in_exactly_the_texts_that_hold_it() {
    // Short words, so that many share their first bytes, are the start of another, and repeat within a text.
    let text = |words| proptest::collection::vec("[abé]{1,3}", words).prop_map(|words| words.join(" "));
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
    let config = ProptestConfig { rng_seed, cases: 4, ..Default::default() };
    let lists = (proptest::collection::vec(text(1..30), 300), proptest::collection::vec(text(1..4), 40));
    proptest!(config, |((texts, phrases) in lists)| {
        let index = Fixture::new(&Vec::from_iter(texts.iter().map(|text| said(text))), 200);
        for phrase in phrases {
            let holds = |&leaf: &u64| format!(" {} ", texts[leaf as usize]).contains(&format!(" {phrase} "));
            let all = HitFilter { times: 0..=300, resent: &[], visible: None, below: None, limit: 300 };
            let found = index.select(&format!("\"{phrase}\""), &all).1;
            prop_assert_eq!(found, Vec::from_iter((0..300).rev().filter(holds)));
        }
    });
}

//! A conversation's messages are stored once, and every reader gets each turn as it was sent.
//!
//! `REACH_FAULT_SEED` picks other conversations.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{findings, ids, places_holding};
use crate::support::{ADMIN_KEY, Server, eventually};

const RUNS: usize = 6;

/// A message with a word that no other has.
fn message(role: &str, word: &str) -> Value {
    json!({"role": role, "content": format!("{word} says \"é\\ ], {}", "and so on ".repeat(12))})
}

fn turn(run: usize, number: usize, said: &[Value]) -> Value {
    json!({
        "trace_id": format!("run{run}"), "event_id": format!("r{run}t{number}"), "kind": "model", "tool": "gpt",
        "user_id": format!("user{run}"), "time": format!("2026-03-01T{:02}:{:02}:00Z", number / 60, number % 60),
        "input_snapshot": said, "output_snapshot": {"role": "assistant", "content": "Yes."},
    })
}

/// The turns of one run. Its history mostly grows, and is sometimes trimmed, repeated or begun anew.
fn run_of(random: &mut StdRng, run: usize) -> Vec<Value> {
    let mut said = vec![message("system", "rules"), message("user", &format!("opening{run}"))];
    let next = |number| {
        match random.random_range(0..10) {
            0 if said.len() > 3 => drop(said.remove(2)),
            1 => said.truncate(2),
            2 => {}
            _ => {
                said.extend(["assistant", "user"].map(|role| message(role, &format!("{role}{run}x{number}"))))
            }
        }
        turn(run, number, &said)
    };
    (0..14).map(next).collect()
}

/// Checks that the runs' events, their steps, audit pages and an export all show these turns, and no others, whole.
#[track_caller]
fn assert_read_as_sent(server: &Server, sent: &[Value]) {
    let by_id = |list: &[Value], id: &str, messages: &str| -> BTreeMap<String, Value> {
        let whole = list.iter().filter(|it| it[messages].is_array());
        whole.map(|it| (it[id].as_str().unwrap().into(), it[messages].clone())).collect()
    };
    let lines =
        |text: String| Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let text =
        |path: &str| server.request(reqwest::Method::GET, path, ADMIN_KEY).send().unwrap().text().unwrap();
    let expected = by_id(sent, "event_id", "input_snapshot");
    let (mut events, mut steps) = (Vec::new(), Vec::new());
    for chain in server.get("/api/chains")["chains"].as_array().unwrap() {
        steps.extend_from_slice(chain["steps"].as_array().unwrap());
        events.extend(lines(text(&format!("/api/traces/{}/events", chain["trace_id"].as_str().unwrap()))));
    }
    assert_eq!(by_id(&steps, "id", "args"), expected, "steps");
    let page = server.get("/api/audit?kind=model&limit=1000")["records"].as_array().unwrap().clone();
    for (reader, read) in
        [("events", events), ("page", page), ("export", lines(text("/api/audit/export/jsonl?kind=model")))]
    {
        assert_eq!(by_id(&read, "event_id", "input_snapshot"), expected, "{reader}");
    }
    assert_eq!(findings(server, &[]), [""; 0]);
}

fn holding(sent: &[Value], word: &str) -> Vec<String> {
    let found = sent.iter().filter(|turn| turn["input_snapshot"].to_string().contains(&format!("{word} ")));
    let mut ids = Vec::from_iter(found.map(|turn| turn["event_id"].as_str().unwrap().to_owned()));
    ids.sort();
    ids
}

#[test]
fn turns_read_as_sent_through_restarts_erasure_holds_expiry_export_and_bundles() {
    let mut random =
        StdRng::seed_from_u64(std::env::var("REACH_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut server = Server::start();
    let runs = Vec::from_iter((0..RUNS).map(|run| run_of(&mut random, run)));
    let mut sent = Vec::new();
    for numbers in [0..3, 3..8, 8..9, 9..14] {
        let mut order = Vec::from_iter(&runs);
        order.shuffle(&mut random);
        let batch = Vec::from_iter(
            numbers.clone().flat_map(|number| order.iter().map(move |run| run[number].clone())),
        );
        server.ingest(&batch);
        sent.extend(batch);
        if numbers.end == 8 {
            server.restart();
        }
    }
    assert_eq!(server.ingest(&sent)["accepted"], 0, "a resend is one however its original is stored");
    assert_read_as_sent(&server, &sent);
    let stored: usize = server
        .sql("SELECT sum(length(payload) + length(messages)) FROM events WHERE kind = 'model'")
        .trim()
        .parse()
        .unwrap();
    assert!(stored * 2 < Value::from(sent.clone()).to_string().len(), "{stored} bytes");
    assert_eq!(
        ids(&server, &["--kind", "model", "--where", "args[1].content~opening2"]),
        holding(&sent, "opening2")
    );

    // A word from the middle of a run: the turns that repeat it go, and those before stay.
    let word =
        (3..14).map(|number| format!("user1x{number}")).find(|word| holding(&sent, word).len() > 1).unwrap();
    let erased = holding(&sent, &word);
    let receipt = server
        .reach(&["audit", "erase", "--match", &format!("{word} says"), "--reason", "t", "--yes", "--json"])
        .exits(0)
        .json();
    assert_eq!(receipt["events"], erased.len());
    server.reach(&["audit", "erase", "--user", "user2", "--reason", "t", "--yes"]).exits(0);
    sent.retain(|turn| turn["user_id"] != "user2" && !erased.iter().any(|id| turn["event_id"] == **id));
    assert_read_as_sent(&server, &sent);
    assert_eq!(places_holding(&server, "opening2"), [""; 0]);
    assert_eq!(
        server.sql(&format!("SELECT count() FROM events WHERE position(messages, '{word} says') > 0")),
        "0\n"
    );

    // The held turns need the messages of earlier ones, which expire.
    let word = (3..14)
        .rev()
        .map(|number| format!("user3x{number}"))
        .find(|word| !holding(&sent, word).is_empty())
        .unwrap();
    let held = holding(&sent, &word);
    let hold = server
        .reach(&["audit", "hold", "add", "--match", &format!("{word} says"), "--reason", "case"])
        .exits(0)
        .stdout;
    sent.retain(|turn| held.iter().any(|id| turn["event_id"] == **id));
    let with_payloads = "SELECT count() FROM events WHERE kind = 'model' AND payload != ''";
    for retention in ["{payloads: 1s}", "{payloads: 1s, records: 1s}"] {
        server.sandbox.write("reach.yaml", format!("retention: {retention}\n"));
        server.restart();
        eventually("the rest to expire", || {
            (server.sql(with_payloads) == format!("{}\n", held.len())).then_some(())
        });
        let rows = if retention.contains("records") {
            "SELECT count() FROM events WHERE trace_id = 'run4'"
        } else {
            "SELECT 0"
        };
        eventually("the rows to go", || (server.sql(rows) == "0\n").then_some(()));
        eventually("the expiry to end", || {
            (server.get("/api/audit/removals")["unfinished"] == 0).then_some(())
        });
        assert_read_as_sent(&server, &sent);
    }
    let key = server.reach(&["audit", "pubkey"]).exits(0).stdout;
    server
        .reach(&["audit", "prove", "--kind", "model", "--where", &format!("args~{word}"), "-o", "held.json"])
        .exits(0);
    assert!(std::fs::read_to_string(server.sandbox.path().join("held.json")).unwrap().contains("opening3"));
    assert_eq!(findings(&server, &["--bundle", "held.json", "--public-key", &key]), [""; 0]);

    server.reach(&["audit", "hold", "release", hold.trim()]).exits(0);
    eventually("the bases to expire", || {
        (server.sql("SELECT count() FROM events WHERE messages != ''") == "0\n").then_some(())
    });
}

#[test]
fn a_run_of_700_turns_takes_little_room_and_opens() {
    let (server, mut said) = (Server::start(), vec![message("system", "rules")]);
    for numbers in Vec::from_iter(0..700).chunks(50) {
        let next = |&number: &usize| {
            said.extend(["assistant", "user"].map(|role| message(role, &format!("{role}x{number}"))));
            turn(0, number, &said)
        };
        server.ingest(&Vec::from_iter(numbers.iter().map(next)));
    }
    let stored: usize =
        server.sql("SELECT sum(length(payload) + length(messages)) FROM events").trim().parse().unwrap();
    assert!(stored < 2 * Value::from(said.clone()).to_string().len(), "{stored} bytes");
    let chain = server.get("/api/traces/run0");
    assert_eq!(chain["steps"].as_array().unwrap().len(), 700);
    assert_eq!(
        chain["conversation"].as_array().unwrap().iter().filter(|said| said["role"] == "user").count(),
        700
    );
    assert_eq!(server.get("/api/traces/run0/steps/699")["args"], Value::from(said));
    assert_eq!(
        server.get("/api/search?q=userx3")["total"],
        1,
        "a message is found in the turn that brought it"
    );
}

#[test]
fn a_message_is_found_for_as_long_as_any_turn_shows_it() {
    let mut server = Server::start();
    let said = ["rules", "opening", "answer", "thanks"].map(|word| message("user", word));
    let mut first = turn(0, 0, &said[..2]);
    first["note"] = "quince".into();
    server.ingest(&[first, turn(0, 1, &said)]);
    let erase = |server: &Server, words: &str| {
        server.reach(&["audit", "erase", "--match", words, "--reason", "asked", "--yes"]).exits(0);
    };
    let totals = |server: &Server| {
        ["quince", "opening", "%22opening%20says%22"]
            .map(|words| server.get(&format!("/api/search?q={words}"))["total"].as_u64().unwrap())
    };
    erase(&server, "quince");
    assert_eq!(totals(&server), [0, 1, 1]);

    server.kill();
    std::fs::remove_dir_all(server.data_dir().join("index")).unwrap();
    server.restart();
    server.settle();
    assert_eq!(totals(&server), [0, 1, 1], "after a rebuild");

    erase(&server, "thanks");
    assert_eq!(totals(&server), [0, 0, 0], "its last turn is erased");
}

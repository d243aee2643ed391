//! Erasure and legal holds.

use reqwest::Method;
use serde_json::{Value, json};

use super::{SUMMARISED_WORDS, files_holding, findings, ids, judged_run, places_holding, refund, with};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, Terminal, eventually};

const USER: &str = "zqxjuserkvw";
/// One word each, with no run that a compressor would fold.
const MARKERS: [&str; 5] = [USER, "wvkmailjxq", "jqzresultxv", "xkvsessionqz", "vjqchildzxk"];

fn her_events() -> Vec<Value> {
    let [user, mail, result, session, child] = MARKERS;
    vec![
        with(
            refund("a", user, 1),
            json!({"input_snapshot": {"mail": mail}, "error": result, "session_id": session.repeat(12)}),
        ),
        json!({"trace_id": "tr_otel", "event_id": "child", "tool": "search", "output_snapshot": child}),
        json!({"trace_id": "tr_otel", "event_id": "root", "tool": "agent", "kind": "span", "user_id": user}),
    ]
}

#[test]
fn an_erased_user_is_gone_from_disk_and_the_log_still_verifies() {
    let mut server = Server::start();
    let bystander = with(refund("bob", "bob", 2), json!({"trace_id": "tr_a"}));
    server.ingest(&[her_events(), vec![bystander]].concat());
    server.sandbox.write("before", server.reach(&["audit", "checkpoint"]).exits(0).stdout);
    assert_eq!(ids(&server, &["--user", USER]), ["a", "child"]);
    assert_eq!(ids(&server, &["--q", MARKERS[1]]), ["a"]);
    server.settle();
    assert!(MARKERS.iter().all(|marker| !places_holding(&server, marker).is_empty()));

    let erase = ["audit", "erase", "--user", USER, "--json", "--reason", &format!("asked by {USER}")]
        .map(String::from);
    let erase = |flags: &[&str]| server.reach(&[&erase.each_ref().map(String::as_str), flags].concat());
    let preview = erase(&["--dry-run"]).exits(0).json();
    assert_eq!([&preview["events"], &preview["traces"], &preview["audit_reads"]], [3, 2, 2]);
    assert!(erase(&[]).exits(2).stderr.contains("--yes"), "it asks first");
    assert_eq!(ids(&server, &["--user", USER]), ["a", "child"]);

    let parts = "SELECT name FROM system.parts WHERE database = currentDatabase() AND table = 'events'";
    let old_parts = server.sql(parts);
    let receipt = erase(&["--yes"]).exits(0).json();
    assert!(receipt["out_of_reach"].to_string().contains("backups"));
    assert!(server.sql(parts).lines().all(|part| !old_parts.lines().any(|old| old == part)));

    // Copies that come late, and looking for her again, must not bring her back.
    server.restart();
    server.ingest(&her_events());
    assert_eq!(ids(&server, &["--user", USER, "--q", MARKERS[1]]), [""; 0]);
    server.settle();
    for marker in MARKERS {
        assert_eq!(places_holding(&server, marker), [""; 0], "{marker}");
    }
    assert_eq!(findings(&server, &["--checkpoint", "before"]), [""; 0]);
    assert_eq!(ids(&server, &["--where", "args.amount=2", "--user", "bob"]), ["bob"]);
    let left = server.get("/api/audit?trace=tr_a");
    assert_eq!((&left["total"], &left["records"][1]["receipt"]["erased"]), (&json!(2), &json!(true)));
    let record = &server.get("/api/audit?kind=admin&tool=reach.erasure")["records"][0];
    assert_eq!((&record["action_id"], &record["agent_id"]), (&receipt["erasure_id"], &json!("admin")));
}

#[test]
fn an_erasure_takes_her_words_from_every_version_of_a_summary() {
    let server = Server::start();
    judged_run(&server, USER);
    let parts = "SELECT name FROM system.parts WHERE database = currentDatabase() AND table = 'traces'";
    let old_parts = server.sql(parts);
    server.reach(&["audit", "erase", "--user", USER, "--reason", "asked", "--yes"]).exits(0);
    assert!(server.sql(parts).lines().all(|part| !old_parts.lines().any(|old| old == part)));
    for word in SUMMARISED_WORDS.into_iter().chain([USER]) {
        assert_eq!(places_holding(&server, word), [""; 0], "{word}");
    }
    assert_eq!(server.get("/api/traces")["traces"][0]["steps"], 2);
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn mentions_are_shown_and_can_be_erased_however_they_were_spelt() {
    let server = Server::start();
    server.ingest(&[refund("a", "张三", 1), refund("b", "bob", 1), refund("c", "cy", 1)]);
    let escaped =
        r#"{"trace_id": "tr_other", "event_id": "d", "tool": "mail", "input_snapshot": "to \u5F20\u4e09"}"#;
    Reply::of(server.request(Method::POST, "/v1/events", ADMIN_KEY).body(escaped)).expect(200);

    let erase = |subject: [&str; 2]| {
        server.reach(&[&["audit", "erase", "--reason", "t-1", "--yes", "--json"], &subject[..]].concat())
    };
    let receipt = erase(["--user", "张三"]).exits(0).json();
    assert_eq!((&receipt["events"], &receipt["mentioned_in"]), (&json!(1), &json!(["tr_other"])));
    assert_eq!(erase(["--match", "张三"]).exits(0).json()["events"], 1);
    assert_eq!(erase(["--trace", "tr_b"]).exits(0).json()["events"], 1);
    erase(["--match", " "]).exits(2);
    assert_eq!(erase(["--trace", "reach:removals"]).exits(0).json()["events"], 0);
    assert_eq!(ids(&server, &["--where", "args!=x"]), ["c"]);
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn a_legal_hold_blocks_erasure_until_it_is_released() {
    let server = Server::start();
    server.ingest(&her_events());
    let hold = server.reach(&["audit", "hold", "add", "--user", USER, "--reason", "case 17"]).exits(0).stdout;
    assert!(server.reach(&["audit", "hold", "list"]).exits(0).stdout.contains("case 17"));
    for subject in [["--user", USER], ["--trace", "tr_otel"], ["--match", MARKERS[1]]] {
        let refused =
            server.reach(&[&["audit", "erase", "--reason", "t-1", "--yes"], &subject[..]].concat()).exits(1);
        assert!(refused.stderr.contains(hold.trim()), "{refused:?}");
    }
    assert_eq!(ids(&server, &["--user", USER]), ["a", "child"]);

    server.reach(&["audit", "hold", "release", hold.trim()]).exits(0);
    server.reach(&["audit", "hold", "release", hold.trim()]).exits(1);
    server.reach(&["audit", "erase", "--user", USER, "--reason", "t-1", "--yes"]).exits(0);
    assert_eq!(places_holding(&server, USER), [""; 0]);
    assert_eq!(server.get("/api/audit/holds"), json!({"holds": []}));
}

#[test]
fn an_erasure_that_was_cut_short_is_finished_at_the_next_start() {
    let mut server = Server::start();
    server.ingest(&her_events());
    // Mutations wait while merges are stopped, and the setting ends with the engine.
    server.sql("SYSTEM STOP MERGES events");
    let mut erasing = server.command(ADMIN_KEY);
    erasing
        .args(["audit", "erase", "--user", USER, "--reason", "t-1", "--yes"])
        .stderr(std::process::Stdio::null());
    let mut erasing = erasing.spawn().unwrap();
    eventually("the record", || {
        server.sql("SELECT tool FROM events").contains("reach.erasure").then_some(())
    });
    server.restart();
    assert!(!erasing.wait().unwrap().success());
    eventually("the job to end", || {
        MARKERS.iter().all(|marker| places_holding(&server, marker).is_empty()).then_some(())
    });
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn a_failing_erasure_shows_holds_up_no_other_and_is_finished_later() {
    let mut server = Server::start();
    server.ingest(&[refund("a", "ann", 1), refund("b", "bob", 1), refund("c", "cy", 1)]);
    // ClickHouse works this column out again when it changes a user.
    server.sql("ALTER TABLE events ADD COLUMN trap UInt8 MATERIALIZED throwIf(trace_id = 'tr_a' AND user_id = '', 'trap')");
    let erase = |user| server.reach(&["audit", "erase", "--user", user, "--reason", "t-1", "--yes"]);
    assert!(erase("ann").exits(2).stderr.contains("keeps trying"));
    assert!(erase("bob").exits(0).stdout.contains("another erasure or expiry has failed"));
    let left = "SELECT user_id, payload != '' FROM events WHERE tool = 'order.refund' ORDER BY trace_id";
    assert_eq!(server.sql(left), "ann\t1\n\t0\ncy\t1\n");

    let metrics = server.get("/metrics");
    assert!(
        ["unfinished", "failing"]
            .iter()
            .all(|name| metrics.as_str().unwrap().contains(&format!("reach_removals_{name} 1\n")))
    );
    assert!(server.reach(&["audit", "verify"]).exits(0).stdout.contains("is unfinished: 1 still hold"));
    let doctor =
        server.reach(&["doctor", "--data-dir", "data", "--listen", "127.0.0.1:0", "--grpc-listen", "off"]);
    assert!(
        doctor.stdout.contains("1 erasure or expiry is unfinished") && doctor.stdout.contains("trap"),
        "{doctor:?}"
    );

    server.sandbox.write("reach.yaml", "retention: {payloads: 1s}\n");
    server.restart();
    eventually("payloads to expire", || (server.sql(left) == "ann\t0\n\t0\ncy\t0\n").then_some(()));

    server.sql("ALTER TABLE events DROP COLUMN trap");
    server.restart();
    eventually("the erasure to finish", || {
        (server.get("/api/audit/removals")["unfinished"] == 0).then_some(())
    });
    assert_eq!(server.sql(left), "\t0\n\t0\ncy\t0\n");
    assert!(!server.reach(&["audit", "verify"]).exits(0).stdout.contains("unfinished"));
}

#[test]
fn an_approvers_name_goes_only_with_that_person() {
    const SAM: &str = "kqzsamxvj";
    let server = Server::start();
    let approved = |id: &str, user: &str, approver: &str| {
        with(
            refund(id, user, 1),
            json!({"approval": {"state": "approved", "approver": approver, "reason": "fine"}}),
        )
    };
    let events = [
        approved("a", USER, SAM),
        approved("b", USER, USER),
        approved("c", "bob", SAM),
        // Only the root of this trace names its user.
        refund("d", "dee", 1),
        with(approved("e", "dee", "dee"), json!({"trace_id": "tr_d", "user_id": null})),
        with(approved("f", "dee", "Lee Wong"), json!({"trace_id": "tr_d"})),
    ];
    let router = server.add_key(&["router", "--can", "route"]);
    let route = |events: &[Value]| {
        assert_eq!(server.post("/v1/events", &router, &events.into()).expect(200)["accepted"], events.len());
        server.settle();
    };
    route(&events);
    let names =
        || server.sql("SELECT DISTINCT event_id, approver FROM events WHERE approver != '' ORDER BY ALL");
    let erase = |subject: [&str; 2]| {
        server.reach(&[&["audit", "erase", "--reason", "t-1", "--yes", "--json"], &subject[..]].concat())
    };
    let counts = |subject| {
        let receipt = erase(subject).exits(0).json();
        json!([receipt["events"], receipt["approvers"], receipt["approvers_kept"]])
    };
    let preview = server.reach(&["audit", "erase", "--user", USER, "--dry-run"]).exits(0).stdout;
    assert!(preview.contains("name goes from 1 event") && preview.contains("stays in 1 event"), "{preview}");

    let hold = server.reach(&["audit", "hold", "add", "--user", SAM, "--reason", "case 17"]).exits(0).stdout;
    assert_eq!(counts(["--user", USER]), json!([2, 1, 1]));
    assert_eq!(counts(["--trace", "tr_d"]), json!([3, 1, 1]));
    assert_eq!(names(), format!("a\t{SAM}\nc\t{SAM}\nf\tLee Wong\n"));
    assert_eq!(counts(["--match", "lee w"]), json!([0, 1, 0]));
    erase(["--match", "QZSAM"]).exits(1);
    server.reach(&["audit", "hold", "release", hold.trim()]).exits(0);
    let hold =
        server.reach(&["audit", "hold", "add", "--user", "bob", "--reason", "case 18"]).exits(0).stdout;
    erase(["--user", SAM]).exits(1);
    server.reach(&["audit", "hold", "release", hold.trim()]).exits(0);
    assert_eq!(counts(["--user", SAM]), json!([0, 2, 0]));
    assert_eq!(ids(&server, &["--user", "bob", "--where", "args.amount=1"]), ["c"]);

    let late =
        events.map(|event| with(event.clone(), json!({"event_id": format!("late{}", event["event_id"])})));
    route(&late);
    assert_eq!(names(), "");
    assert_eq!([places_holding(&server, SAM), places_holding(&server, USER)].concat(), [""; 0]);
    assert_eq!(findings(&server, &[]), [""; 0]);
    route(&[with(approved("g", "bob", SAM), json!({"time": "2200-01-01T00:00:00Z"}))]);
    assert_eq!(names(), format!("g\t{SAM}\n"), "what they approve later is recorded");
}

#[test]
fn erasure_reaches_the_gateway_and_frees_no_idempotency_key() {
    let sandbox = Sandbox::new();
    let tool = "{name: note, namespace: crm, command: [echo, '{text}'], risk: write, parameters: {text: {type: string}}}";
    sandbox.write("tools.yaml", format!("tools: [{tool}]"));
    sandbox.write(
        "policies.yaml",
        "policies:\n  - {name: notes, effect: allow, tool: crm.note, conditions: {role: support}}\n",
    );
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    let action = json!({"type": "crm.note", "payload": {"text": MARKERS[1]}, "idempotency_key": "k1", "actor": {"delegated_by": USER}});
    server.post("/v1/actions", &key, &action).expect(200);
    let record = eventually("the call's record", || {
        server.get("/api/audit?status=success")["records"].get(0).cloned()
    });
    assert!(record["policy_text"].as_str().unwrap().contains("name: notes"), "{record}");

    // Erasing in the gateway, even nobody, rewrites its database and empties the write-ahead log.
    server.reach(&["audit", "erase", "--user", USER, "--dry-run"]).exits(0);
    assert!(server.data_dir().join("router/state.db-wal").metadata().unwrap().len() > 0);

    assert_eq!(
        server
            .reach(&["audit", "erase", "--user", USER, "--reason", "t-1", "--yes", "--json"])
            .exits(0)
            .json()["events"],
        2
    );
    assert_eq!([places_holding(&server, USER), places_holding(&server, MARKERS[1])].concat(), [""; 0]);
    assert_eq!(findings(&server, &[]), [""; 0]);
    server.post("/v1/actions", &key, &action).expect(409);
}

#[test]
fn any_collector_verifies_and_erases_for_all() {
    let database = Server::start();
    let url = std::fs::read_to_string(database.data_dir().join("clickhouse/url")).unwrap();
    let mut both = [(); 2].map(|()| Server::start_in(Sandbox::new(), &["--clickhouse", url.trim()], &[]));
    let peers = format!("peers: ['{}', '{}']", both[0].url, both[1].url);
    for collector in &mut both {
        collector.sandbox.write("reach.yaml", &peers);
        collector.restart();
    }
    let [first, mut second] = both;
    let numbered =
        |seq: u64| with(refund(&format!("n{seq}"), "bob", 1), json!({"source_id": "r", "seq": seq}));
    first.ingest(&[her_events(), vec![numbered(0), numbered(2)]].concat());
    assert_eq!(findings(&second, &[]), ["gap"]);
    second.ingest(&[her_events(), vec![numbered(1)]].concat());
    assert_eq!(
        ids(&first, &["--user", USER]),
        ["a", "child"],
        "a resend through another collector counts once"
    );
    first.sandbox.write("keys", first.reach(&["audit", "pubkey"]).exits(0).stdout);

    assert_eq!(
        first
            .reach(&["audit", "erase", "--user", USER, "--reason", "t-1", "--yes", "--json"])
            .exits(0)
            .json()["events"],
        6
    );
    second.ingest(&her_events());
    for marker in MARKERS {
        assert_eq!(places_holding(&database, marker), [""; 0]);
        assert!(
            [&first, &second].iter().all(|collector| files_holding(&collector.data_dir(), marker).is_empty())
        );
    }
    assert_eq!(findings(&first, &["--public-key", "keys"]), [""; 0]);
    second.signal(rustix::process::Signal::TERM);
    assert_eq!(findings(&first, &["--public-key", "keys"]), [""; 0], "its last checkpoint stands in");
}

/// The leaves of either user take over 128 KiB to list, which is ClickHouse's limit for a field of a form.
#[test]
fn many_scattered_events_are_found_erased_and_expired() {
    let mut server = Server::start();
    let event = |number: usize| {
        let user = ["ann", "bob"][number / 10 % 2];
        json!({"trace_id": format!("t{}", number / 10), "tool": "get", "user_id": user, "input_snapshot": user})
    };
    server.ingest(&(0..60_000).map(event).collect::<Vec<_>>());
    assert_eq!(server.get("/api/audit?q=ann&limit=1")["total"], 30_000);
    server.reach(&["audit", "erase", "--user", "ann", "--reason", "t-1", "--yes"]).exits(0);
    let by_user =
        "SELECT user_id, payload = '', count() FROM events WHERE tool = 'get' GROUP BY ALL ORDER BY ALL";
    assert_eq!(server.sql(by_user), "\t1\t30000\nbob\t0\t30000\n");

    server.sandbox.write("reach.yaml", "retention: {payloads: 1s}\n");
    server.restart();
    eventually("payloads to expire", || server.sql(by_user).ends_with("bob\t1\t30000\n").then_some(()));
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn on_a_terminal_it_shows_what_would_go_and_erases_only_on_a_yes() {
    let server = Server::start();
    server.ingest(&[refund("a", "ann", 1)]);
    server.reach(&["backup"]).exits(0);
    let mut erase = server.command(ADMIN_KEY);
    erase.args(["audit", "erase", "--user", "ann", "--reason", "asked"]);
    let is_erased = || server.get("/api/audit?trace=tr_a")["records"][0]["receipt"]["erased"] == true;

    // Enter alone, another word, and the end of input.
    for answer in ["\n", "yeah no\n", "\x04"] {
        let mut terminal = Terminal::run(&erase);
        terminal
            .shows("Would erase the payload and identity of 1 event in 1 trace")
            .shows("the backups in /");
        terminal.shows("Erase? [y/N]").types(answer).shows("Nothing was erased.");
        assert!(!is_erased(), "{answer:?}");
    }
    Terminal::run(&erase).shows("Erase? [y/N]").types("Y\n").shows("The log records this").is_given_back();
    assert!(is_erased());
}

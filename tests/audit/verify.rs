//! Tampering, done directly in ClickHouse, and what `verify` says of it.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{findings, refund, with};
use crate::support::{ADMIN_KEY, Sandbox, Server, eventually};

/// A server with five events, of which the table `intact` has a copy.
fn server_with_a_copy() -> Server {
    let server = Server::start();
    let numbered =
        |seq: u64| with(refund(&format!("e{seq}"), "ann", seq), json!({"source_id": "r", "seq": seq}));
    server.ingest(&(0..5).map(numbered).collect::<Vec<_>>());
    server.sql("CREATE TABLE intact AS events");
    server.sql("INSERT INTO intact SELECT * FROM events");
    server
}

/// Puts other rows in the place of those five. The records of earlier verifications stay.
fn replace_rows(server: &Server, select: &str) {
    server.sql("ALTER TABLE events DELETE WHERE NOT startsWith(tool, 'reach.') SETTINGS mutations_sync = 2");
    server.sql(&format!("INSERT INTO events {select}"));
}

fn with_one_changed(column: &str, value: &str) -> String {
    format!(
        "SELECT * FROM intact WHERE leaf != 2 UNION ALL SELECT * REPLACE ({value} AS {column}) FROM (SELECT * FROM intact WHERE leaf = 2)"
    )
}

#[test]
fn a_change_to_any_column_is_caught() {
    let server = server_with_a_copy();
    let columns = server
        .sql("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 'events'");
    assert!(columns.lines().count() >= 30, "{columns}");
    for (column, kind) in columns.lines().map(|line| line.split_once('\t').unwrap()) {
        let value = match (column, kind) {
            ("kind", _) => "'span'".into(),
            ("effect", _) => "'deny'".into(),
            ("status", _) => "'error'".into(),
            ("hash", _) => "SHA256(hash)".into(),
            ("identity_seal" | "payload_seal", _) => format!("reverse({column})"),
            (_, "Bool") => format!("NOT {column}"),
            _ if kind.contains("String") => format!("concat({column}, ' ')"),
            _ if kind.contains("DateTime") => format!("addNanoseconds({column}, 1)"),
            _ => format!("{column} + 1"),
        };
        replace_rows(&server, &with_one_changed(column, &value));
        assert_ne!(findings(&server, &[]), [""; 0], "{column}");
    }
    replace_rows(&server, "SELECT * FROM intact");
    assert_eq!(findings(&server, &[]), [""; 0]);
}

#[test]
fn each_kind_of_tampering_is_named() {
    let server = server_with_a_copy();
    let blanked = "SELECT * REPLACE ('' AS payload, 0 AS fingerprint, unhex(hex(SHA256(concat(intact.payload_seal, intact.payload)))) AS payload_seal) FROM intact";
    let cases = [
        ("SELECT * FROM intact WHERE leaf > 0".into(), "deleted"),
        ("SELECT * FROM intact WHERE leaf < 4".into(), "deleted"),
        ("SELECT * FROM intact WHERE leaf != 2".into(), "gap"),
        ("SELECT * FROM intact UNION ALL SELECT * FROM intact WHERE leaf = 1".into(), "doubled"),
        ("SELECT * FROM intact UNION ALL SELECT * REPLACE (leaf + 9000 AS leaf) FROM intact".into(), "added"),
        ("SELECT * REPLACE (toUInt64(4 - leaf) AS leaf) FROM intact".into(), "reordered"),
        (blanked.into(), "removed"),
        (with_one_changed("payload", "unhex('FF')"), "changed"),
        (with_one_changed("effect", "'Allow'"), "changed"),
        (with_one_changed("payload_seal", "''"), "changed"),
    ];
    for (select, kind) in cases {
        replace_rows(&server, &select);
        let found = findings(&server, &[]);
        assert!(found.contains(&kind.into()), "{select}: {found:?}");
    }
    let text = server.reach(&["audit", "verify"]).exits(1).stdout;
    assert!(text.contains("leaf 2: changed") && text.contains("FAILED"), "{text}");

    server.sql("RENAME TABLE expired_leaves TO elsewhere");
    server.reach(&["audit", "verify"]).exits(2);
}

#[test]
fn an_intact_log_passes_while_writers_go_on() {
    let (server, is_done) = (Server::start(), AtomicBool::new(false));
    let found = std::thread::scope(|scope| {
        for writer in 0..3 {
            let (server, is_done) = (&server, &is_done);
            scope.spawn(move || {
                for seq in (0..5000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    let event = with(
                        refund(&format!("{writer}-{seq}"), "ann", 1),
                        json!({"source_id": writer, "seq": seq}),
                    );
                    server.post("/v1/events", ADMIN_KEY, &json!([event])).expect(200);
                }
            });
        }
        let found: Vec<_> = (0..4).flat_map(|_| findings(&server, &[])).collect();
        is_done.store(true, Ordering::Relaxed);
        found
    });
    assert_eq!(found, [""; 0]);
}

#[test]
fn saved_checkpoints_catch_a_server_that_began_again() {
    let sandbox = Sandbox::new();
    sandbox.write("reach.yaml", "checkpoints: {every: 1s, folder: witness}\n");
    let mut server = Server::start_in(sandbox, &[], &[]);
    server.ingest(&[refund("a", "ann", 1)]);
    let saved = server.reach(&["audit", "checkpoint"]).exits(0).stdout;
    server.sandbox.write("monday", format!("\u{feff}{}", saved.replace('\n', "\r\n")));
    server.sandbox.write("reach.pub", server.reach(&["audit", "pubkey"]).exits(0).stdout);
    let witness = server.sandbox.path().join("witness");
    let is_saved = |file: fs::DirEntry| {
        file.path().extension().is_some() && fs::read_to_string(file.path()).is_ok_and(|note| note == saved)
    };
    eventually("a timed checkpoint", || witness.read_dir().ok()?.flatten().any(is_saved).then_some(()));
    server.ingest(&[refund("b", "ann", 1)]);
    assert_eq!(
        findings(
            &server,
            &["--checkpoint", "monday", "--checkpoint", "witness", "--public-key", "reach.pub"]
        ),
        [""; 0]
    );

    server.sandbox.write("empty", "");
    server.reach(&["audit", "verify", "--checkpoint", "empty"]).exits(2);
    server.reach(&["audit", "verify", "--public-key", "empty"]).exits(2);
    let stranger = reach_ledger::Signer::generate().public_key().to_string();
    assert_eq!(findings(&server, &["--public-key", &stranger]), ["untrusted"]);

    // The operator keeps the signing key, and starts the history afresh.
    server.signal(rustix::process::Signal::TERM);
    fs::rename(server.data_dir(), server.sandbox.path().join("old")).unwrap();
    server.sandbox.write(
        "data/audit/signing.key",
        fs::read(server.sandbox.path().join("old/audit/signing.key")).unwrap(),
    );
    server.restart();
    assert_eq!(findings(&server, &["--public-key", "reach.pub"]), [""; 0]);
    assert_eq!(findings(&server, &["--checkpoint", "monday"]), ["rolled_back"]);
    assert_eq!(findings(&server, &["--checkpoint", "witness"]), ["rolled_back"]);
}

#[test]
fn a_bundle_verifies_offline_until_it_is_edited() {
    let mut server = Server::start();
    server.ingest(&[refund("a", "ann", 120), refund("b", "bob", 130)]);
    server.sandbox.write("monday", server.reach(&["audit", "checkpoint"]).exits(0).stdout);
    server.ingest(&[with(refund("c", "ann", 140), json!({"trace_id": "tr_a"}))]);
    let key = server.reach(&["audit", "pubkey"]).exits(0).stdout;
    let bundle = server.reach(&["audit", "prove", "tr_a", "--checkpoint", "monday"]).exits(0).stdout;
    assert!(bundle.contains("SO-c") && !bundle.contains("bob"));
    assert!(server.reach(&["audit", "prove", "--user", "bob"]).exits(0).stdout.contains("SO-b"));
    server.reach(&["audit", "prove", "tr_none"]).exits(1);
    server.kill();

    let check = |bundle: &str, key: &str| {
        server.sandbox.write("bundle.json", bundle);
        findings(&server, &["--bundle", "bundle.json", "--public-key", key, "--checkpoint", "monday"])
    };
    assert_eq!(check(&serde_json::from_str::<Value>(&bundle).unwrap().to_string(), &key), [""; 0]);
    assert_eq!(check(&bundle.replace(r#"amount\":140"#, r#"amount\":14"#), &key), ["changed"]);
    assert_eq!(check(&bundle, &reach_ledger::Signer::generate().public_key().to_string()), ["untrusted"; 2]);
    let mut shortened: Value = serde_json::from_str(&bundle).unwrap();
    shortened["logs"][0]["records"].as_array_mut().unwrap().pop();
    assert_eq!(check(&shortened.to_string(), &key), ["changed"]);
}

#[test]
fn a_webhook_gets_checkpoints_that_verify() {
    let (hook, sandbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Sandbox::new());
    sandbox.write(
        "reach.yaml",
        format!("checkpoints: {{webhook: 'http://{}/hook'}}", hook.local_addr().unwrap()),
    );
    let server = Server::start_in(sandbox, &[], &[("NO_PROXY", "127.0.0.1")]);
    hook.set_nonblocking(true).unwrap();
    let request = eventually("the webhook to be called", || hook.accept().ok()).0;
    request.set_nonblocking(false).unwrap();
    let mut request = BufReader::new(request);
    assert!(request.by_ref().lines().any(|line| line.unwrap().is_empty()));
    let body: Value = serde_json::Deserializer::from_reader(request).into_iter().next().unwrap().unwrap();
    server.sandbox.write("sent", body["text"].as_str().unwrap());
    assert_eq!(findings(&server, &["--checkpoint", "sent"]), [""; 0]);
}

#[test]
fn a_skipped_number_is_a_gap_when_it_is_sent_and_not_when_it_is_imported() {
    let server = Server::start();
    let numbered = |source: &str| {
        [0, 5].map(|seq| {
            with(refund(&format!("{source}{seq}"), "ann", 1), json!({"source_id": source, "seq": seq}))
        })
    };
    server.sandbox.write("part.json", json!(numbered("copied")).to_string());
    server.reach(&["import", "part.json"]).exits(0);
    assert_eq!(findings(&server, &[]), [""; 0]);
    assert_eq!(server.get("/api/audit?trace=tr_copied5")["records"][0]["source_seq"], 5);

    server.ingest(&numbered("live"));
    let said = server.reach(&["audit", "verify"]).exits(1).stdout;
    assert!(said.contains("router live, events 1 to 4") && said.contains("the key admin"), "{said}");
}

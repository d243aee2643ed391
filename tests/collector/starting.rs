//! What keeps a server from starting: one message each, with the way out.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::clickhouse::{ClickHouse, free_port, login_at};
use super::{journal_segments, send};
use crate::support::{Run, Sandbox, Server};

fn serve(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command();
    command.args(["serve", "--data-dir", "data", "--grpc-listen", "off"]).args(args);
    if !args.contains(&"--listen") {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    command
}

#[track_caller]
fn assert_refused(command: &mut Command, words: &[&str]) -> String {
    let said = Run::of(command).exits(2).stderr;
    assert!(
        said.lines().filter(|line| line.starts_with("reach: ")).count() == 1
            && words.iter().all(|word| said.contains(word)),
        "{said}"
    );
    said
}

#[test]
fn a_port_or_a_data_folder_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(&mut serve(&Sandbox::new(), &["--listen", &address]), &[&address, "in use", "--listen"]);
    let server = Server::start();
    assert_refused(&mut serve(&server.sandbox, &[]), &["in use", "--data-dir"]);
}

#[test]
fn a_clickhouse_that_is_absent_refuses_or_is_newer() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let words = ["cannot reach ClickHouse", &format!("127.0.0.1:{port}"), "leave out --clickhouse"];
    let said = assert_refused(&mut serve(&sandbox, &["--clickhouse", &login_at(port)]), &words);
    assert!(!said.contains("password-of"), "{said}");

    let clickhouse = ClickHouse::start();
    let wrong_password = clickhouse.url().replace("password-of", "not");
    assert_refused(&mut serve(&sandbox, &["--clickhouse", &wrong_password]), &["refused", "USER:PASSWORD"]);

    let mut server = Server::start_in(sandbox, &["--clickhouse", &clickhouse.url()], &[]);
    server.kill();
    clickhouse.sql("INSERT INTO reach.migrations (version) VALUES (99)");
    assert_refused(
        &mut serve(&server.sandbox, &["--clickhouse", &clickhouse.url()]),
        &["version 99", "Upgrade reach"],
    );
}

#[test]
fn an_engine_that_cannot_be_fetched_or_loaded() {
    let sandbox = Sandbox::new();
    let npm = sandbox.write("bin/npm", "#!/bin/sh\necho 'npm error network is unreachable' >&2\nexit 1\n");
    fs::set_permissions(npm, fs::Permissions::from_mode(0o755)).unwrap();
    let mut offline = serve(&sandbox, &[]);
    offline.env_remove("REACH_ENGINE").env("XDG_CACHE_HOME", sandbox.path().join("cache"));
    offline.env("PATH", sandbox.path().join("bin"));
    assert_refused(&mut offline, &["network is unreachable", "REACH_ENGINE", "--clickhouse"]);

    assert_refused(serve(&sandbox, &[]).env("REACH_ENGINE", "absent.so"), &["absent.so", "unset it"]);
    let not_a_library = sandbox.write("broken.so", "text");
    assert_refused(serve(&sandbox, &[]).env("REACH_ENGINE", not_a_library), &["did not start", "broken.so"]);
}

#[test]
fn a_misspelt_setting() {
    let sandbox = Sandbox::new();
    sandbox.write("reach.yaml", "\u{feff}# ours\r\nread_only: true\r\nretension: {payloads: 30d}\r\n");
    assert_refused(&mut serve(&sandbox, &[]), &["reach.yaml:3", "retension", "retention"]);
    assert_refused(&mut serve(&Sandbox::new(), &["--only", "gateway"]), &["--collector URL"]);
}

#[test]
fn a_data_folder_that_is_newer_damaged_or_behind_clickhouse() {
    let mut server = Server::start();
    let state_file = server.data_dir().join("log/state.json");
    send(&server, 0..10);
    server.kill();
    let segment = journal_segments(&server).remove(0);
    let (old_state, old_journal) = (fs::read_to_string(&state_file).unwrap(), fs::read(&segment).unwrap());
    server.restart();
    send(&server, 10..20);
    server.settle();
    server.kill();

    let mut damaged = fs::read(&segment).unwrap();
    damaged[old_journal.len() / 2] ^= 1;
    fs::write(&segment, damaged).unwrap();
    assert_refused(&mut serve(&server.sandbox, &[]), &[".journal is damaged at byte", "Nothing was skipped"]);

    fs::write(&segment, old_journal).unwrap();
    fs::write(&state_file, old_state.replace("\"format\":2", "\"format\":3")).unwrap();
    assert_refused(&mut serve(&server.sandbox, &[]), &["stored format 3", "Upgrade reach"]);

    fs::write(&state_file, old_state).unwrap();
    fs::remove_file(segment.with_file_name("released")).ok();
    assert_refused(&mut serve(&server.sandbox, &[]), &["ClickHouse is ahead", "begin a new log"]);

    fs::rename(server.data_dir().join("log"), server.sandbox.path().join("old-log")).unwrap();
    server.restart();
    send(&server, 20..30);
    server.settle();
    assert_eq!(server.get("/api/audit?tool=order.get")["total"], 30, "the way out keeps what was stored");
}

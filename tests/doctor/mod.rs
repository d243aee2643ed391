//! `reach doctor`.

use std::net::TcpListener;

use serde_json::Value;

use crate::policy::Service;
use crate::support::{Run, Sandbox, Server};

const FLAGS: [&str; 6] = ["doctor", "--json", "--data-dir", "data", "--grpc-listen", "off"];

/// A check's status and message, as `status: message`.
fn said(report: &Value, name: &str) -> String {
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("no {name} in {report}"));
    format!("{}: {}", check["status"].as_str().unwrap(), check["message"].as_str().unwrap())
}

#[test]
fn a_sound_machine_passes_with_or_without_its_server_and_is_left_as_it_was() {
    // Its start also fetches the engine, on a machine that has none.
    let server = Server::start();
    let address = server.url.trim_start_matches("http://");
    let report = server.sandbox.reach(&[&FLAGS[..], &["--listen", address]].concat()).exits(0).json();
    assert!(said(&report, "ports").contains("a server is running"), "{report}");

    let (sandbox, shop) = (crate::policy::initialised(), Service::start(|_, _| None));
    crate::policy::edit(&sandbox, "tools.yaml", "http://127.0.0.1:9000", &shop.url);
    let report = sandbox.reach(&[&FLAGS[..], &["--listen", "127.0.0.1:0"]].concat()).exits(0).json();
    for name in ["configuration", "tools", "engine", "ports"] {
        assert!(said(&report, name).starts_with("ok"), "{report}");
    }
    assert!(said(&report, "engine").ends_with("starts and answers"));
    assert!(!sandbox.path().join("data").exists());
}

#[test]
fn every_fault_is_named_at_once_with_its_remedy() {
    let (sandbox, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    sandbox.write(
        "tools.yaml",
        format!("tools: [{{name: a, endpoint: 'http://{address}', credentials: nope}}]"),
    );
    sandbox.write("data", "a file, where the folder should be");
    let mut command = sandbox.command();
    command.args(FLAGS).args(["--listen", &address]).env("REACH_ENGINE", "missing.so");
    let report = Run::of(&mut command).exits(1).json();
    assert_eq!(report["ok"], false);
    for (name, remedy) in [
        ("configuration", "under `credentials:` in reach.yaml"),
        ("engine", "Point it at libchdb.so"),
        ("ports", "choose another port with --listen"),
        ("disk", "name another folder with --data-dir"),
    ] {
        let said = said(&report, name);
        assert!(said.starts_with("problem") && said.contains(remedy), "{said}");
    }

    sandbox.write("reach.yaml", "lisen: 127.0.0.1:0");
    let text = sandbox.reach(&["doctor"]).exits(1).stdout;
    assert!(text.starts_with("PROBLEM  configuration") && text.contains("did you mean `listen`?"), "{text}");
}

#[test]
fn what_the_server_would_start_without_is_a_warning() {
    let (sandbox, shop) = (Sandbox::new(), Service::start(|_, _| None));
    sandbox.write("reach.yaml", "credentials: {token: {env: REACH_TEST_UNSET}}\nlisten: 127.0.0.1:0");
    sandbox
        .write("tools.yaml", format!("tools: [{{name: a, endpoint: '{}', credentials: token}}]", shop.url));
    let mut command = sandbox.command();
    command.args(FLAGS).env_remove("REACH_ENGINE").env("XDG_CACHE_HOME", sandbox.path().join("cache"));
    let report = Run::of(&mut command).exits(0).json();
    for (name, remedy) in [
        ("configuration", "write policies.yaml"),
        ("tools", "REACH_TEST_UNSET"),
        ("engine", "reach engine fetch"),
    ] {
        let said = said(&report, name);
        assert!(said.starts_with("warning") && said.contains(remedy), "{said}");
    }
}

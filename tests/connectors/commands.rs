use reach_router::connectors::Fault;
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use super::rig::Rig;
use crate::support::eventually;

#[tokio::test]
async fn an_argument_is_one_word_and_never_an_option() {
    let rig = Rig::new();
    let tool = rig.tool("command: [printf, '<%s>', '{id}', '--name={name}', '{tags}']");
    let words = tool.call(json!({"id": "a b; $(touch x) *", "name": "-n", "tags": ["x", -2]})).await;
    assert_eq!(words.unwrap(), "<a b; $(touch x) *><--name=-n><x><-2>");
    assert_eq!(tool.call(json!({"id": 1})).await.unwrap(), "<1>");
    for args in [
        json!({"id": "--help"}),
        json!({"id": 1, "tags": ["-v"]}),
        json!({"id": "a\0"}),
        json!({"name": "x"}),
    ] {
        assert_eq!(tool.call(args.clone()).await.unwrap_err().fault, Fault::Invalid, "{args}");
    }
    let after_dashes = rig.tool("command: [printf, '<%s>', '--', '{id}']");
    assert_eq!(after_dashes.call(json!({"id": "-v"})).await.unwrap(), "<--><-v>");

    rig.refuses("command: ['{name}']", "cannot choose the program");
    rig.refuses("command: [/bin/bash, -ec, 'cat {name}']", "would be run as code");
    rig.refuses("command: [env, sh, -c, 'cat {name}']", "would be run as code");
    rig.refuses("command: [bash, -c, -e, 'cat {name}']", "would be run as code");
}

#[tokio::test]
async fn a_program_gets_its_arguments_as_json_and_only_the_configured_environment() {
    let mut rig = Rig::new();
    rig.sandbox.write("key", "the-secret-key");
    rig.credentials = "{key: {file: key}}".into();
    rig.services = "{box: {command: {env: {MODE: test}, secrets: {API_KEY: key}}}}".into();
    let listed = rig.tool("connector: box, command: [env]").call(json!({})).await.unwrap();
    let mut variables: Vec<_> =
        listed.as_str().unwrap().lines().map(|line| line.split_once('=').unwrap()).collect();
    variables.sort();
    assert_eq!(
        variables.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
        ["API_KEY", "LANG", "MODE", "PATH", "TRACEPARENT"]
    );
    assert_eq!(variables[0].1, "[REDACTED]");

    let large = json!({"name": "退".repeat(200_000)});
    assert_eq!(rig.tool("command: [cat]").call(large.clone()).await.unwrap(), large);
    assert_eq!(rig.tool("command: [echo, ignored]").call(large).await.unwrap(), "ignored");
}

#[tokio::test]
async fn failures_say_what_happened() {
    let rig = Rig::new();
    for (command, fault, message) in [
        ("[sh, -c, 'echo no such order >&2; exit 3']", Fault::Reported, "exit code 3: no such order"),
        ("[sh, -c, 'kill -9 $$']", Fault::Unknown, "signal: 9"),
        ("[./missing]", Fault::NotSent, "cannot start"),
        ("['yes']", Fault::Reported, "over 16 MiB"),
    ] {
        let error = rig.tool(&format!("command: {command}")).call(json!({})).await.unwrap_err();
        assert!(error.fault == fault && error.message.contains(message), "{error:?}");
    }
    assert!(rig.tool("command: [./missing]").0.probe().await.is_err());
    assert!(rig.tool("command: [sh]").0.probe().await.is_ok());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn nothing_that_a_program_started_outlives_its_call() {
    for ending in ["wait", "exit"] {
        let rig = Rig::new();
        let tool = rig.tool(&format!("command: [sh, -c, 'sleep 600 & echo $! >pid; {ending}']"));
        let call = tokio::spawn(async move { tool.call(json!({})).await });
        let pid = eventually("the program to start", || {
            Pid::from_raw(std::fs::read_to_string(rig.sandbox.path().join("pid")).ok()?.trim().parse().ok()?)
        });
        match ending {
            "wait" => call.abort(),
            _ => assert_eq!(call.await.unwrap().unwrap(), ""),
        }
        // In a container nothing may reap an orphan, so a zombie counts as gone.
        let is_zombie =
            || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
        eventually("the grandchild to die", || {
            (test_kill_process(pid).is_err() || is_zombie()).then_some(())
        });
    }
}

//! `reach` as a part of a shell: pipes and completions.

use crate::support::{Run, Sandbox};

fn with_no_reader(sandbox: &Sandbox, args: &[&str]) -> Run {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Run::of(sandbox.command().args(args).stdout(writer))
}

#[test]
fn a_closed_pipe_is_quiet_and_leaves_the_answer_as_it_was() {
    let sandbox = crate::policy::initialised();
    sandbox.write("run.json", r#"{"trace_id": "tr_1", "tool": "order.get"}"#);
    let denied = ["check", "--role", "nobody", "--tool", "order.get", "--payload", r#"{"order_id": "1"}"#];
    for (args, code) in [
        (&["policy", "test"][..], 0),
        (&["replay", "--file", "run.json"], 0),
        (&["traces", "--file", "run.json"], 0),
        (&denied, 1),
        (&[&denied[..], &["--json"]].concat(), 1),
    ] {
        assert_eq!(with_no_reader(&sandbox, args).exits(code).stderr, "", "{args:?}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox.reach(&["completions", "bash"]).exits(0).stdout;
    let typed = "COMP_WORDS=(reach audit erase --dr); COMP_CWORD=3; _reach reach --dr erase; echo $COMPREPLY";
    let file = sandbox.write("complete.bash", format!("{script}\n{typed}"));
    assert_eq!(Run::of(std::process::Command::new("bash").arg(file)).exits(0).stdout, "--dry-run\n");
}

//! Whether a recorded result plainly says that its call failed.
//!
//! A record that merely describes a failure is not one: a payment that was fetched and whose `status` is `failed`,
//! or a log that was read. Those are told by the tool's name, and by what else the result holds.

use std::sync::LazyLock;

use regex::Regex;

use crate::Json;
use crate::json::{Fields, View};
use crate::shell::{Program, command_line, programs};
use crate::text::prefix;
use crate::tool_name::ToolName;

/// How much of each end of a text is looked at.
const END_BYTES: usize = 512;
/// How many wrappers a result may lie in.
const MAX_DEPTH: usize = 6;
const EXIT_CODE: &[&str] =
    &["exit_code", "exitCode", "exit_status", "returncode", "return_code", "returnCode"];
/// The fields of a reply that only tell of the reply itself.
const ENVELOPE: &str = "code data detail details error error_code error_message error_type errorcode errors extensions hint jsonrpc \
    message msg ok reason request_id requestid result retry_after retryable status status_code statuscode success timestamp \
    trace_id type";
/// What `error` holds when there is none.
const NO_ERROR: &[&str] = &["", "0", "[]", "{}", "false", "no error", "none", "null", "ok", "success"];

/// How frameworks and agents begin their own text for an error.
static FRAMEWORK_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^\s*(?:(?i-u:error (?:executing|invoking|calling|running) |an error occurred while (?:running|parsing) )",
        r"|<tool_use_error>|MCP error -?[0-9]|Tool execution failed|I encountered an error while trying to use the tool",
        // Codex's.
        r"|failed in sandbox|patch rejected|exec command rejected|apply_patch verification failed|execution error: ",
        r"|failed to parse function arguments|unsupported (?:custom tool )?call: |(?:exec_command|write_stdin) failed",
        r"|(?:Wall time: [0-9.]+ seconds\n)?aborted by user|command timed out after |(?:err: )?tool call error: ",
        r"|Script failed\nWall time)",
    ))
    .ok()
});
/// How any program may begin one, and so how a log may begin too.
static ERROR_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^\s*(?:(?i-u:error:)|Traceback \(most recent call last\)|[A-Z][A-Za-z]+(?:Error|Exception)(?:: |\()|Command failed",
        // A Python dictionary, as `str` writes it.
        r"|\{(?:'[a-z_]+': [^,{\[]*, )*'(?:error': (?:'[^']|[\x22{\[])|(?:ok|success)': False|status': 'error'))",
    ))
    .ok()
});
/// The end of Python's traceback, as the last thing that a program printed.
static TRACEBACK_END: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\n  File \x22[^\n]*\n(?:  [^\n]*\n)*[A-Za-z_.]+(?:Error|Exception)(?:: [^\n]*)?\s*$").ok()
});
/// How agents' shells state an exit code, before the output or after it.
static EXIT_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?m)^(?:<returncode>|Exit [Cc]ode:? |Process exited with code |\[(?:The command|Command) [a-z]+ with exit code )",
        r"(-?[0-9]+)(?:</returncode>|\.?\])?\r?$",
    ))
    .ok()
});

/// Whether `result`, which `tool` gave when it was called with `args`, says that the call failed.
pub fn reports_failure(tool: &str, args: Option<&Json>, result: &Json) -> bool {
    Call { tool, args }.failed(result.into(), MAX_DEPTH)
}

struct Call<'a> {
    tool: &'a str,
    args: Option<&'a Json>,
}

impl Call<'_> {
    fn failed(&self, result: View<'_>, depth: usize) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        if let Some(text) = result.as_str() {
            return match text.trim_start().starts_with(['{', '[']).then(|| View::parse(&text)) {
                Some(Ok(inner)) => self.failed(inner, depth),
                _ => self.text_failed(&text),
            };
        }
        if result.is_array() {
            // Only a list of content blocks or of a shell's outputs speaks of the call. Any other holds records.
            let start = prefix(result.get(), END_BYTES);
            let may_speak = start.contains("\"text\"") || start.contains("\"stdout\"");
            return may_speak && result.items().iter().any(|item| self.block_failed(&item.fields(), depth));
        }
        self.object_failed(&result.fields(), depth)
    }

    fn block_failed(&self, block: &Fields<'_>, depth: usize) -> bool {
        match block.get("text") {
            Some(text) => block.str("type").is_some_and(|kind| kind == "text") && self.failed(text, depth),
            None => block.has("stdout") && self.object_failed(block, depth),
        }
    }

    fn object_failed(&self, fields: &Fields<'_>, depth: usize) -> bool {
        let flag = |names: &[&str]| fields.any(names)?.to_text().to_ascii_lowercase().parse::<bool>().ok();
        if flag(&["isError", "is_error"]) == Some(true) {
            return true;
        }
        let nested = || ["metadata", "outcome"].iter().find_map(|name| fields.object(name).any(EXIT_CODE));
        let exit_code = fields.any(EXIT_CODE).or_else(nested).and_then(View::as_f64);
        let has_timed_out =
            fields.has("stdout") && fields.object("outcome").str("type").as_deref() == Some("timeout");
        let status =
            fields.any(&["status", "Status"]).and_then(View::as_str).unwrap_or_default().to_ascii_lowercase();
        let claims_success = flag(&["ok", "success", "Success"]).or(exit_code.map(|code| code == 0.0));
        let sign = match &*status {
            "failed" | "failure" => Some(Sign::FailedState),
            "error" => Some(Sign::Outcome),
            _ if claims_success == Some(false)
                || exit_code.is_some_and(|code| code != 0.0)
                || has_timed_out =>
            {
                Some(Sign::Outcome)
            }
            "success" | "ok" => None,
            _ => (claims_success.is_none() && (has_error(fields) || is_graphql_error(fields)))
                .then_some(Sign::Error),
        };
        if let Some(sign) = sign {
            let is_from_a_shell =
                exit_code.is_some() || ["output", "stderr", "stdout"].iter().any(|name| fields.has(name));
            return !self.is_fetched_record(fields, sign) && (is_from_a_shell || !self.prints_json());
        }
        // MCP's result, JSON-RPC's, and a bare `result` hold the tool's own.
        let content = fields.get("content").filter(|content| content.is_array() && !fields.has("id"));
        let result = fields.get("result").filter(|_| fields.has("jsonrpc") || fields.iter().count() == 1);
        content.or(result).is_some_and(|inner| self.failed(inner, depth))
    }

    /// Whether these are the fields of a thing that was looked up, and not of the reply to the look-up.
    fn is_fetched_record(&self, fields: &Fields<'_>, sign: Sign) -> bool {
        let own: Vec<&str> = own_fields(fields).map(|(name, _)| name).collect();
        let is_id =
            |name: &str| matches!(name, "id" | "uuid") || name.ends_with("_id") || name.ends_with("Id");
        let args = self.args.map(|args| View::from(args).fields()).unwrap_or_default();
        let news = own.iter().filter(|name| !is_id(name) && !args.has(name)).count();
        let is_record = match sign {
            _ if own.iter().any(|name| is_id(name)) => sign == Sign::FailedState || news > 0,
            Sign::FailedState => {
                news > 0 && fields.any(&["error", "error_message", "message", "reason"]).is_none()
            }
            Sign::Error => news > 1 && self.reads_a_file(),
            Sign::Outcome => false,
        };
        is_record && ToolName::new(self.tool).looks_up()
    }

    fn text_failed(&self, text: &str) -> bool {
        let start = prefix(text, END_BYTES);
        let end =
            text.get(text.ceil_char_boundary(text.len().saturating_sub(END_BYTES))..).unwrap_or_default();
        if let Some(code) = exit_code(start, end) {
            return code != "0" && !self.reads_a_file();
        }
        let says =
            |pattern: &Option<Regex>, part| pattern.as_ref().is_some_and(|pattern| pattern.is_match(part));
        // A tool's own complaint is a line or two. A longer text may be what a file says.
        let lines = || text.trim().lines().take(3).count();
        if says(&FRAMEWORK_TEXT, start) {
            lines() < 3 || !self.reads_a_file()
        } else if says(&ERROR_TEXT, start) {
            lines() == 1 || !(self.printing_command().is_some() || (lines() == 3 && self.reads_a_file()))
        } else {
            says(&TRACEBACK_END, end)
                && !ToolName::new(self.tool).looks_up()
                && self.printing_command().is_none()
        }
    }

    fn reads_a_file(&self) -> bool {
        let name = ToolName::new(self.tool);
        name.looks_up() && name.says("cat file grep log logs read tail view")
    }

    /// The shell's command line, if all that it does is look, and print a file or a log.
    fn printing_command(&self) -> Option<String> {
        command_line(self.tool, self.args).filter(|line| {
            let programs = programs(line);
            programs.iter().all(Program::probes) && programs.iter().any(Program::prints)
        })
    }

    fn prints_json(&self) -> bool {
        self.printing_command()
            .is_some_and(|line| ["json", "jq", "log"].iter().any(|word| line.contains(word)))
    }
}

/// How an object tells of a failure.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// Its `status` is `failed`, as that of a payment or a job may be.
    FailedState,
    /// It says that it is no success.
    Outcome,
    /// It only has an error.
    Error,
}

fn own_fields<'a>(fields: &'a Fields<'a>) -> impl Iterator<Item = (&'a str, View<'a>)> {
    fields.iter().filter(|(name, _)| !ENVELOPE.split(' ').any(|word| word.eq_ignore_ascii_case(name)))
}

fn has_error(fields: &Fields<'_>) -> bool {
    let Some(error) = fields.any(&["error", "Error"]) else { return false };
    let is_none = |value: View<'_>| NO_ERROR.iter().any(|word| word.eq_ignore_ascii_case(&value.to_text()));
    let is_number = |value: View<'_>| value.get().parse::<f64>().is_ok();
    // A code is a whole number. Among other numbers, it is a count or a measurement.
    let is_measured = is_number(error)
        && (error.get().contains('.') || own_fields(fields).any(|(_, value)| is_number(value)));
    let parts = error.fields();
    let has_empty_parts = error.is_object() && parts.iter().all(|(_, part)| is_none(part));
    !(is_none(error) || is_measured || has_empty_parts)
}

/// Errors and no data. A list of errors alone may be a checker's report.
fn is_graphql_error(fields: &Fields<'_>) -> bool {
    let errors = fields.objects("errors");
    let Some(first) = errors.first().filter(|first| first.has("message")) else { return false };
    let has_no_data = fields
        .get("data")
        .is_none_or(|data| data.is_object() && data.fields().iter().all(|(_, value)| value.is_null()));
    has_no_data && (fields.has("data") || first.has("locations") || first.has("extensions"))
}

/// The code that a shell states before the output, or else the last that it states.
fn exit_code<'a>(start: &'a str, end: &'a str) -> Option<&'a str> {
    let pattern = EXIT_TEXT.as_ref()?;
    let first = pattern.captures(start).and_then(|found| found.get(1));
    let last = || pattern.captures_iter(end).last()?.get(1);
    let in_header = first.filter(|code| !prefix(start, code.start()).contains("Output:"));
    Some(in_header.or_else(last).or(first)?.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fails(tool: &str, result: &Value) -> bool {
        let args = Json::of(&json!({"id": "p_1", "command": "make"}));
        let as_sent = reports_failure(tool, Some(&args), &Json::of(result));
        if !result.is_string() {
            assert_eq!(
                reports_failure(tool, Some(&args), &Json::of(&result.to_string())),
                as_sent,
                "{result} as text"
            );
        }
        as_sent
    }

    #[test]
    fn a_result_that_plainly_says_so_is_a_failure() {
        for result in [
            json!({"error": "declined"}),
            json!({"error": {"code": 404}, "id": "p_1"}),
            json!({"success": false}),
            json!({"ok": false, "error": null}),
            json!({"status": "ERROR", "message": "no", "request_id": "r"}),
            json!({"status": "failed"}),
            json!({"isError": true, "content": []}),
            json!({"content": [{"type": "text", "text": "{\"error\": \"no\"}"}], "isError": false}),
            json!({"output": "no rule", "metadata": {"exit_code": 2}}),
            json!([{"stdout": "", "outcome": {"type": "exit", "exit_code": 1}}]),
            json!([{"stdout": "", "outcome": {"type": "timeout"}}]),
            json!({"success": "false"}),
            json!({"Success": false}),
            json!({"result": {"ok": false}}),
            json!({"error": 404, "message": "gone"}),
            json!({"error": {"code": 0, "message": "no route"}}),
            json!({"jsonrpc": "2.0", "id": 4, "error": {"code": -32601}}),
            json!({"data": {"order": null}, "errors": [{"message": "forbidden"}]}),
            json!("unsupported call: pay"),
            json!("failed to parse function arguments: EOF"),
            json!("Wall time: 2.0 seconds\naborted by user"),
            json!("Error: no such order"),
            json!("Traceback (most recent call last):\n  File \"a.py\"\n    pay()\nKeyError: 1"),
            json!("An error occurred while running the tool. Please try again."),
            json!("{'order': 'SO-7', 'success': False}"),
            json!("Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n"),
            json!(format!("{}\n[Command finished with exit code 127]", "é".repeat(999))),
        ] {
            assert!(fails("refund", &result) && fails("get_payment", &result), "{result}");
        }
    }

    #[test]
    fn a_result_that_only_mentions_one_is_not() {
        for result in [
            json!({"error": null, "total": 3}),
            json!({"error": "", "errors": 0}),
            json!({"success": true, "error": "one warning"}),
            json!({"exit_code": 0, "error": "Cloning into 'a'..."}),
            json!({"payment": {"status": "failed"}}),
            json!([{"id": 1, "error": "declined"}]),
            json!("The Error: field is optional"),
            json!("{'error': None}"),
            json!("Exit code: 0\nOutput:\nError: this is only printed"),
            json!(7),
            json!({"error": 0.5}),
            json!({"error": 2, "warning": 40}),
            json!({"error": {"code": 0, "message": "OK"}}),
            json!({"data": {"order": 1}, "errors": [{"message": "one field is hidden"}]}),
            json!({"errors": [{"message": "unused import"}]}),
            json!("Command: make\nOutput: first try\nExit Code: 2\nsecond try\nExit Code: 0\nSignal: (none)"),
        ] {
            assert!(!fails("refund", &result), "{result}");
        }
    }

    #[test]
    fn what_a_shell_only_printed_is_no_failure() {
        let fails = |command: &str, result: &str| {
            reports_failure("Bash", Some(&Json::of(&json!({"command": command}))), &Json::of(result))
        };
        let crash =
            "working\nTraceback (most recent call last):\n  File \"a.py\", line 2\n    pay()\nKeyError: 1\n";
        for printed in [r#"{"error": "quota"}"#, "Error: disk full\nrecovered", crash] {
            assert!(!fails("cd out && tail a.log", printed) && fails("./pay | tail", printed), "{printed}");
        }
        for failure in
            [r#"{"exit_code": 1}"#, "Exit code 1\nno such file", "<tool_use_error>no\nway</tool_use_error>"]
        {
            assert!(fails("cat a.json", failure), "{failure}");
        }
    }

    #[test]
    fn what_was_looked_up_may_have_failed() {
        for record in
            [json!({"id": "p_1", "status": "failed"}), json!({"job_id": 1, "error": "OOM", "queue": "night"})]
        {
            assert!(!fails("payments.retrieve", &record) && fails("refund", &record), "{record}");
        }
        assert!(!fails("get_payment", &json!({"status": "failed", "amount": 9})));
        assert!(!fails("read_file", &json!({"error": "Oops", "title": "Shop", "back": "Back"})));
        let log = json!("Error: disk full\nretrying\ngave up");
        assert!(
            !fails("read_log", &log)
                && fails("deploy", &log)
                && fails("read_log", &json!("Error: no such file"))
        );
    }
}

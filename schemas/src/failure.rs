//! Whether a recorded result plainly says that its call failed.
//!
//! A record that merely describes a failure is not one: a payment that was fetched and whose `status` is `failed`,
//! or a log that was read. Those are told by the tool's name, and by what else the result holds.

use std::sync::LazyLock;

use regex::Regex;

use crate::Json;
use crate::json::{Fields, View};
use crate::text::prefix;
use crate::tool_name::ToolName;

/// How much of each end of a text is looked at.
const END_BYTES: usize = 512;
/// How many wrappers a result may lie in.
const MAX_DEPTH: usize = 6;
const EXIT_CODE: &[&str] =
    &["exit_code", "exitCode", "exit_status", "returncode", "return_code", "returnCode"];
/// The fields of a reply that only tell of the reply itself.
const ENVELOPE: &str = "code data detail details error error_code error_message error_type errorcode errors hint message msg \
    ok reason request_id requestid result retry_after retryable status status_code statuscode success timestamp trace_id type";

/// How frameworks and programs begin the text of an error.
static ERROR_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^\s*(?:(?i-u:error:|error (?:executing|invoking|calling|running) |an error occurred while (?:running|parsing) )",
        r"|<tool_use_error>|Traceback \(most recent call last\)|[A-Z][A-Za-z]+(?:Error|Exception)(?:: |\()|MCP error -?[0-9]",
        r"|Tool execution failed|I encountered an error while trying to use the tool|Command failed",
        r"|failed in sandbox|patch rejected|exec command rejected|apply_patch verification failed",
        // A Python dictionary, as `str` writes it.
        r"|\{(?:'[a-z_]+': [^,{\[]*, )*'(?:error': (?:'[^']|[\x22{\[])|(?:ok|success)': False|status': 'error'))",
    ))
    .ok()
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
        let flag = |names: &[&str]| fields.any(names).and_then(View::as_bool);
        if flag(&["isError", "is_error"]) == Some(true) {
            return true;
        }
        let nested = || ["metadata", "outcome"].iter().find_map(|name| fields.object(name).any(EXIT_CODE));
        let exit_code = fields.any(EXIT_CODE).or_else(nested).and_then(View::as_f64);
        let status = fields.str("status").map(|status| status.to_ascii_lowercase()).unwrap_or_default();
        let has_failed_state = matches!(&*status, "failed" | "failure");
        let claims_success = flag(&["ok", "success"]).or(exit_code.map(|code| code == 0.0));
        let has_error = || {
            let is_empty =
                |error: View<'_>| ["false", "0", "\"\"", "[]", "{}", "\"None\""].contains(&error.get());
            fields.get("error").is_some_and(|error| !is_empty(error))
        };
        let says_so = claims_success == Some(false)
            || exit_code.is_some_and(|code| code != 0.0)
            || has_failed_state
            || status == "error"
            || (claims_success.is_none() && !matches!(&*status, "success" | "ok") && has_error());
        if says_so {
            return !self.is_fetched_record(fields, has_failed_state);
        }
        // MCP's result, which holds the tool's own.
        let content = fields.get("content").filter(|content| content.is_array() && !fields.has("id"));
        content.is_some_and(|content| self.failed(content, depth))
    }

    /// Whether these are the fields of a thing that was looked up, and not of the reply to the look-up.
    fn is_fetched_record(&self, fields: &Fields<'_>, has_failed_state: bool) -> bool {
        let is_own = |name: &&str| !ENVELOPE.split(' ').any(|word| word.eq_ignore_ascii_case(name));
        let own: Vec<&str> = fields.iter().map(|(name, _)| name).filter(is_own).collect();
        let is_id =
            |name: &str| matches!(name, "id" | "uuid") || name.ends_with("_id") || name.ends_with("Id");
        let args = self.args.map(|args| View::from(args).fields()).unwrap_or_default();
        let tells_more = own.iter().any(|name| !is_id(name) && !args.has(name));
        own.iter().any(|name| is_id(name))
            && (has_failed_state || tells_more)
            && ToolName::new(self.tool).looks_up()
    }

    fn text_failed(&self, text: &str) -> bool {
        let (Some(error_text), Some(exit_text)) = (&*ERROR_TEXT, &*EXIT_TEXT) else { return false };
        let start = prefix(text, END_BYTES);
        let end =
            text.get(text.ceil_char_boundary(text.len().saturating_sub(END_BYTES))..).unwrap_or_default();
        let exit_code = exit_text.captures(start).or_else(|| exit_text.captures_iter(end).last());
        match exit_code.and_then(|found| found.get(1)) {
            Some(code) => code.as_str() != "0" && !self.reads_a_file(),
            None => {
                error_text.is_match(start) && (text.trim().lines().nth(2).is_none() || !self.prints_a_file())
            }
        }
    }

    fn reads_a_file(&self) -> bool {
        let name = ToolName::new(self.tool);
        name.looks_up() && name.says("cat file grep log logs read tail view")
    }

    /// Whether a longer text may be what a file says. A tool's own complaint is a line or two.
    fn prints_a_file(&self) -> bool {
        let command = self.args.and_then(|args| View::from(args).fields().any(&["command", "cmd"])?.as_str());
        let program = command.as_ref().and_then(|command| command.split_whitespace().next());
        self.reads_a_file() || matches!(program, Some("cat" | "grep" | "head" | "journalctl" | "tail"))
    }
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
        ] {
            assert!(!fails("refund", &result), "{result}");
        }
    }

    #[test]
    fn what_was_looked_up_may_have_failed() {
        for record in
            [json!({"id": "p_1", "status": "failed"}), json!({"job_id": 1, "error": "OOM", "queue": "night"})]
        {
            assert!(!fails("payments.retrieve", &record) && fails("refund", &record), "{record}");
        }
        let log = json!("Error: disk full\nretrying\ngave up");
        assert!(
            !fails("read_log", &log)
                && fails("deploy", &log)
                && fails("read_log", &json!("Error: no such file"))
        );
    }
}

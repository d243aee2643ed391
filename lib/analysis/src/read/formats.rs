//! The table of JSON formats. A record belongs to the first one that recognises it.

use reach_schemas::json::Fields;

use super::output::{Output, Stream};
use super::runs::{atif, claude_code, codex, codex_exec, gemini_cli, inspect, transcript};
use super::spans::{self, flat, langfuse, langsmith};

pub(super) const EXPECTED: &str = "expected reach events, OTLP or other spans, a Langfuse, LangSmith, ATIF or Inspect \
    export, a Claude Code, Codex or Gemini CLI history, or a chat transcript";

pub(super) const PAGE_FIELDS: &[&str] = &["data", "spans", "runs", "traces"];

pub(super) struct Format {
    pub(super) name: &'static str,
    recognises: fn(&Fields<'_>) -> bool,
    pub(super) reading: Reading,
}

pub(super) enum Reading {
    /// Each record stands alone. It is given as text, and in its fields.
    Record(fn(&str, &Fields<'_>, &mut Output<'_>)),
    Stream(fn() -> Box<dyn Stream>),
    /// It holds a list of records under one of [`PAGE_FIELDS`].
    Page,
    /// It is not read, and this is what to do instead.
    Refused(&'static str),
}

const fn record(
    name: &'static str,
    recognises: fn(&Fields<'_>) -> bool,
    read: fn(&str, &Fields<'_>, &mut Output<'_>),
) -> Format {
    Format { name, recognises, reading: Reading::Record(read) }
}

const fn stream<S: Stream + Default + 'static>(
    name: &'static str,
    recognises: fn(&Fields<'_>) -> bool,
) -> Format {
    Format { name, recognises, reading: Reading::Stream(|| Box::new(S::default())) }
}

const fn refused(name: &'static str, recognises: fn(&Fields<'_>) -> bool, advice: &'static str) -> Format {
    Format { name, recognises, reading: Reading::Refused(advice) }
}

const AS_OTLP: &str = "export the spans as OTLP";
const AS_TRANSCRIPT: &str = "save its messages as a chat transcript";

#[rustfmt::skip]
static FORMATS: &[Format] = &[
    record("OTLP", |fields| has_any(fields, "resourceSpans resource_spans batches"), |text, _, output| output.spans(spans::otlp_json(text.as_bytes()))),
    record("OTLP logs", |fields| has_any(fields, "resourceLogs resource_logs"), |text, _, output| output.logs(spans::otlp_logs_json(text.as_bytes()))),
    record("OTLP metrics", |fields| has_any(fields, "resourceMetrics resource_metrics"), |_, _, output| output.skip("OTLP metrics")),
    stream::<claude_code::ClaudeCode>("Claude Code", claude_code::is_line),
    stream::<codex::Codex>("Codex", codex::is_line),
    stream::<codex_exec::CodexExec>("codex exec", codex_exec::is_line),
    stream::<gemini_cli::GeminiCli>("Gemini CLI", gemini_cli::is_line),
    stream::<langsmith::Runs>("LangSmith", langsmith::is_run),
    record("Langfuse", langfuse::is_record, |_, fields, output| output.spans(Ok(langfuse::read(fields)))),
    stream::<flat::FlatSpans>("flat spans", flat::is_record),
    Format { name: "a page of an API's records", recognises: is_page, reading: Reading::Page },
    record("ATIF", atif::is_trajectory, |_, fields, output| atif::read(fields, output)),
    record("Inspect", inspect::is_log, |_, fields, output| inspect::read_log(fields, output)),
    record("Inspect sample", inspect::is_sample, |_, fields, output| inspect::read_sample(&Fields::default(), fields, output)),
    record("transcript", transcript::is_document, |_, fields, output| transcript::read_document(fields, output)),
    stream::<transcript::Messages>("messages", transcript::is_message),
    record("wrapped OTLP", is_wrapped_otlp, |text, _, output| output.spans(spans::wrapped_otlp_json(text))),
    record("Jaeger", is_jaeger, |text, _, output| output.spans(spans::jaeger(text))),
    refused("a trace saved with --export", |fields| has_all(fields, "trace_id steps loops"), "open it with `reach replay --file`"),
    refused("a Zipkin trace", |fields| has_all(fields, "traceId id localEndpoint"), AS_OTLP),
    refused("an MLflow trace", |fields| has_any(&fields.object("info"), "trace_id request_id") && fields.has("data"), AS_OTLP),
    refused("an OpenAI Agents SDK trace", |fields| has_any(fields, "span_data workflow_name"), AS_OTLP),
    refused("a Weave call", |fields| has_all(fields, "op_name trace_id"), AS_OTLP),
    refused("a Braintrust log", |fields| has_all(fields, "root_span_id span_attributes"), AS_OTLP),
    refused("a Chrome trace", |fields| fields.has("traceEvents"), AS_OTLP),
    refused("a HAR file", |fields| fields.object("log").has("entries"), AS_TRANSCRIPT),
    refused("a ChatGPT export", |fields| has_all(fields, "mapping current_node"), AS_TRANSCRIPT),
    refused("a Claude.ai export", |fields| fields.has("chat_messages"), AS_TRANSCRIPT),
    refused("a SWE-agent trajectory", |fields| has_all(fields, "trajectory history"), "convert it to ATIF"),
    refused("an OpenHands event", |fields| has_all(fields, "id source") && has_any(fields, "action observation"), "convert it to ATIF"),
    refused("Claude Code's list of prompts", |fields| has_all(fields, "display pastedContents"), "open the `projects` folder beside it"),
    refused("Codex's list of prompts", |fields| has_all(fields, "session_id ts text"), "open the `sessions` folder beside it"),
    refused("Gemini CLI's list of prompts", |fields| has_all(fields, "sessionId messageId message"), "open the `chats` folder beside it"),
];

pub(super) fn format_of(fields: &Fields<'_>) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.recognises)(fields))
}

fn has_any(fields: &Fields<'_>, names: &str) -> bool {
    names.split(' ').any(|name| fields.has(name))
}

fn has_all(fields: &Fields<'_>, names: &str) -> bool {
    names.split(' ').all(|name| fields.has(name))
}

fn is_page(fields: &Fields<'_>) -> bool {
    let first = fields.any(PAGE_FIELDS).and_then(|list| Some(list.items().first()?.fields()));
    first.is_some_and(|first| {
        langsmith::is_run(&first) || langfuse::is_record(&first) || flat::is_record(&first)
    })
}

/// The reply of Jaeger's or Tempo's API.
fn is_wrapped_otlp(fields: &Fields<'_>) -> bool {
    let inner = fields.any(&["result", "trace"]).map(|inner| inner.fields());
    inner.is_some_and(|inner| has_any(&inner, "resourceSpans resource_spans batches"))
}

fn is_jaeger(fields: &Fields<'_>) -> bool {
    let is_download = || {
        fields.get("data").is_some_and(|data| {
            data.is_array() && data.items().first().is_none_or(|trace| trace.fields().has("spans"))
        })
    };
    !fields.has("trace_id") && (fields.has("spans") || is_download())
}

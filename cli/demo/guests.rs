//! Two agents that know nothing of Agent-Reach: one speaks MCP, and one only sends OpenTelemetry spans.

use anyhow::ensure;
use jiff::{Timestamp, ToSpan};
use reach_schemas::ids::new_id;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

const MCP_REVISION: &str = "2026-07-28";

/// An agent's way to the server.
pub(super) struct Guest {
    http: reqwest::Client,
    url: String,
    key: String,
}

impl Guest {
    pub(super) fn new(url: &str, key: String) -> anyhow::Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url: url.into(), key })
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.url)).bearer_auth(&self.key).json(body)
    }

    /// It names no trace and no idempotency key, as MCP clients do not, and the gateway supplies both.
    pub(super) async fn help_over_mcp(&self) -> anyhow::Result<()> {
        self.call_tool("order__get", json!({"order_id": "SO-7801"})).await?;
        self.call_tool("chat__reply", json!({"text": "Your standing desk is paid for, and ships this week."}))
            .await
    }

    async fn call_tool(&self, name: &str, arguments: Value) -> anyhow::Result<()> {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
            "reach/scene": "mcp_helpdesk",
        });
        let params = json!({"name": name, "arguments": arguments, "_meta": meta});
        let request = self
            .post("/mcp", &json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", MCP_REVISION)
            .header("mcp-method", "tools/call")
            .header("mcp-name", name)
            .header("reach-user", "u_501");
        let reply: Value = request.send().await?.json().await?;
        ensure!(reply["result"]["isError"] == false, "the demo's MCP call to {name} failed: {reply}");
        Ok(())
    }

    /// Its calls never pass the router, so the debugger shows them as unchecked.
    pub(super) async fn report_over_otlp(&self) -> anyhow::Result<()> {
        let (trace_id, began) = (new_id(), Timestamp::now() - 1.second());
        let span = |number: u8, name: &str, [start_ms, end_ms]: [i64; 2], attributes: &[(&str, &str)]| {
            let attribute = |(key, text): &(&str, &str)| json!({"key": key, "value": {"stringValue": text}});
            let nanoseconds = |offset: i64| (began + offset.milliseconds()).as_nanosecond().to_string();
            json!({
                "traceId": trace_id,
                "spanId": format!("{number:016x}"),
                "parentSpanId": if number == 1 { String::new() } else { format!("{:016x}", 1) },
                "name": name,
                "startTimeUnixNano": nanoseconds(start_ms),
                "endTimeUnixNano": nanoseconds(end_ms),
                "attributes": attributes.iter().map(attribute).collect::<Value>(),
            })
        };
        let run = [
            ("gen_ai.operation.name", "invoke_agent"),
            ("gen_ai.agent.name", "faq-bot"),
            ("user.id", "u_610"),
            ("reach.scene", "otlp_faq"),
        ];
        let search = [
            ("gen_ai.operation.name", "execute_tool"),
            ("gen_ai.tool.name", "handbook.search"),
            ("gen_ai.tool.call.arguments", r#"{"query": "return window"}"#),
            ("gen_ai.tool.call.result", r#"{"answer": "30 days from delivery"}"#),
        ];
        let answer = [
            ("gen_ai.operation.name", "chat"),
            ("gen_ai.request.model", "scripted"),
            ("gen_ai.output.messages", "You can return it within 30 days of delivery."),
        ];
        let spans = [
            span(1, "invoke_agent faq-bot", [0, 700], &run),
            span(2, "execute_tool handbook.search", [10, 90], &search),
            span(3, "chat scripted", [100, 690], &answer),
        ];
        let export = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
        self.post("/v1/traces", &export).send().await?.error_for_status()?;
        Ok(())
    }
}

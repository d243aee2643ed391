"""Sends spans to a running `reach serve` with OpenTelemetry's own SDK, and reads them back with `reach replay`.

Needs REACH (the binary), REACH_URL, REACH_GRPC_URL and REACH_KEY.
"""

import json
import os
import subprocess
import time
import unittest

import grpc
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, StatusCode
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

HEADERS = {"authorization": f"Bearer {os.environ['REACH_KEY']}"}


def over_http(headers=HEADERS, **options):
    return HttpExporter(f"{os.environ['REACH_URL']}/v1/traces", headers=headers, timeout=60, **options)


def over_grpc(headers=HEADERS, **options):
    return GrpcExporter(os.environ["REACH_GRPC_URL"], insecure=True, headers=headers, timeout=60, **options)


def provider_with(processor):
    provider = TracerProvider(resource=Resource.create({"service.name": "support-bot", "host.name": "till-4"}))
    provider.add_span_processor(processor)
    return provider


def refund_run(provider):
    """An agent span over two tool calls, the second of which fails. Returns the root's context."""
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("handle request", attributes={"user.id": "u_204"}) as root:
        for tool, result in [("order.get", {"note": "请帮我申请退款"}), ("order.refund", None)]:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.tool.call.arguments": json.dumps({"order_id": "SO-7"}),
            }
            links = [Link(root.get_span_context(), {"why": "follows-request"})]
            with tracer.start_as_current_span(tool, attributes=attributes, links=links) as span:
                span.add_event("cache miss")
                if result:
                    span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
                else:
                    span.set_status(StatusCode.ERROR, "card declined")
    provider.force_flush()
    return root.get_span_context()


def replay(context, steps):
    """The trace's chain, once it has this many steps."""
    command = [os.environ["REACH"], "replay", f"{context.trace_id:032x}", "--json"]
    deadline = time.monotonic() + 60
    while True:
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        chain = json.loads(run.stdout) if run.stdout else {"steps": []}
        if len(chain["steps"]) >= steps:
            return chain
        if time.monotonic() > deadline:
            raise AssertionError(f"fewer than {steps} steps: {run.stdout}{run.stderr}")
        time.sleep(0.2)


def tool_calls(chain):
    return [(step["tool"], step["args"], step["result"]) for step in chain["steps"] if step["kind"] == "tool"]


class Exporters(unittest.TestCase):
    def test_each_transport_delivers_the_whole_run(self):
        exporters = {
            "http": over_http(),
            "http, gzip": over_http(compression=Compression.Gzip),
            "grpc": over_grpc(),
            "grpc, gzip": over_grpc(compression=grpc.Compression.Gzip),
        }
        for name, exporter in exporters.items():
            with self.subTest(name):
                chain = replay(refund_run(provider_with(BatchSpanProcessor(exporter))), steps=3)
                order = {"order_id": "SO-7"}
                expected = [("order.get", order, {"note": "请帮我申请退款"}), ("order.refund", order, None)]
                self.assertEqual(tool_calls(chain), expected)
                self.assertEqual((chain["user_id"], chain["agent_id"]), ("u_204", "support-bot"))
                self.assertIn("card declined", chain["cause"]["summary"])
                for kept in ["cache miss", "follows-request", "till-4"]:
                    self.assertIn(kept, json.dumps(chain))

    def test_the_exporter_learns_whether_its_key_was_taken(self):
        memory = InMemorySpanExporter()
        refund_run(provider_with(SimpleSpanProcessor(memory)))
        spans = memory.get_finished_spans()
        for exporter in [over_http, over_grpc]:
            with self.subTest(exporter.__name__):
                self.assertEqual(exporter().export(spans), SpanExportResult.SUCCESS)
                wrong_key = exporter({"authorization": "Bearer wrong"})
                with self.assertLogs("opentelemetry", "ERROR"):
                    self.assertEqual(wrong_key.export(spans), SpanExportResult.FAILURE)

    def test_a_pydantic_ai_agent_is_replayed_with_its_tool_calls(self):
        turns = iter(
            [
                ToolCallPart("get_order", {"order_id": "SO-7"}),
                ToolCallPart("refund", {"order_id": "SO-7", "amount": 120}),
                TextPart("Refunded."),
            ]
        )
        provider = provider_with(BatchSpanProcessor(over_grpc()))
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
        agent = Agent(FunctionModel(lambda _messages, _info: ModelResponse([next(turns)])), name="refunds")

        @agent.tool_plain
        def get_order(order_id: str) -> dict:
            return {"order_id": order_id, "paid": 120}

        @agent.tool_plain
        def refund(order_id: str, amount: int) -> dict:
            return {"refund_id": "R-9"}

        with provider.get_tracer("shop").start_as_current_span("request") as root:
            agent.run_sync("Refund order SO-7.")
        provider.force_flush()

        chain = replay(root.get_span_context(), steps=7)
        expected = [
            ("get_order", {"order_id": "SO-7"}, {"order_id": "SO-7", "paid": 120}),
            ("refund", {"order_id": "SO-7", "amount": 120}, {"refund_id": "R-9"}),
        ]
        self.assertEqual(tool_calls(chain), expected)
        kinds = [step["kind"] for step in chain["steps"]]
        self.assertEqual((kinds.count("agent"), kinds.count("model"), chain["status"]), (1, 3, "success"))


if __name__ == "__main__":
    unittest.main()

"""What every agent here shares: its tools, its requests and the scripted model's address."""

import contextlib
import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL_URL = os.environ["MODEL_URL"]
INSTRUCTIONS = "You refund orders."
# A good run, a refund that is declined, one that raises, and a loop.
ORDERS = ["SO-7", "SO-8", "SO-9", "SO-0"]


class BankDown(Exception):
    pass


def get_order(order_id: str) -> dict:
    """Looks up an order."""
    return {"orders": []} if order_id == "SO-0" else {"order_id": order_id, "paid": True}


def refund(order_id: str, amount: int) -> dict:
    """Refunds an order."""
    if order_id == "SO-9":
        raise BankDown("the bank is down")
    return {"success": False, "reason": "card declined"} if order_id == "SO-8" else {"refund_id": "R-1"}


def for_each_request(run):
    for order in ORDERS:
        # Some frameworks let a tool's exception end the run.
        with contextlib.suppress(BankDown):
            run(f"Refund order {order}.")


def export_spans():
    """The usual set-up, which reads OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS."""
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

"""A refund agent that acts only through the gateway. It needs nothing beyond Python's standard library.

The plan is scripted, where a real agent would ask a model. What matters is how it treats each outcome.
"""

import json
import os
import sys
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass
from typing import Any

Outcome = dict[str, Any]


@dataclass
class Gateway:
    """One run of the agent, for one user. The program sets both; a model never does."""

    url: str
    key: str
    user: str
    trace_id: str

    def call(self, tool: str, payload: dict[str, Any], idempotency_key: str | None = None) -> Outcome:
        """Makes one call, and waits while it is pending."""
        action = {
            "type": tool,
            "payload": payload,
            "idempotency_key": idempotency_key,
            "trace_id": self.trace_id,
            "actor": {"delegated_by": self.user},
        }
        outcome = self._send("/v1/actions", action)
        if outcome["status"] == "pending":
            print(f"waiting: action {outcome['action_id']}", flush=True)
        while outcome["status"] == "pending":
            outcome = self._send(f"/v1/actions/{outcome['action_id']}?wait_ms=30000")
        return outcome

    def _send(self, path: str, body: dict[str, Any] | None = None) -> Outcome:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {self.key}"})
        try:
            response = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal  # A denial or a tool's failure is an outcome too.
        with response:
            outcome: Outcome = json.load(response)
        if "status" not in outcome:
            sys.exit(f"the gateway refused the request: {outcome['message']}")
        return outcome


def refund(gateway: Gateway, order_id: str) -> Outcome:
    order = gateway.call("order.get", {"order_id": order_id})
    if order["status"] != "success":
        return order
    # The key names the intended change, so running this program twice refunds once.
    payload = {"order_id": order_id, "amount": order["data"]["total"]}
    return gateway.call("order.refund", payload, idempotency_key=f"refund-{order_id}")


def main() -> int:
    if len(sys.argv) != 3 or "REACH_KEY" not in os.environ:
        sys.exit("usage: REACH_KEY=KEY agent.py USER ORDER_ID")
    url = os.environ.get("REACH_URL", "http://127.0.0.1:4318")
    gateway = Gateway(url, os.environ["REACH_KEY"], user=sys.argv[1], trace_id=uuid.uuid4().hex)
    outcome = refund(gateway, sys.argv[2])
    succeeded = outcome["status"] == "success"
    print(f"{outcome['code']}: {json.dumps(outcome['data']) if succeeded else outcome['message']}")
    print(f"reach replay {gateway.trace_id}")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())

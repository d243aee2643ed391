"""The records that the auditor finds, and the damage done to them."""

import json
import os
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

URL = os.environ["REACH_URL"]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
FORMULA = "=1+1"
LONG_NUMBER = 123456789012345678901234
REASON = "The lamp arrived broken and the customer sent photographs. " * 5 + "Finis."
RULE = "- name: small_refunds\n  effect: allow\n  tool: order.refund\n  conditions: {amount_lte: 500}\n"
# Above the size from which the server leaves the payloads out of a chain.
LONG_RUN = 2100
DENIALS = 60
TOTAL = LONG_RUN + DENIALS + 7


def post(key, events):
    request = Request(f"{URL}/v1/events", json.dumps(events).encode(), {"Authorization": f"Bearer {os.environ[key]}"})
    with urlopen(request) as reply:
        assert json.load(reply)["accepted"] == len(events)


def send():
    call = {"agent_id": "support-bot", "tool": "order.refund", "time": "2026-03-31T20:00:00Z"}
    check = {"condition": "amount_lte", "wanted": 500, "seen": 3000, "passed": False}
    miss = {"policy": "small_refunds", "effect": "allow", "checks": [check]}
    denied = {**call, "decision": {"effect": "deny", "policy_set": "h1", "considered": [miss]}}
    large = {**call, "user_id": "bea", "decision": {"effect": "approve", "policy": "large"}, "status": "success"}
    approval = {"state": "approved", "approver": "sam", "reason": REASON}
    hers = {"trace_id": "tr_ann", "user_id": "u_204"}
    policies = {"hash": "h1", "policies": {"small_refunds": RULE}}
    order = {"order_id": "SO-7731", "customer": "someone@example.com", "amount": 3000}
    events = [
        {"trace_id": "policy-set:h1", "kind": "admin", "tool": "reach.policy_set", "input_snapshot": policies},
        {**call, **hers, "event_id": "get", "tool": "order.get", "allowed": True, "output_snapshot": "请帮我申请退款"},
        {
            **denied,
            **hers,
            "event_id": "refund",
            "agent_id": MARKUP,
            "model_output": FORMULA,
            "input_snapshot": {"amount": 3000, "card": LONG_NUMBER, "note": MARKUP},
        },
        {**large, "trace_id": "tr_seen", "action_id": "seen", "approval": approval, "input_snapshot": order},
        {**large, "trace_id": "tr_covered", "action_id": "covered", "approval": {**approval, "extended_from": "seen"}},
        {**large, "trace_id": "tr_again", "action_id": "again", "replay_of": "seen"},
        {**call, "trace_id": "tr_ahead", "event_id": "ahead", "user_id": "bea", "time": "2200-01-01T00:00:00Z"},
    ]
    bulk = {**denied, "user_id": "bulk", "input_snapshot": order}
    events += [{**bulk, "trace_id": f"tr_{n}", "event_id": f"d{n}"} for n in range(DENIALS)]
    step = {**call, "trace_id": "tr_long", "tool": "stock.check", "time": "2026-01-01T00:00:00Z"}
    events += [{**step, "event_id": f"s{n:04}", "input_snapshot": {"sku": f"sku-{n}"}} for n in range(LONG_RUN)]
    post("ROUTER_KEY", events)
    forged = {"trace_id": "tr_forged", "action_id": "forged", "approval": {"state": "approved", "approver": "lee"}}
    post("APP_KEY", [{**large, **forged}])


def tamper():
    store = urlsplit(os.environ["CLICKHOUSE_URL"])
    login = {"X-ClickHouse-User": store.username, "X-ClickHouse-Key": store.password}
    sql = b"ALTER TABLE events UPDATE agent_id = 'other' WHERE event_id = 'refund' SETTINGS mutations_sync = 2"
    urlopen(Request(f"http://127.0.0.1:{store.port}/?database=reach", sql, login)).close()

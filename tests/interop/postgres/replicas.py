"""Two gateway processes on one PostgreSQL, and an upstream that counts what reaches it."""

import json
import os
import signal
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

shop_port, first_pid, *gateways = sys.argv[1:]
agent, supervisor = os.environ["AGENT_KEY"], os.environ["SUPERVISOR_KEY"]
runs: Counter[str] = Counter()
hanging = threading.Event()


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"]
        runs[order] += 1
        if order == "hangs":
            hanging.set()
            time.sleep(600)
        self.send_response(204)
        self.end_headers()


def post(replica: int, path: str, key: str, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    headers = {"Authorization": f"Bearer {key}"}
    request = urllib.request.Request(gateways[replica % 2] + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=120) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as refusal:
        return refusal.code, json.load(refusal)


def refund(replica: int, order: str, amount: int = 1) -> tuple[int, dict[str, Any]]:
    action = {"type": "order.refund", "payload": {"id": order, "amount": amount}, "idempotency_key": order}
    return post(replica, "/v1/actions", agent, action)


shop = ThreadingHTTPServer(("127.0.0.1", int(shop_port)), Shop)
threading.Thread(target=shop.serve_forever, daemon=True).start()
with ThreadPoolExecutor(100) as pool:
    assert {status for status, _ in pool.map(lambda replica: refund(replica, "once"), range(100))} == {200}

    path = "/v1/approvals/" + refund(0, "large", 900)[1]["action_id"]
    answers = pool.map(lambda replica: post(replica, path, supervisor, {"decision": "approve"})[0], range(2))
    assert sorted(answers) == [200, 409]

    pool.submit(refund, 0, "hangs")
    assert hanging.wait(60)
    os.kill(int(first_pid), signal.SIGKILL)
    assert refund(1, "hangs")[1]["code"] == "outcome_unknown"

assert runs == {"once": 1, "large": 1, "hangs": 1}, runs
print("two replicas ran each refund once")

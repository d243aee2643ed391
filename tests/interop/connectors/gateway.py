"""Calls to the gateway that the test has started."""

import json
import os
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any


def send(url: str, key: str, body: object = None) -> tuple[int, str]:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {key}"})
    try:
        with urllib.request.urlopen(request, timeout=120) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def ask(path: str, body: object = None) -> Any:
    return json.loads(send(os.environ["REACH_URL"] + path, os.environ["AGENT_KEY"], body)[1], parse_float=str)


def call(tool: str, key: str | None = None, **payload: object) -> Any:
    return ask("/v1/actions", {"type": f"shop.{tool}", "payload": payload, "idempotency_key": key or str(uuid.uuid4())})


def eventually(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)

"""Work on a JetStream stream, taken by a worker that uses the official client."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from typing import Any

import nats

from gateway import ask, call, eventually, send

port, server_pid, store = sys.argv[1:]
token = os.environ["QUEUE_TOKEN"]


async def take_work() -> list[Any]:
    connection = await nats.connect(f"nats://127.0.0.1:{port}", token=token)
    streams = connection.jetstream(timeout=60)
    stream = await streams.add_stream(name="WORK", subjects=["shipments.*"])
    messages = [await streams.get_msg("WORK", number + 1) for number in range(stream.state.messages)]
    await connection.close()
    return messages


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


assert asyncio.run(take_work()) == []
accepted = call("ship", "first", region="east", note="易碎")
assert accepted["status"] == "pending" and accepted["data"]["sequence"] == 1, accepted
assert call("ship", "first", region="east", note="易碎")["status"] == "pending"
for bad in [{"region": "east.>"}, {"region": "a b"}, {"region": "east", "note": "x" * 2_000_000}]:
    assert call("ship", None, **bad)["status"] == "error", bad["region"]
assert "no JetStream stream takes nowhere" in call("unheard")["message"]

[message] = asyncio.run(take_work())
work = json.loads(message.data)
assert (message.subject, work["tool"], work["args"]["note"]) == ("shipments.east", "shop.ship", "易碎"), work
assert accepted["trace_id"] in message.headers["traceparent"]
report = {"action_id": work["action_id"], "status": "success", "data": {"parcel": "P-1"}}
assert send(work["callback"]["url"], "00" * 32, report)[0] == 401, "a forged callback"
assert ask(f"/v1/actions/{accepted['action_id']}")["status"] == "pending"
assert send(work["callback"]["url"], work["callback"]["token"], report)[0] < 300
assert call("ship", "first", region="east", note="易碎")["data"] == {"parcel": "P-1"}

os.kill(int(server_pid), signal.SIGTERM)
eventually(lambda: not is_listening())
eventually(lambda: "cannot reach NATS" in call("unheard")["message"])
away = call("ship", "second", region="west")
assert away["code"] == "upstream_error" and away["retryable"], away
command = ["nats-server", "--jetstream", "--store_dir", store, "--addr", "127.0.0.1", "--port", port, "--auth", token]
with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
    try:
        eventually(is_listening)
        assert len(asyncio.run(take_work())) == 1, "a call that was reported as not sent is never sent later"
        assert call("ship", "second", region="west")["data"]["sequence"] == 2
    finally:
        server.terminate()
print("NATS: ok")

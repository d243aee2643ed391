"""One run through each transport, in the current revision and in the last one that has sessions."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

reach, config, data, files = sys.argv[1:]
allowed, private = Path(files, "allowed"), Path(files, "private")
url, key = os.environ["REACH_URL"], os.environ["AGENT_KEY"]


def transport(name: str) -> Any:
    if name == "http":
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False)
        return streamable_http_client(f"{url}/mcp", http_client=http)
    if name == "bridge":
        return StdioServerParameters(command=reach, args=["mcp"], env={"REACH_URL": url, "REACH_KEY": key})
    args = ["mcp", "--config-dir", config, "--data-dir", data, "--agent", "desktop", "--role", "assistant"]
    return StdioServerParameters(command=reach, args=args)


def replay(trace_id: str, last_code: str) -> Any:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        run = subprocess.run([reach, "replay", trace_id, "--json"], capture_output=True, check=False)
        if run.stdout and (chain := json.loads(run.stdout))["steps"][-1].get("code") == last_code:
            return chain
        time.sleep(0.5)
    raise AssertionError(f"the trace {trace_id} never came to {last_code}")


async def visit(name: str, mode: str) -> None:
    label = f"{name}-{mode}"
    questions: list[str] = []
    steps: list[float] = []

    async def approve(_: Any, question: Any) -> types.ElicitResult:
        questions.append(question.message)
        return types.ElicitResult(action="accept", content={"approve": True})

    async def note_progress(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    program = types.Implementation(name=label, version="1")
    async with Client(transport(name), mode=mode, elicitation_callback=approve, client_info=program) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto"), client.protocol_version
        while not {"files__write_file", "python__count"} <= {tool.name for tool in (await client.list_tools()).tools}:
            await asyncio.sleep(1)

        async def call(tool: str, **arguments: object) -> Any:
            return await client.call_tool(f"files__{tool}", arguments)

        note, moved = allowed / f"{label}.txt", allowed / f"{label}.moved"
        assert not (await call("write_file", path=str(note), content="退款\n")).is_error
        assert (await call("read_text_file", path=str(note))).content[0].text == "退款\n"
        assert not (await call("move_file", source=str(note), destination=str(moved))).is_error
        assert moved.exists() and len(questions) == 1 and str(moved) in questions[0], questions
        assert (await call("read_text_file", path=str(note))).is_error

        picture = allowed / "dot.png"
        picture.write_bytes(b"\x89PNG" + bytes(range(256)) * 1000)
        image = (await call("read_media_file", path=str(picture))).content[0]
        assert image.type == "image" and base64.b64decode(image.data) == picture.read_bytes()
        counted = await client.call_tool("python__count", {"to": 3}, progress_callback=note_progress)
        assert (counted.structured_content, steps) == ({"counted": 3}, [1, 2, 3]), (counted, steps)

        for outside in [private / "a.txt", allowed / ".." / "private" / "b.txt", allowed / "link" / "c.txt"]:
            denied = await call("write_file", path=str(outside), content="x")
            assert denied.is_error and "paths_under" in denied.content[0].text, denied
        assert not list(private.iterdir())

        for _ in range(20):
            listed = await call("list_directory", path=str(private))
            if listed.is_error:
                break
        assert listed.content[0].text.startswith("loop_detected"), listed

    chain = replay(listed.meta["reach/trace_id"], "loop_detected")
    denials = [step for step in chain["steps"] if step["tool"] == "files.write_file" and step["status"] == "error"]
    assert [step["decision"]["considered"][0]["policy"] for step in denials] == ["writes"] * 3, denials
    assert chain["loops"] and chain["status"] == "error", chain["loops"]
    print(f"MCP, {label}: ok")


for name in ["stdio", "http", "bridge"]:
    for mode in ["auto", "legacy"]:
        asyncio.run(asyncio.wait_for(visit(name, mode), 300))

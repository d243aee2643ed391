"""Replies built with each SDK's types go in; what comes out must fit that SDK's request types."""

import json
import os
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic.types as claude
import openai.types.chat as gpt
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import (
    CompletionCreateParamsNonStreaming,
)
from pydantic import TypeAdapter

PORT, REACH, CONFIG = int(sys.argv[1]), sys.argv[2], sys.argv[3]
CALLS = [("order__get", {"order_id": "SO-7"}), ("order__erase", {"order_id": "SO-7"})]
asked = {"/v1/chat/completions": [], "/v1/messages": []}


def assert_fits(sdk_type, value):
    """Validation drops unknown keys and defers lists, so it is forced, and its result compared with the input."""

    def forced(item):
        if isinstance(item, dict):
            return {key: forced(inner) for key, inner in item.items()}
        return [forced(inner) for inner in item] if isinstance(item, (list, Iterator)) else item

    adapter = TypeAdapter(sdk_type)
    assert forced(adapter.validate_python(value)) == value, value


def completion():
    calls = [
        {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for name, args in CALLS
    ]
    choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": calls}}
    return gpt.ChatCompletion(id="chatcmpl-1", created=0, model="m", object="chat.completion", choices=[choice])


def message(stop_reason="tool_use"):
    uses = [claude.ToolUseBlock(type="tool_use", id=f"toolu_{name}", name=name, input=args) for name, args in CALLS]
    usage = claude.Usage(input_tokens=1, output_tokens=1)
    return claude.Message(
        id="msg_1", type="message", role="assistant", model="m", content=uses, usage=usage, stop_reason=stop_reason
    )


class ShopAndModel(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer('{"total": 120}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        takes_temperature = "temperature" in MessageCreateParamsNonStreaming.__annotations__
        if self.path == "/v1/messages" and "temperature" in body and not takes_temperature:
            self.answer('{"error": {"message": "temperature is not supported"}}', 400)
            return
        asked.get(self.path, []).append(body)
        reply = {"/v1/chat/completions": completion, "/v1/messages": message}.get(self.path)
        self.answer(reply().model_dump_json(exclude_none=True) if reply else '{"refunded": true}')

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def gateway(path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['REACH_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["REACH_URL"] + path, body and body.encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def check_openai():
    tools = gateway("/v1/tools?format=openai")
    assert_fits(list[gpt.ChatCompletionToolParam], tools)
    assert tools[0]["function"]["name"] == "order__get"
    for reply in (completion(), completion().choices[0].message):
        answers = gateway("/v1/tool-calls?format=openai", reply.model_dump_json())
        assert_fits(list[gpt.ChatCompletionToolMessageParam], answers)
        assert [answer["tool_call_id"] for answer in answers] == ["call_order__get", "call_order__erase"]
        assert [json.loads(answer["content"])["status"] for answer in answers] == ["success", "error"]


def check_anthropic():
    assert_fits(list[claude.ToolParam], gateway("/v1/tools?format=anthropic"))
    [answer] = gateway("/v1/tool-calls?format=anthropic", message().model_dump_json())
    assert_fits(claude.MessageParam, answer)
    assert [block["is_error"] for block in answer["content"]] == [False, True]
    for stop_reason in ("refusal", None):
        [answer] = gateway("/v1/tool-calls?format=anthropic", message(stop_reason).model_dump_json())
        assert [block["is_error"] for block in answer["content"]] == [True, True]


def check_gemini():
    config = gemini.GenerateContentConfig(tools=gateway("/v1/tools?format=gemini"))
    assert config.tools[0].function_declarations[0].parameters_json_schema["required"] == ["order_id"]
    parts = [gemini.Part.from_function_call(name=name, args=args) for name, args in CALLS]
    candidate = gemini.Candidate(content=gemini.Content(role="model", parts=parts), finish_reason="STOP")
    reply = gemini.GenerateContentResponse(candidates=[candidate])
    for by_alias in (True, False):
        [answer] = gateway("/v1/tool-calls?format=gemini", reply.model_dump_json(by_alias=by_alias))
        read, refund = (part.function_response for part in gemini.Content.model_validate(answer).parts)
        assert (read.name, read.response["output"]["data"]) == ("order__get", {"total": 120})
        assert refund.response["error"]["code"] == "tool_not_found"


def check_requests_of_ask():
    for api, path, sdk_type in [
        ("openai", "/v1/chat/completions", CompletionCreateParamsNonStreaming),
        ("anthropic", "/v1/messages", MessageCreateParamsNonStreaming),
    ]:
        model = ["--api", api, "--url", f"http://127.0.0.1:{PORT}", "--model", "m", "--rounds", "1", "--no-memory"]
        command = [REACH, "ask", "Refund SO-7", "--role", "support", "--config-dir", CONFIG, *model]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert run.returncode == 1 and len(asked[path]) == 2, run
        for body in asked[path]:
            assert_fits(sdk_type, body)


threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), ShopAndModel).serve_forever, daemon=True).start()
for check in (check_openai, check_anthropic, check_gemini, check_requests_of_ask):
    check()
    print("ok", check.__name__)

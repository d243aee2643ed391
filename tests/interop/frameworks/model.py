"""A scripted model, which speaks OpenAI's Chat Completions and Responses, and Gemini's generateContent.

The order that the user names chooses the script, and the results so far choose the line of it.
Usage: model.py PORT
"""

import json
import re
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT, CACHED, OUTPUT, REASONING = 100, 40, 10, 4
ANSWER = "That is all I can do."


def calls_for(order):
    look_up = ("get_order", {"order_id": order})
    return [look_up] * 7 if order == "SO-0" else [look_up, ("refund", {"order_id": order, "amount": 120})]


def next_call(conversation, result_marker):
    """The tool's name and arguments, or None when it is time to answer."""
    text = json.dumps(conversation)
    calls = calls_for(re.search(r"SO-\d", text)[0])
    done = len(re.findall(result_marker, text))
    return calls[done] if done < len(calls) else None


def new_id():
    return f"id_{uuid.uuid4().hex}"


def chat_completion(request):
    message, finish = {"role": "assistant", "content": ANSWER}, "stop"
    if call := next_call(request["messages"], '"tool_call_id"'):
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        calls = [{"index": 0, "id": new_id(), "type": "function", "function": function}]
        message, finish = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens_details": {"reasoning_tokens": REASONING},
    }
    head = {"id": new_id(), "object": "chat.completion", "created": 1, "model": request["model"]}
    if not request.get("stream"):
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    return [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": finish}]},
        head | {"choices": [], "usage": usage},
    ]


def response(request):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    if call := next_call(request["input"], '"function_call_output"'):
        item = {"type": "function_call", "call_id": new_id(), "name": call[0], "arguments": json.dumps(call[1])}
    return {
        "id": new_id(),
        "object": "response",
        "created_at": 1,
        "model": request["model"],
        "instructions": request.get("instructions"),
        "tools": request.get("tools", []),
        "output": [item | {"id": new_id(), "status": "completed"}],
        "usage": {
            "input_tokens": INPUT,
            "output_tokens": OUTPUT,
            "total_tokens": INPUT + OUTPUT,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens_details": {"reasoning_tokens": REASONING},
        },
    }


def generated_content(request):
    call = next_call(request["contents"], '"functionResponse"')
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": ANSWER}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - REASONING,
            "thoughtsTokenCount": REASONING,
            "totalTokenCount": INPUT + OUTPUT,
        },
    }


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send("text/plain", "ready")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = chat_completion if "messages" in request else response if "input" in request else generated_content
        reply = answer(request)
        if isinstance(reply, list):
            self.send("text/event-stream", "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in reply))
        else:
            self.send("application/json", json.dumps(reply))

    def send(self, media_type, text):
        self.send_response(200)
        self.send_header("content-type", media_type)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()

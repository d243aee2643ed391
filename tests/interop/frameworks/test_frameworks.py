"""Runs each agent of `agents/`, and checks the runs that a running `reach serve` has made of its telemetry.

Needs REACH_URL, REACH_KEY and MODEL_URL.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

import model

AGENTS = Path(__file__).parent / "agents"
seen_traces = set()


def get(path):
    headers = {"authorization": f"Bearer {os.environ['REACH_KEY']}"}
    with urllib.request.urlopen(urllib.request.Request(os.environ["REACH_URL"] + path, headers=headers)) as reply:
        return json.load(reply)


def run_agent(script, arguments, settings):
    """Returns what it printed. It inherits no key or address, so it has nowhere else to upload to."""
    with tempfile.TemporaryDirectory() as home:
        environment = settings | {
            "HOME": home,
            "MODEL_URL": os.environ["MODEL_URL"],
            "OTEL_EXPORTER_OTLP_ENDPOINT": os.environ["REACH_URL"],
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{os.environ['REACH_KEY']}",
        }
        command = [sys.executable, AGENTS / script, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode:
        raise AssertionError(done.stderr)
    return done.stderr


def new_chains(count):
    """The chains that no earlier test has seen, by the order that each is about."""
    deadline = time.monotonic() + 60
    while True:
        listing = get("/api/traces?limit=100")
        traces = {trace["trace_id"] for trace in listing["traces"]} - seen_traces
        if len(traces) >= count and not listing.get("behind"):
            break
        if time.monotonic() > deadline:
            raise AssertionError(f"fewer than {count} new traces: {listing}")
        time.sleep(0.2)
    seen_traces.update(traces)
    chains = [get(f"/api/traces/{trace}") for trace in traces]
    return {re.search(r"Refund order (SO-\d)", json.dumps(chain))[1]: chain for chain in chains}


def steps(chain, kind):
    return [step for step in chain["steps"] if step["kind"] == kind]


class Frameworks(unittest.TestCase):
    def check(self, script, *arguments, runs=4, has_reasoning=True, **settings):
        printed = run_agent(script, arguments, settings)
        self.assertNotRegex(printed, "(?i)failed to export")
        chains = new_chains(runs)
        self.check_good_run(chains["SO-7"], has_reasoning)
        self.check_failed_refund(chains["SO-8"], "card declined")
        self.check_failed_refund(chains["SO-9"], "the bank is down|Error running tool")
        self.assertEqual([len(loop["steps"]) for loop in chains["SO-0"]["loops"]], [7])
        self.assertEqual(chains["SO-0"]["status"], "error")
        for step in [step for chain in chains.values() for step in chain["steps"]]:
            self.assertNotEqual(step["kind"], "missing")
            self.assertEqual(step.get("warnings", []), [])
        return chains

    def check_good_run(self, chain, has_reasoning):
        self.assertEqual((chain["status"], chain["loops"]), ("success", []))
        calls = [(step["tool"], step["args"], step["result"]) for step in steps(chain, "tool")]
        expected = [
            ("get_order", {"order_id": "SO-7"}, {"order_id": "SO-7", "paid": True}),
            ("refund", {"order_id": "SO-7", "amount": 120}, {"refund_id": "R-1"}),
        ]
        self.assertEqual(calls, expected)

        first, second, last = steps(chain, "model")
        self.assertEqual({turn["tool"] for turn in (first, second, last)}, {"scripted"})
        asked = [(call["tool"], call["args"]) for turn in (first, second) for call in turn["result"]["calls"]]
        self.assertEqual(asked, model.calls_for("SO-7"))
        roles = ["system", "user", "assistant", "tool", "assistant", "tool"]
        self.assertEqual([message["role"] for message in last["args"]], roles)
        self.assertEqual(last["args"][1]["content"], "Refund order SO-7.")
        self.assertEqual(last["result"], {"role": "assistant", "content": model.ANSWER})
        self.assertEqual(last["model_output"], model.ANSWER)

        usage = [chain["usage"].get(part, 0) for part in ("input", "cached", "output", "reasoning")]
        each_turn = [model.INPUT, model.CACHED, model.OUTPUT, model.REASONING if has_reasoning else 0]
        self.assertEqual(usage, [3 * count for count in each_turn])

    def check_failed_refund(self, chain, reason):
        self.assertEqual([step["status"] for step in steps(chain, "tool")], ["success", "error"])
        self.assertEqual(chain["steps"][chain["cause"]["step"]]["tool"], "refund")
        self.assertRegex(chain["cause"]["summary"], reason)

    def check_langgraph(self, instrumentation, has_reasoning):
        interrupted = self.check("with_langgraph.py", instrumentation, runs=5, has_reasoning=has_reasoning)["SO-5"]
        self.assertEqual([interrupted[name] for name in ("status", "cause", "session_id")], ["pending", None, "chat-1"])

    def test_langgraph_under_openinference(self):
        self.check_langgraph("openinference", has_reasoning=True)

    def test_langgraph_under_openllmetry(self):
        self.check_langgraph("openllmetry", has_reasoning=False)

    def test_the_openai_agents_sdk(self):
        self.check("with_openai_agents.py")

    def test_strands(self):
        self.check("with_strands.py", has_reasoning=False)

    def test_strands_in_its_newer_format(self):
        self.check("with_strands.py", has_reasoning=False, OTEL_SEMCONV_STABILITY_OPT_IN="gen_ai_latest_experimental")

    def test_adk_with_its_content_in_log_records(self):
        # It records no content unless it is asked to.
        chains = self.check("with_adk.py", OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
        self.assertEqual({chain["user_id"] for chain in chains.values()}, {"u_204"})

    def test_adk_in_its_older_format(self):
        settings = {
            "ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        }
        chains = self.check("with_adk.py", **settings)
        self.assertEqual({chain["user_id"] for chain in chains.values()}, {"u_204"})


if __name__ == "__main__":
    unittest.main()

"""all-MiniLM-L6-v2, run from its folder."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from tokenizers import Tokenizer

reach, vectors, models, config = sys.argv[1:]


def run(*command: str, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def reference(texts: list[str]) -> Any:
    """The model's card: 256 tokens at most, and their mean."""
    tokenizer = Tokenizer.from_file(f"{models}/minilm/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    session = onnxruntime.InferenceSession(f"{models}/minilm-onnx/onnx/model.onnx")
    for text in texts:
        ids = numpy.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        yield session.run(None, inputs)[0][0].mean(axis=0)


texts = ["Where is my order?", "", "请帮我申请退款", "Naïve CAFÉ 🙂 order_id=SO-7", " ".join(map(str, range(400)))]
ours = run(vectors, f"{models}/minilm", text="\n".join(texts)).stdout.splitlines()
gap = max(abs(json.loads(line) - theirs).max() for line, theirs in zip(ours, reference(texts), strict=True))
assert gap < 1e-4, gap

# No request shares a word with its tool.
wanted = {
    "Is it going to be cold and snowy tomorrow?": "forecast",
    "Nasdaq ticker value for Tesla": "quote",
    "ingredients and steps for baking lasagna": "recipe",
}
cases = Path(config, "cases.jsonl")
cases.write_text("".join(json.dumps({"query": query, "tool": tool}) + "\n" for query, tool in wanted.items()))
evaluate = [reach, "tools", "eval", str(cases), "--tools", f"{config}/tools.yaml", "--json"]
assert json.loads(run(*evaluate).stdout)["routed"] == 0
report = json.loads(run(*evaluate, "--config-dir", config).stdout)
assert (report["first"], report["wrong"]) == (3, 0) and report["routed"] > 0, report
refused = run(*evaluate, "--embeddings-folder", f"{models}/mpnet")
assert refused.returncode == 2 and '"mpnet" is not supported' in refused.stderr, refused


def ask(words: str) -> Any:
    return json.loads(run(reach, "call", "--intent", words, "--json").stdout)


ran = ask("Is it going to be cold and snowy tomorrow?")
assert ran["status"] == "success" and not ran.get("warnings"), ran
offered = ask("get rid of this user's profile")
assert (offered["code"], offered["data"]["candidates"][0]["tool"]) == ("tool_not_found", "erase"), offered
assert ask("Thanks, that is all!")["code"] == "tool_not_found"
print(f"embeddings: ok, within {gap:.1e} of ONNX Runtime")

"""Prints the microseconds that agent-governance-toolkit takes to decide one call among ten rules."""

import sys
import time

from agent_os.policies.evaluator import PolicyEvaluator
from agent_os.policies.schema import PolicyDocument

RULES = 10


def main(calls: int) -> None:
    rules = [
        {
            "name": f"rule_{number}",
            "condition": {"field": "tool_name", "operator": "eq", "value": f"shop.tool_{number}"},
            "action": "allow",
        }
        for number in range(RULES)
    ]
    document = PolicyDocument.model_validate({"rules": rules, "defaults": {"action": "deny"}})
    evaluator = PolicyEvaluator([document])
    if evaluator.evaluate({"tool_name": "shop.other"}).allowed:
        sys.exit("a tool with no rule was allowed")

    contexts = [{"tool_name": f"shop.tool_{call % RULES}", "id": call} for call in range(calls)]
    started = time.perf_counter()
    allowed = sum(evaluator.evaluate(context).allowed for context in contexts)
    elapsed = time.perf_counter() - started
    if allowed != calls:
        sys.exit("a tool with a rule was denied")
    print(elapsed * 1e6 / calls)


if __name__ == "__main__":
    main(int(sys.argv[1]))

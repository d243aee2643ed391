"""Usage: with_langgraph.py openinference|openllmetry"""

import sys

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

shop.export_spans()
if sys.argv[1] == "openinference":
    from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
else:
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
Instrumentor().instrument()


def run(request, middleware=()):
    model = ChatOpenAI(model="scripted", base_url=shop.MODEL_URL, api_key="none")
    agent = create_agent(
        model,
        [shop.get_order, shop.refund],
        system_prompt=shop.INSTRUCTIONS,
        name="refunds",
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )
    agent.invoke({"messages": [("user", request)]}, {"configurable": {"thread_id": "chat-1"}})


shop.for_each_request(run)
run("Refund order SO-5.", [HumanInTheLoopMiddleware({"refund": True})])

import shop
from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

shop.export_spans()
# This takes the place of the processor that uploads to OpenAI.
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)

model = OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=shop.MODEL_URL, api_key="none"))
tools = [function_tool(shop.get_order), function_tool(shop.refund)]
agent = Agent(name="refunds", instructions=shop.INSTRUCTIONS, model=model, tools=tools)
shop.for_each_request(lambda request: Runner.run_sync(agent, request))

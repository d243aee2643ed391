import shop
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry

StrandsTelemetry().setup_otlp_exporter().setup_meter(enable_otlp_exporter=True)


def run(request):
    model = OpenAIModel(client_args={"base_url": shop.MODEL_URL, "api_key": "none"}, model_id="scripted")
    tools = [tool(shop.get_order), tool(shop.refund)]
    Agent(model, name="refunds", system_prompt=shop.INSTRUCTIONS, tools=tools, callback_handler=None)(request)


shop.for_each_request(run)

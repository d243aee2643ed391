import asyncio
import os

import shop
from google.adk import Agent
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.telemetry.setup import maybe_set_otel_providers

# What `adk web` does: spans, logs and metrics all go to OTEL_EXPORTER_OTLP_ENDPOINT.
maybe_set_otel_providers()
os.environ["GOOGLE_API_KEY"] = "none"


def run(request):
    model = Gemini(model="scripted", base_url=shop.MODEL_URL)
    agent = Agent(name="refunds", model=model, instruction=shop.INSTRUCTIONS, tools=[shop.get_order, shop.refund])
    asyncio.run(InMemoryRunner(agent).run_debug(request, user_id="u_204", session_id="chat-1", quiet=True))


shop.for_each_request(run)

"""An agent of OpenAI's Agents SDK with a tool and `output_type`. Usage: openai_agent.py URL API"""

import json
import sys

import agents
from openai import AsyncOpenAI
from pydantic import BaseModel

url, api = sys.argv[1:]
agents.set_tracing_disabled(True)
agents.set_default_openai_client(AsyncOpenAI(base_url=f"{url}/v1", api_key="none"))
agents.set_default_openai_api(api)
calls = []


class Report(BaseModel):
    city: str
    degrees: int


@agents.function_tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    calls.append(city)
    return "17 degrees and windy"


agent = agents.Agent(
    name="Forecaster",
    instructions="You report the weather.",
    model="granite",
    model_settings=agents.ModelSettings(temperature=0, max_tokens=120),
    tools=[get_weather],
    output_type=Report,
)
report = agents.Runner.run_sync(agent, "What is the weather in Oslo?").final_output
print(json.dumps({"calls": calls, "answer": report.model_dump()}))

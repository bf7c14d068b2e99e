"""A pydantic-ai agent whose tool takes a set. Usage: pydantic_agent.py URL API"""

import json
import sys

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

url, api = sys.argv[1:]
if api == "anthropic":
    model = AnthropicModel("granite", provider=AnthropicProvider(base_url=url, api_key="none"))
else:
    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    model = kind("granite", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="none"))
# For Anthropic, pydantic-ai leaves out a temperature that is given as a setting.
agent = Agent(model, model_settings={"max_tokens": 120, "extra_body": {"temperature": 0}})
calls = []


@agent.tool_plain
def tag_note(note: str, tags: set[str]) -> str:
    """Add tags to a note."""
    calls.append({"note": note, "tags": sorted(tags)})
    return "The tags were saved as revision 17."


answer = agent.run_sync('Add the tags "work" and "urgent" to the note "budget".').output
print(json.dumps({"calls": calls, "answer": answer}))

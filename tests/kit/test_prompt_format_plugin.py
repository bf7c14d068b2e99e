"""A plugin can describe any output that the core learns from templates."""

from typing import ClassVar

import pytest

from booster_core import Message, Tool, ToolCall
from booster_core.testing import PromptFormatSuite
from support.channels_plugin import NEXT
from support.plugins import install_plugin

THOUGHT = f"<|channel|>analysis<|message|>Hm.{NEXT}"
ADD = "<|channel|>call add<|message|>"


@pytest.fixture(scope="module", autouse=True)
def _plugin(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("channels")
        install_plugin(folder, patch, "channels", module="support.channels_plugin")
        yield


class TestChannels(PromptFormatSuite):
    name = "channels"
    tools = (Tool(name="add", parameters={"properties": {"a": {}, "b": {}}}),)
    outputs: ClassVar = {
        f"{THOUGHT}<|channel|>final<|message|>Yes.<|end|>": Message(
            role="assistant", content="Yes.", reasoning="Hm."
        ),
        f'{THOUGHT}{ADD}b="1", a=[True]{NEXT}{ADD}a=2<|end|>': Message(
            role="assistant",
            content="",
            reasoning="Hm.",
            tool_calls=[
                ToolCall(name="add", arguments='{"a": [true], "b": "1"}'),
                ToolCall(name="add", arguments='{"a": 2}'),
            ],
        ),
    }

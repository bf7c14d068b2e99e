from booster_core.testing import PromptFormatSuite


class TestTemplates(PromptFormatSuite):
    name = "templates"
    options = {
        "prompt": "Today is {DATE}.",
        "system": "<s>{PROMPT}\n",
        "user": "User: {USER}\n",
        "assistant": "Assistant: {ASSISTANT}</s>",
    }

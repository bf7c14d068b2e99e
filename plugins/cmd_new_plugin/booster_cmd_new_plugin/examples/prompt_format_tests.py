from booster_core import Chat, Message, PromptFormat
from booster_core.testing import PromptFormatSuite


class TestPromptFormat(PromptFormatSuite):
    """This class inherits the tests of Booster's contract."""

    name = "my_plugin"

    def test_the_prompt_ends_where_the_answer_begins(self, prompt_format: PromptFormat) -> None:
        prompt = prompt_format.render(Chat(messages=[Message(role="user", content="Hi!")]))
        assert prompt.text == "User: Hi!\nAssistant:"

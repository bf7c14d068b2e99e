import anthropic

from booster_core.testing import FrontendSuite


class TestAnthropic(FrontendSuite):
    name = "anthropic"

    def ask(self, address, key, prompt):
        fields = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 100}
        with (
            anthropic.Anthropic(base_url=address, api_key=key) as client,
            client.messages.stream(model="default", **fields) as stream,
        ):
            return stream.get_final_text()

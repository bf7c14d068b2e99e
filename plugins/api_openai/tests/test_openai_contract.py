import openai

from booster_core.testing import FrontendSuite


class TestOpenAI(FrontendSuite):
    name = "openai"

    def ask(self, address, key, prompt):
        messages = [{"role": "user", "content": prompt}]
        with openai.OpenAI(base_url=f"{address}/v1", api_key=key) as client:
            chunks = client.chat.completions.create(model="default", messages=messages, stream=True)
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

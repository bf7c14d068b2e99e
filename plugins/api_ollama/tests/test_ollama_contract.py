import ollama

from booster_core.testing import FrontendSuite


class TestOllama(FrontendSuite):
    name = "ollama"

    def ask(self, address, key, prompt):
        with ollama.Client(address, headers={"authorization": f"Bearer {key}"}) as client:
            return "".join(
                part.response for part in client.generate("default", prompt, stream=True)
            )

import json

import httpx2

from booster_core.testing import FrontendSuite


class TestFrontend(FrontendSuite):
    """This class inherits the tests of Booster's contract, which run a real server."""

    name = "my_plugin"

    def ask(self, address: str, key: str, prompt: str) -> str:
        with httpx2.Client(base_url=address, headers={"x-api-key": key}, trust_env=False) as http:
            response = http.post("/my_plugin/ask", json={"prompt": prompt})
        return str(response.raise_for_status().json()["text"])

    def test_a_stream_has_the_same_text_as_a_whole_answer(self, address: str, key: str) -> None:
        body = {"prompt": "Hello!", "max_tokens": 8, "sampling": {"temperature": 0}}
        with httpx2.Client(base_url=address, headers={"x-api-key": key}, trust_env=False) as http:
            whole = http.post("/my_plugin/ask", json=body).json()
            lines = http.post("/my_plugin/stream", json=body).text.split("\n")
        events = [json.loads(line.removeprefix("data: ")) for line in lines if line]
        assert "".join(event.get("text", "") for event in events) == whole["text"] != ""
        assert events[-1] == {"tokens": whole["tokens"]}

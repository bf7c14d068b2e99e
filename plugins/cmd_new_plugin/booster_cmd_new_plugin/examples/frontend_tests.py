import httpx2

from booster_core.testing import FrontendSuite


class TestFrontend(FrontendSuite):
    """This class inherits the tests of Booster's contract, which run a real server."""

    name = "my_plugin"

    def ask(self, address: str, key: str, prompt: str) -> str:
        with httpx2.Client(base_url=address, headers={"x-api-key": key}, trust_env=False) as http:
            response = http.post("/my_plugin/ask", json={"prompt": prompt})
        return str(response.raise_for_status().json()["text"])

"""A frontend names the header in which its clients send their key, as Google's SDK does."""

import subprocess

import pytest

from support.client_installs import python_with
from support.plugins import install_plugin
from support.server import Server

KEY = "the-key-that-googles-sdk-sends"
PATH = "/v1/models/default:generateContent"
# Its answer is the names of the headers that a plugin can see.
GEMINI = f"""
from starlette.responses import JSONResponse
from booster_core import Frontend, Route, current_caller, hookimpl

class Gemini(Frontend):
    key_headers = ("X-Goog-Api-Key",)

    def routes(self):
        return [Route("POST", "{PATH}", self.generate)]

    async def generate(self, request):
        parts = [{{"text": " ".join(current_caller().headers)}}]
        return JSONResponse({{"candidates": [{{"content": {{"role": "model", "parts": parts}}}}]}})

@hookimpl
def register_frontends(register):
    register("gemini", lambda setup: Gemini())
"""
ASK = """
import sys
from google import genai
client = genai.Client(api_key=sys.argv[2], http_options={"base_url": sys.argv[1]})
print(client.models.generate_content(model="default", contents="Hi").text)
"""


@pytest.fixture
def gemini(tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "api_gemini", source=GEMINI)
    with Server("--api-key", KEY) as running:
        yield running


def test_the_header_counts_on_its_own_routes_and_no_plugin_sees_it(gemini):
    own = {"x-goog-api-key": KEY}
    status, answer = gemini.call("POST", PATH, {}, own | {"cookie": "a", "traceparent": "b"})
    seen = answer["candidates"][0]["content"]["parts"][0]["text"].split()
    assert (status, {*seen} & {*own, "cookie", "traceparent"}) == (200, {"traceparent"})
    assert gemini.call("POST", PATH, {}, {"x-api-key": KEY})[0] == 200
    assert gemini.call("POST", PATH, {}, {"x-goog-api-key": "wrong"})[0] == 401
    assert "`x-goog-api-key: KEY`" in gemini.call("POST", PATH, {})[1]["error"]
    assert gemini.call("GET", "/v1/models", None, own)[0] == 401
    _, document = gemini.call("GET", "/openapi.json", None, {"x-api-key": KEY})
    (scheme,) = document["paths"][PATH]["post"]["security"][0]
    assert document["components"]["securitySchemes"][scheme]["name"] == "X-Goog-Api-Key"


@pytest.mark.long
def test_googles_sdk_is_admitted(gemini):
    python = python_with("google", "google-genai==3.12.0")
    done = subprocess.run([python, "-c", ASK, gemini.url, KEY], capture_output=True, text=True)
    assert "user-agent" in done.stdout, done.stderr

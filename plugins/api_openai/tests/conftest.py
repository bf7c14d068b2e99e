"""The SDK on a real server, and on the frontend alone over an Engine that follows a script."""

import asyncio
import json
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

import openai
import pytest
from pydantic import BaseModel, TypeAdapter
from starlette.testclient import TestClient

from booster_api_openai._frontend import OpenAIFrontend
from booster_api_openai._responses.store import StoreOptions
from booster_core import Engine, Finished, FrontendSetup, Started, Text, Usage
from support.frontends import app_of, open_gate

USAGE = Usage(
    prompt_tokens=9,
    cached_tokens=4,
    output_tokens=5,
    reasoning_tokens=2,
    queue_s=0,
    prompt_s=0,
    output_s=0,
)


def sdk(url, **more):
    return openai.OpenAI(
        base_url=f"{url}/v1",
        api_key="none",
        max_retries=0,
        _strict_response_validation=True,
        **more,
    )


@pytest.fixture
def client(server):
    with sdk(server.url) as client:
        yield client


@pytest.fixture
def specialist(specialists):
    with sdk(specialists.url) as client:
        yield client


@dataclass
class Scripted:
    """In `script`, an event is yielded, an error is raised, and a number is a pause in seconds."""

    script: list = field(default_factory=lambda: [Text(choice=0, text="Hi")])
    reason: str = "stop"
    refusal: Exception | None = None
    asked: list = field(default_factory=list)
    forgotten: set = field(default_factory=set)
    answer = Engine.answer

    async def forget(self, records):
        self.forgotten |= set(records)

    async def generate(self, request):
        self.asked.append(request)
        if self.refusal:
            raise self.refusal
        yield Started(model="script", prompt_tokens=9)
        for step in self.script:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield step
        yield Finished(choice=0, reason=self.reason, usage=USAGE)

    def post(self, path, body, status=200):
        response = self.http.post(f"/v1/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def translated(self, path, body):
        self.post(path, body)
        return self.asked[-1]

    def events(self, path, body):
        text = self.http.post(f"/v1/{path}", json=body | {"stream": True}).text
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]


@pytest.fixture
def start(tmp_path):
    """Starts a frontend on `tmp_path / "state"`, after stopping the one before."""
    with ExitStack() as stack:

        def start(**options):
            stack.close()
            engine, folder = Scripted(), tmp_path / "state"
            frontend = OpenAIFrontend(
                FrontendSetup(
                    engine=engine,
                    gate=open_gate(),
                    server_id="default",
                    folder=folder,
                    options=StoreOptions(**options),
                )
            )
            app = app_of(frontend)
            app.router.lifespan_context = lambda _: running(frontend)
            engine.http = stack.enter_context(TestClient(app))
            engine.client = sdk("http://testserver", http_client=engine.http)
            return engine

        yield start


@asynccontextmanager
async def running(frontend):
    async with frontend.running():
        yield


@pytest.fixture
def scripted(start):
    return start()


@pytest.fixture(scope="session")
def strictly():
    """Parses JSON as one of the SDK's types, with no coercion and no fields but its own."""
    adapters = {}

    def extras(value):
        if isinstance(value, BaseModel):
            yield from value.model_extra or ()
            value = [getattr(value, name) for name in type(value).model_fields]
        for member in value if isinstance(value, list) else ():
            yield from extras(member)

    def strictly(kind, data, but=()):
        if id(kind) not in adapters:
            adapters[id(kind)] = TypeAdapter(kind)
        parsed = adapters[id(kind)].validate_json(json.dumps(data), strict=True)
        assert set(extras(parsed)) <= {*but, "store"}  # OpenAI sends it; the SDK lacks it
        return parsed

    return strictly

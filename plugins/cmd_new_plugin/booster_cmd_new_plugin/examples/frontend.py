"""A Booster frontend. Its routes take a prompt, and return the answer whole or as a stream."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Finished,
    Frontend,
    FrontendSetup,
    GenerateRequest,
    Int,
    Message,
    Register,
    Route,
    Sampling,
    Started,
    Text,
    describe_route,
    hookimpl,
    parse_request,
    read_json,
    server_sent,
    stream_response,
)

BOOSTER_API = 2

PATH = "/my_plugin/ask"
STREAM_PATH = "/my_plugin/stream"


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a field that was ignored would mislead its sender

    prompt: str
    model: str | None = None
    max_tokens: Int = Field(default=256, ge=1)
    sampling: Sampling = Sampling()

    def as_request(self) -> GenerateRequest:
        return GenerateRequest(
            messages=(Message(role="user", content=self.prompt),),
            model=self.model,
            max_tokens=self.max_tokens,
            sampling=self.sampling,
        )


class Reply(BaseModel):
    text: str
    tokens: int


class Ask(Frontend):
    """A frontend only translates. The core handles keys, limits, errors and disconnects."""

    key_headers = ()  # any header of your protocol's own for the key, such as "x-goog-api-key"

    def __init__(self, setup: FrontendSetup) -> None:
        self.engine = setup.engine

    def routes(self) -> Sequence[Route]:
        return [Route("POST", PATH, self.ask), Route("POST", STREAM_PATH, self.stream)]

    async def ask(self, request: Request) -> Response:
        question = parse_request(Question, await read_json(request))  # or a 400 that says why
        answer = await self.engine.answer(question.as_request())
        return JSONResponse(Reply(text=answer.text, tokens=answer.usage.output_tokens).model_dump())

    async def stream(self, request: Request) -> Response:
        question = parse_request(Question, await read_json(request))
        # The headers wait for the first chunk, so a refusal before it is a real error response.
        return await stream_response(
            self.chunks(question),
            "text/event-stream",
            on_error=lambda error, status: server_sent({"error": str(error)}),
        )

    async def chunks(self, question: Question) -> AsyncGenerator[bytes, None]:
        # When the client hangs up, closing the events stops the model's work.
        async with aclosing(self.engine.generate(question.as_request())) as events:
            async for event in events:
                match event:
                    case Started():
                        yield server_sent({"model": event.model})
                    case Text():
                        yield server_sent({"text": event.text})
                    case Finished():
                        yield server_sent({"tokens": event.usage.output_tokens})

    def openapi(self) -> Mapping[str, Any]:
        example = {"prompt": "Hello!"}
        ask = describe_route("Answer a prompt", body=Question, example=example, answer=Reply)
        stream = describe_route(
            "Stream an answer", body=Question, example=example, streams="text/event-stream"
        )
        return {"paths": {PATH: {"post": ask}, STREAM_PATH: {"post": stream}}}

    def example(self, url: str) -> str:
        return f"""curl {url}{PATH} -d '{{"prompt": "Hello!"}}'"""


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    register("my_plugin", Ask)

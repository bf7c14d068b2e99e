"""A Booster frontend. This one has one route, which takes a prompt and returns the answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from booster_core import (
    Frontend,
    FrontendSetup,
    GenerateRequest,
    Int,
    Message,
    Register,
    Route,
    Sampling,
    describe_route,
    hookimpl,
    parse_request,
    read_json,
)

BOOSTER_API = 1

PATH = "/my_plugin/ask"


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a field that was ignored would mislead its sender

    prompt: str
    model: str | None = None
    max_tokens: Int = Field(default=256, ge=1)
    sampling: Sampling = Sampling()


class Reply(BaseModel):
    text: str
    tokens: int


class Ask(Frontend):
    """A frontend only translates. The core handles keys, limits, errors and disconnects."""

    def __init__(self, setup: FrontendSetup) -> None:
        self.engine = setup.engine

    def routes(self) -> Sequence[Route]:
        return [Route("POST", PATH, self.ask)]

    async def ask(self, request: Request) -> Response:
        question = parse_request(Question, await read_json(request))  # or a 400 that says why
        answer = await self.engine.answer(  # to stream, see engine.generate and stream_response
            GenerateRequest(
                messages=(Message(role="user", content=question.prompt),),
                model=question.model,
                max_tokens=question.max_tokens,
                sampling=question.sampling,
            )
        )
        return JSONResponse(Reply(text=answer.text, tokens=answer.usage.output_tokens).model_dump())

    def openapi(self) -> Mapping[str, Any]:
        operation = describe_route(
            "Answer a prompt", body=Question, example={"prompt": "Hello!"}, answer=Reply
        )
        return {"paths": {PATH: {"post": operation}}}

    def example(self, url: str) -> str:
        return f"""curl {url}{PATH} -d '{{"prompt": "Hello!"}}'"""


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    register("my_plugin", Ask)

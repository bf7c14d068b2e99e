"""Model providers serve some model names from elsewhere, such as another server."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from .embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .errors import InvalidRequest
from .events import Event
from .model_file import Task
from .request import GenerateRequest


@dataclass(frozen=True, kw_only=True)
class ProvidedModel:
    """A model of a provider, as clients see it in lists."""

    name: str
    context: int
    task: Task = "generate"
    takes_images: bool = False
    takes_suffix: bool = False
    reasons: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelProviderSetup:
    """What a provider's factory is given."""

    options: Any
    """The config's `providers.NAME`, as the model that the provider registered."""


class ModelProvider(ABC):
    """Answers the requests that name one of its models.

    A request's `model` is the name as `models` gave it, and its task is that model's. The core
    cancels a call when its client hangs up, its deadline passes or the server stops.
    """

    @abstractmethod
    def models(self) -> Sequence[ProvidedModel]:
        """It is called for each request, so it must not wait for anything."""

    @abstractmethod
    def generate(self, request: GenerateRequest) -> AsyncGenerator[Event, None]:
        """Yield events as `Engine.generate` does. Refuse a field that you cannot honour."""

    async def check(self, request: GenerateRequest) -> None:
        """Raise the refusals of `generate` that can be known without doing the work."""
        return

    async def embed(self, request: EmbedRequest) -> Embeddings:
        raise InvalidRequest(f"{request.model} cannot embed; name another model", "model")

    async def rerank(self, request: RerankRequest) -> Ranking:
        raise InvalidRequest(f"{request.model} cannot rerank; name another model", "model")

    def running(self) -> AbstractAsyncContextManager[object]:
        """Entered before the first request and left after the last."""
        return nullcontext()

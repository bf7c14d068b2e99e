"""The Engine: all that frontends and Python callers see of Booster."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Self

from .embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
from .errors import InvalidRequest
from .events import Answer, Event
from .library import Library
from .model_file import Task
from .request import GenerateRequest, Overflow, Preset, Sampling

_KINDS = {"generate": "a chat or completion", "embed": "an embedding", "rerank": "a reranking"}


@dataclass(frozen=True, kw_only=True)
class Loaded:
    """How a model is running."""

    backend: str
    device: str
    on_gpu: bool
    context: int
    """The context of a request that names none."""
    longest_context: int
    """The longest context that a request can name without a reload."""
    cache_tokens: int
    sequences: int
    memory_bytes: int = 0
    """The memory estimate, with the KV cache full."""
    gpu_bytes: int = 0
    """The part of `memory_bytes` that is in GPUs' own memory."""
    reason: str = ""
    """Why this backend and this device, in a line for people."""
    expires: float | None = None
    """The Unix time at which it unloads if no request comes. None is never."""
    tool_format: str = ""
    """The name of the syntax in which it calls tools. A model that does not generate has none."""
    image_backend: str = ""
    """The backend that it will try to move to when an image arrives. Empty if it stays."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model that requests may name, loaded or not."""

    name: str
    title: str
    """The model's name for people."""
    context: int
    """Until the model is loaded, this is the most that it may get."""
    overflow: Overflow | None
    """None if its settings leave that to the caller."""
    created: int
    """Unix time."""
    digest: str
    """64 hex digits, which change when its weights do."""
    size_bytes: int
    architecture: str
    parameters: int
    quant: str
    preset: Preset
    task: Task = "generate"
    takes_images: bool = False
    format: str = "gguf"
    removable: bool = False
    """Whether `name` is its name in Booster's own store, so that `Library.remove` takes it."""
    loaded: Loaded | None = None

    def wrong_task(self, task: Task, advice: str) -> InvalidRequest:
        """For an Engine to raise when a request needs a model that is made for another task."""
        problem = f"{self.name} is {_KINDS[self.task]} model, but this needs {_KINDS[task]} model"
        return InvalidRequest(f"{problem}; {advice}", "model")


@dataclass(frozen=True, kw_only=True)
class ModelDetails:
    """The facts about a model that take reading its whole header."""

    info: ModelInfo
    metadata: Mapping[str, Any]
    """By GGUF key, without the vocabulary's arrays."""
    tensors: Mapping[str, tuple[str, tuple[int, ...]]]
    """Each tensor's type and shape, with a row's length last."""
    adapters: int
    takes_suffix: bool
    reasons: bool = False
    """Whether its chat template knows of reasoning."""
    chat_template: str = ""
    """The Jinja template that its settings name, or else its file's."""
    sampling: Sampling = field(default_factory=Sampling)
    """What a request gets that sets nothing. Where this is unset too, the sampler decides."""


@dataclass(frozen=True, kw_only=True)
class ModelFit:
    """What a model needs for its smallest useful KV cache, and the memory that there is."""

    fits: bool
    needs_bytes: int = 0
    room_bytes: int = 0
    context: int = 0
    """The context that it has, or would get if it loaded now. 0 if that is unknown."""
    layers: int = 0
    gpu_layers: int = 0
    """The layers on GPUs, with or without their experts."""
    expert_layers: int = 0
    """The layers that have routed experts."""
    gpu_expert_layers: int = 0
    """The layers whose routed experts are on GPUs."""
    problem: str | None = None
    """Why the model cannot run at all."""


@dataclass(frozen=True, kw_only=True)
class ModelStats:
    """The load of one pod, a running copy of a model, and its totals since its worker started."""

    model: str
    pod: str
    on_gpu: bool = False
    sequences: int = 0
    running: int = 0
    waiting: int = 0
    awaiting_load: int = 0
    """The part of `waiting` that waits for the model to load."""
    steps: int = 0
    computed_tokens: int = 0
    prompt_tokens: int = 0
    """The prompt tokens of all answers that have started."""
    cached_tokens: int = 0
    """The prompt tokens that came from the prefix cache."""
    output_tokens: int = 0
    encoded_tokens: int = 0
    """The tokens of the texts that were embedded or reranked."""
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    """The drafted tokens that were right."""
    restored_tokens: int = 0
    """Prompt tokens that came from saved prefixes, in memory or on disk."""
    forward_s: float = 0.0
    """Time inside the backend's forward pass."""
    busy_s: float = 0.0
    """Time spent stepping, the forward pass included."""
    restarts: int = 0
    """How often its worker has died or hung, since the Engine started."""
    restarting: bool = False
    frozen: bool = False
    """Whether its worker has made no progress for ten seconds."""


class Engine(ABC):
    """Runs requests. Wherever a model is named, None, "" and "default" mean the default one.

    A model that is not loaded loads when it is needed.
    """

    library: Library

    async def __aenter__(self) -> Self:
        """Load what must be ready at the start. A server does this once, for its frontends."""
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Unfinished and later requests get Unavailable. It may be called again."""
        return

    @abstractmethod
    def generate(self, request: GenerateRequest | str) -> AsyncGenerator[Event, None]:
        """Yield a request's events; a string is one user message.

        A refusal is raised before `Started`. Closing the generator, or cancelling the task that
        waits on it, stops the work within one step.
        """

    async def answer(self, request: GenerateRequest | str) -> Answer:
        """Wait for the whole answer."""
        async with aclosing(self.generate(request)) as events:
            return Answer.gather([event async for event in events])

    @abstractmethod
    async def check(self, request: GenerateRequest | str) -> None:
        """Raise the refusal that `generate` would, without queueing or computing anything."""

    @abstractmethod
    async def count_tokens(self, request: GenerateRequest | str) -> int:
        """The length of a request's prompt, untrimmed. Far past the context it is an estimate."""

    async def render_prompt(self, request: GenerateRequest | str) -> str:
        """The text that the prompt format makes of a request's `messages`, untrimmed.

        `<__media__>` stands for each image. In this text, a control token that a user typed looks
        like any other, so send `messages` to generate from text that you do not trust.
        """
        raise InvalidRequest(f"{type(self).__name__} cannot show its prompts; send the messages")

    @abstractmethod
    async def embed(self, request: EmbedRequest | Sequence[str]) -> Embeddings:
        """A vector for each text. Cancelling it stops the work within one batch."""

    @abstractmethod
    async def rerank(self, request: RerankRequest) -> Ranking:
        """Score how well each document answers the query."""

    @abstractmethod
    async def tokenize(
        self, text: str, model: str | None = None, *, framed: bool = False
    ) -> list[int]:
        """The ids of `text`, control tokens recognised.

        With `framed`, also those that the model wants around any input, such as BOS.
        """

    @abstractmethod
    async def pieces(self, tokens: Sequence[int], model: str | None = None) -> list[bytes]:
        """Each token's text, which may be part of a character."""

    @abstractmethod
    async def detokenize(self, tokens: Sequence[int], model: str | None = None) -> str:
        """The text of `tokens`, control tokens included."""

    @abstractmethod
    async def models(self) -> list[ModelInfo]:
        """The models that requests may name, loaded or not, the default one first."""

    @abstractmethod
    async def model(self, name: str | None = None) -> ModelInfo:
        """The model that `name` selects, or ModelNotFound."""

    @abstractmethod
    async def describe(self, name: str | None = None) -> ModelDetails:
        """As `model`, with the metadata and the tensors. Neither method loads the model."""

    @abstractmethod
    async def fit(self, name: str | None = None) -> ModelFit:
        """Whether a model would fit in memory. It loads and unloads nothing."""

    @abstractmethod
    async def load(
        self,
        name: str | None = None,
        *,
        context: int | None = None,
        keep_alive_s: float | None = None,
    ) -> ModelInfo:
        """Load a model now, as a request with these fields would."""

    @abstractmethod
    async def unload(self, name: str | None = None) -> None:
        """Unload a model: now if it is idle, and else as soon as it is."""

    async def forget(self, records: Collection[str]) -> None:
        """Erase what is cached of the requests that had one of these as their `record`.

        That covers memory and disk, and requests that are still running. No model is loaded for
        it. All callers share one space of names, so a frontend puts its own name and the caller's
        tenant into each. An Engine that caches nothing need not override it.
        """
        return

    @abstractmethod
    async def stats(self) -> list[ModelStats]:
        """The load of each pod."""

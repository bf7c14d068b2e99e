"""The hooks. A plugin is a module that implements some, named by a `booster` entry point.

Each hook runs at most once in a process, when its kind is first needed, so import heavy modules
inside it and native libraries inside the factory. A hook returns nothing. If it raises,
`booster plugins` shows why and the other plugins go on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import pluggy

if TYPE_CHECKING:
    import click
    from pydantic import BaseModel

    from .._contracts.backend import Backend, Vocabulary
    from .._contracts.backend_setup import BackendSetup, Costs, Gpu
    from .._contracts.drafter import Drafter, DrafterSetup
    from .._contracts.embedding import Encoder
    from .._contracts.engine import Engine
    from .._contracts.frontend import Frontend, FrontendSetup
    from .._contracts.importer import Importer, Quantizer
    from .._contracts.library import Catalog
    from .._contracts.logit_processor import LogitProcessor
    from .._contracts.model_file import FileFormat
    from .._contracts.prompt_format import PromptFormat, PromptFormatSetup
    from .._contracts.provider import ModelProvider, ModelProviderSetup
    from .._contracts.sampler import Sampler
    from .._contracts.wrapper import EngineWrapperSetup

hookspec = pluggy.HookspecMarker("booster")
hookimpl = pluggy.HookimplMarker("booster")

Factory_contra = TypeVar("Factory_contra", contravariant=True)


class Register(Protocol[Factory_contra]):
    """The callback that each hook receives."""

    def __call__(
        self, name: str, factory: Factory_contra, *, options: type[BaseModel] | None = None
    ) -> None:
        """Offer `factory` under `name`. `options` is the pydantic model of its own settings."""


class RegisterBackend(Protocol):
    """The callback that `register_backends` receives."""

    def __call__(
        self,
        name: str,
        factory: Callable[[BackendSetup], Backend | Encoder],
        *,
        options: type[BaseModel] | None = None,
        formats: Sequence[str] = (),
        rank: Callable[[BackendSetup], float] | None = None,
        costs: Callable[[BackendSetup], Costs] | None = None,
        gpus: Callable[[BackendSetup], Sequence[Gpu]] | None = None,
    ) -> None:
        """Offer a backend. If the user names none, all are tried in turn until one loads.

        `formats` names the file formats that the backend reads. Without it, any file is offered.
        `costs` reads only the header and the settings, since the server's own process may call it.
        `gpus` may ask a driver which GPUs it could use. Either declines the model by raising a
        BoosterError, as the factory does. Backends that fit in memory go first, then those on a
        GPU, and then the highest `rank`: 0 by default, 10 or 20 if tuned for this CPU, and 30 if
        tuned for this GPU. Among several that would generate on a GPU, a measurement chooses.
        """


@hookspec
def register_backends(register: RegisterBackend) -> None:
    """Offer ways to run a model. The factory loads one, in that model's worker process."""


@hookspec
def register_file_formats(register: Register[Callable[[], FileFormat]]) -> None:
    """Offer readers of model files. The factory runs whenever a file's header is read."""


@hookspec
def register_samplers(register: Register[Callable[[Vocabulary], Sampler]]) -> None:
    """Offer ways to choose tokens. The factory runs once for each model that uses it."""


@hookspec
def register_logit_processors(register: Register[Callable[[Vocabulary], LogitProcessor]]) -> None:
    """Offer changes to the logits before any sampler. The factory runs once for each model.

    The fields of `options` are the keys of `Sampling.processor_options` that reach the processor.
    """


@hookspec
def register_drafters(register: Register[Callable[[DrafterSetup], Drafter]]) -> None:
    """Offer ways to guess tokens ahead. The factory runs when a model that names it loads."""


@hookspec
def register_prompt_formats(
    register: Register[Callable[[PromptFormatSetup], PromptFormat]],
) -> None:
    """Offer ways to turn messages into a prompt. The factory runs when a model loads."""


@hookspec
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    """Offer API protocols. The factory runs when the server starts."""


@hookspec
def register_engine_wrappers(register: Register[Callable[[EngineWrapperSetup], Engine]]) -> None:
    """Offer wrappers that see every request. If the factory raises, the server does not start."""


@hookspec
def register_model_providers(
    register: Register[Callable[[ModelProviderSetup], ModelProvider]],
) -> None:
    """Offer models that are served from elsewhere. The factory runs when the server starts."""


@hookspec
def register_importers(register: Register[Callable[[], Importer]]) -> None:
    """Offer converters to GGUF. The factory runs when a pull finds no GGUF file."""


@hookspec
def register_quantizers(register: Register[Callable[[], Quantizer]]) -> None:
    """Offer more quantization types. The factory runs when an importer lacks the type asked for."""


@hookspec
def register_catalogs(register: Register[Callable[[], Catalog]]) -> None:
    """Offer other programs' models. The factory runs when models are listed, found or pulled."""


@hookspec
def register_commands(register: Register[Callable[[], click.Command]]) -> None:
    """Offer `booster` subcommands. This hook and its factories run for --help: keep them light."""


@hookspec
def register_self_tests(register: Register[Callable[[Callable[..., None]], object]]) -> None:
    """Offer checks that `booster install` and `booster doctor` run in a child process.

    A check fails by raising or crashing. Its argument is `run_model(backend, **options)`, which
    runs a tiny quantized Llama and raises if the logits are wrong. That needs the package `gguf`.
    """


@hookspec
def register_components(register: Register[Callable[..., Any]]) -> None:
    """Supply parts that the core needs. It is private to the plugins in the core's own wheel."""

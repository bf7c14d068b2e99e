"""Booster's public names. Everything in the modules below this one is private.

A name is imported on first use, so that a plugin's entry point and `booster --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._contracts.backend import (
        Backend,
        BackendSetup,
        CacheFull,
        Checkpointing,
        Encoder,
        Forking,
        Limits,
        Logits,
        Media,
        Passage,
        Saving,
        Seeing,
        Span,
        Vocabulary,
    )
    from ._contracts.conversation import Image, Message, Tool, ToolCall
    from ._contracts.data import Float, Int
    from ._contracts.drafter import Drafter, DrafterSetup, Guesser, GuesserSetup
    from ._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
    from ._contracts.engine import Engine, Loaded, ModelDetails, ModelInfo, ModelStats
    from ._contracts.events import (
        Answer,
        Choice,
        Event,
        Finished,
        Logprob,
        Reasoning,
        Started,
        Text,
        ToolCallPart,
        Usage,
    )
    from ._contracts.frontend import Frontend, FrontendSetup, Route
    from ._contracts.importer import Conversion, Importer, Progress, Quantizer
    from ._contracts.library import Catalog, CatalogFile, CatalogModel, Library
    from ._contracts.prompt_format import CallSyntax, Chat, Prompt, PromptFormat, PromptFormatSetup
    from ._contracts.request import Constraint, GenerateRequest, Overflow, Preset, Sampling
    from ._contracts.sampler import Picker, Sampler, SamplerSetup
    from ._contracts.settings import ModelSettings
    from ._engine.local import LocalEngine
    from ._engine.sync import SyncEngine
    from ._errors import (
        BoosterError,
        ContextExceeded,
        DeadlineExceeded,
        Forbidden,
        InvalidModel,
        InvalidRequest,
        InvalidSettings,
        ModelNotFound,
        NotFound,
        RequestTooLarge,
        Unavailable,
    )
    from ._fit.costs import Costs
    from ._hardware.machine import Gpu
    from ._models.header import TensorInfo
    from ._models.model_file import ModelFile
    from ._plugins.backends import load_backend
    from ._plugins.hookspecs import Register, RegisterBackend, hookimpl
    from ._server.bodies import read_json, server_sent, stream_response
    from ._server.listener import listen
    from ._text_file import read_text
    from ._validation import parse_request, refuse_unknown

__all__ = [
    "Answer",
    "Backend",
    "BackendSetup",
    "BoosterError",
    "CacheFull",
    "CallSyntax",
    "Catalog",
    "CatalogFile",
    "CatalogModel",
    "Chat",
    "Checkpointing",
    "Choice",
    "Constraint",
    "ContextExceeded",
    "Conversion",
    "Costs",
    "DeadlineExceeded",
    "Drafter",
    "DrafterSetup",
    "EmbedRequest",
    "Embeddings",
    "Encoder",
    "Engine",
    "Event",
    "Finished",
    "Float",
    "Forbidden",
    "Forking",
    "Frontend",
    "FrontendSetup",
    "GenerateRequest",
    "Gpu",
    "Guesser",
    "GuesserSetup",
    "Image",
    "Importer",
    "Int",
    "InvalidModel",
    "InvalidRequest",
    "InvalidSettings",
    "Library",
    "Limits",
    "Loaded",
    "LocalEngine",
    "Logits",
    "Logprob",
    "Media",
    "Message",
    "ModelDetails",
    "ModelFile",
    "ModelInfo",
    "ModelNotFound",
    "ModelSettings",
    "ModelStats",
    "NotFound",
    "Overflow",
    "Passage",
    "Picker",
    "Preset",
    "Progress",
    "Prompt",
    "PromptFormat",
    "PromptFormatSetup",
    "Quantizer",
    "Ranking",
    "Reasoning",
    "Register",
    "RegisterBackend",
    "RequestTooLarge",
    "RerankRequest",
    "Route",
    "Sampler",
    "SamplerSetup",
    "Sampling",
    "Saving",
    "Seeing",
    "Span",
    "Started",
    "SyncEngine",
    "TensorInfo",
    "Text",
    "Tool",
    "ToolCall",
    "ToolCallPart",
    "Unavailable",
    "Usage",
    "Vocabulary",
    "hookimpl",
    "listen",
    "load_backend",
    "parse_request",
    "read_json",
    "read_text",
    "refuse_unknown",
    "server_sent",
    "stream_response",
]

_MODULES = {
    "_contracts.backend": (
        "Backend BackendSetup CacheFull Checkpointing Encoder Forking Limits Logits Media "
        "Passage Saving Seeing Span Vocabulary"
    ),
    "_contracts.conversation": ("Image Message Tool ToolCall"),
    "_contracts.data": "Float Int",
    "_contracts.drafter": ("Drafter DrafterSetup Guesser GuesserSetup"),
    "_contracts.embedding": ("EmbedRequest Embeddings Ranking RerankRequest"),
    "_contracts.engine": ("Engine Loaded ModelDetails ModelInfo ModelStats"),
    "_contracts.events": (
        "Answer Choice Event Finished Logprob Reasoning Started Text ToolCallPart Usage"
    ),
    "_contracts.frontend": ("Frontend FrontendSetup Route"),
    "_contracts.importer": ("Conversion Importer Progress Quantizer"),
    "_contracts.library": ("Catalog CatalogFile CatalogModel Library"),
    "_contracts.prompt_format": ("CallSyntax Chat Prompt PromptFormat PromptFormatSetup"),
    "_contracts.request": ("Constraint GenerateRequest Overflow Preset Sampling"),
    "_contracts.sampler": ("Picker Sampler SamplerSetup"),
    "_contracts.settings": ("ModelSettings"),
    "_engine.local": ("LocalEngine"),
    "_engine.sync": ("SyncEngine"),
    "_errors": (
        "BoosterError ContextExceeded DeadlineExceeded Forbidden InvalidModel InvalidRequest "
        "InvalidSettings ModelNotFound NotFound RequestTooLarge Unavailable"
    ),
    "_fit.costs": "Costs",
    "_hardware.machine": "Gpu",
    "_models.header": ("TensorInfo"),
    "_models.model_file": ("ModelFile"),
    "_plugins.backends": ("load_backend"),
    "_plugins.hookspecs": ("Register RegisterBackend hookimpl"),
    "_server.bodies": ("read_json server_sent stream_response"),
    "_server.listener": ("listen"),
    "_text_file": ("read_text"),
    "_validation": ("parse_request refuse_unknown"),
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Booster's public names. Everything in the modules below this one is private.

A name is imported on first use, so that a plugin's entry point and `booster --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._config.roster import PodPlan
    from ._contracts.backend import (
        Backend,
        BackendSetup,
        CacheFull,
        Checkpointing,
        Encoder,
        Forking,
        Layout,
        Limits,
        Logits,
        Media,
        Passage,
        Saving,
        Seeing,
        Span,
        Vocabulary,
    )
    from ._contracts.checkpoints import Checkpoints
    from ._contracts.conversation import Image, Message, Tool, ToolCall
    from ._contracts.data import Float, Int
    from ._contracts.drafter import Drafter, DrafterSetup, Guesser, GuesserSetup
    from ._contracts.embedding import Embeddings, EmbedRequest, Ranking, RerankRequest
    from ._contracts.engine import Engine, Loaded, ModelDetails, ModelFit, ModelInfo, ModelStats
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
    from ._contracts.gate import Caller, Gate, Tls, current_caller
    from ._contracts.importer import Conversion, Importer, Progress, Quantizer
    from ._contracts.library import Catalog, CatalogFile, CatalogModel, Library
    from ._contracts.limits import ServerLimits
    from ._contracts.prompt_format import (
        ArgumentSyntax,
        CallSyntax,
        Chat,
        Prompt,
        PromptFormat,
        PromptFormatSetup,
        TurnSyntax,
    )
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
        RequestTooSlow,
        TooManyRequests,
        Unauthorized,
        Unavailable,
    )
    from ._fit.costs import Costs
    from ._hardware.machine import Gpu
    from ._models.header import TensorInfo
    from ._models.model_file import ModelFile, Task
    from ._models.names import match_name
    from ._offloading import offload
    from ._plugins.backends import load_backend
    from ._plugins.hookspecs import Register, RegisterBackend, hookimpl
    from ._plugins.loading import PLUGIN_API
    from ._server.bodies import read_json
    from ._server.large_json import large_json_response
    from ._server.listener import listen, local_address
    from ._server.operations import describe_route, schema_of
    from ._server.sqlite_file import SqliteFile
    from ._server.streams import server_sent, stream_response
    from ._startup.flags import run_flags
    from ._startup.server_config import ServerConfig
    from ._stdin import with_piped_text
    from ._text_file import read_text
    from ._validation import parse_request, refuse_unknown

__all__ = [
    "PLUGIN_API",
    "Answer",
    "ArgumentSyntax",
    "Backend",
    "BackendSetup",
    "BoosterError",
    "CacheFull",
    "CallSyntax",
    "Caller",
    "Catalog",
    "CatalogFile",
    "CatalogModel",
    "Chat",
    "Checkpointing",
    "Checkpoints",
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
    "Gate",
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
    "Layout",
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
    "ModelFit",
    "ModelInfo",
    "ModelNotFound",
    "ModelSettings",
    "ModelStats",
    "NotFound",
    "Overflow",
    "Passage",
    "Picker",
    "PodPlan",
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
    "RequestTooSlow",
    "RerankRequest",
    "Route",
    "Sampler",
    "SamplerSetup",
    "Sampling",
    "Saving",
    "Seeing",
    "ServerConfig",
    "ServerLimits",
    "Span",
    "SqliteFile",
    "Started",
    "SyncEngine",
    "Task",
    "TensorInfo",
    "Text",
    "Tls",
    "TooManyRequests",
    "Tool",
    "ToolCall",
    "ToolCallPart",
    "TurnSyntax",
    "Unauthorized",
    "Unavailable",
    "Usage",
    "Vocabulary",
    "current_caller",
    "describe_route",
    "hookimpl",
    "large_json_response",
    "listen",
    "load_backend",
    "local_address",
    "match_name",
    "offload",
    "parse_request",
    "read_json",
    "read_text",
    "refuse_unknown",
    "run_flags",
    "schema_of",
    "server_sent",
    "stream_response",
    "with_piped_text",
]

_MODULES = {
    "_config.roster": "PodPlan",
    "_contracts.backend": (
        "Backend BackendSetup CacheFull Checkpointing Encoder Forking Layout Limits Logits "
        "Media Passage Saving Seeing Span Vocabulary"
    ),
    "_contracts.checkpoints": "Checkpoints",
    "_contracts.conversation": "Image Message Tool ToolCall",
    "_contracts.data": "Float Int",
    "_contracts.drafter": "Drafter DrafterSetup Guesser GuesserSetup",
    "_contracts.embedding": "EmbedRequest Embeddings Ranking RerankRequest",
    "_contracts.engine": "Engine Loaded ModelDetails ModelFit ModelInfo ModelStats",
    "_contracts.events": (
        "Answer Choice Event Finished Logprob Reasoning Started Text ToolCallPart Usage"
    ),
    "_contracts.frontend": "Frontend FrontendSetup Route",
    "_contracts.gate": "Caller Gate Tls current_caller",
    "_contracts.importer": "Conversion Importer Progress Quantizer",
    "_contracts.library": "Catalog CatalogFile CatalogModel Library",
    "_contracts.limits": "ServerLimits",
    "_contracts.prompt_format": (
        "ArgumentSyntax CallSyntax Chat Prompt PromptFormat PromptFormatSetup TurnSyntax"
    ),
    "_contracts.request": "Constraint GenerateRequest Overflow Preset Sampling",
    "_contracts.sampler": "Picker Sampler SamplerSetup",
    "_contracts.settings": "ModelSettings",
    "_engine.local": "LocalEngine",
    "_engine.sync": "SyncEngine",
    "_errors": (
        "BoosterError ContextExceeded DeadlineExceeded Forbidden InvalidModel InvalidRequest "
        "InvalidSettings ModelNotFound NotFound RequestTooLarge RequestTooSlow TooManyRequests "
        "Unauthorized Unavailable"
    ),
    "_fit.costs": "Costs",
    "_hardware.machine": "Gpu",
    "_models.header": "TensorInfo",
    "_models.model_file": "ModelFile Task",
    "_models.names": "match_name",
    "_offloading": "offload",
    "_plugins.backends": "load_backend",
    "_plugins.hookspecs": "Register RegisterBackend hookimpl",
    "_plugins.loading": "PLUGIN_API",
    "_server.bodies": "read_json",
    "_server.large_json": "large_json_response",
    "_server.listener": "listen local_address",
    "_server.operations": "describe_route schema_of",
    "_server.sqlite_file": "SqliteFile",
    "_server.streams": "server_sent stream_response",
    "_startup.flags": "run_flags",
    "_startup.server_config": "ServerConfig",
    "_stdin": "with_piped_text",
    "_text_file": "read_text",
    "_validation": "parse_request refuse_unknown",
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

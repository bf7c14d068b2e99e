"""For plugins' tests: a suite for each contract, a fake backend and a tiny model.

    class TestMine(SamplerSuite):
        name = "mine"

It needs the extra `testing`. A name is imported on first use, so that a worker which runs the fake
backend does not load pytest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._backend_suite import BackendSuite
    from ._drafter_suite import DrafterSuite
    from ._fake_backend import FakeBackend
    from ._frontend_suite import FrontendSuite
    from ._prompt_format_suite import PromptFormatSuite
    from ._sampler_suite import SamplerSuite
    from ._tiny_model import write_tiny_model

__all__ = [
    "BackendSuite",
    "DrafterSuite",
    "FakeBackend",
    "FrontendSuite",
    "PromptFormatSuite",
    "SamplerSuite",
    "write_tiny_model",
]

_MODULES = {
    "BackendSuite": "_backend_suite",
    "DrafterSuite": "_drafter_suite",
    "FakeBackend": "_fake_backend",
    "FrontendSuite": "_frontend_suite",
    "PromptFormatSuite": "_prompt_format_suite",
    "SamplerSuite": "_sampler_suite",
    "write_tiny_model": "_tiny_model",
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still catch a misspelt name

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

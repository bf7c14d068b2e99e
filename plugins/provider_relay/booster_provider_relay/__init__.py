"""This plugin relays named models to other servers that speak the OpenAI API."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import ModelProvider, ModelProviderSetup

BOOSTER_API = 2


@hookimpl
def register_model_providers(
    register: Register[Callable[[ModelProviderSetup], ModelProvider]],
) -> None:
    from ._options import RelayOptions

    register("relay", _make_relay, options=RelayOptions)


def _make_relay(setup: ModelProviderSetup) -> ModelProvider:
    from ._relay import Relay  # its HTTP client is slow to import, and most servers relay nothing

    return Relay(setup)

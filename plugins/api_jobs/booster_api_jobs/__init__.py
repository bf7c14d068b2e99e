"""The jobs API: durable jobs and sessions, kept in SQLite."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import Frontend, FrontendSetup

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Callable[[FrontendSetup], Frontend]]) -> None:
    from ._frontend import JobsFrontend
    from ._store import Options

    register("jobs", JobsFrontend, options=Options)

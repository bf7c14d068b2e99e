"""The jobs API: durable jobs and sessions, kept in SQLite."""

from typing import Any

from booster_core import Register, hookimpl

BOOSTER_API = 2


@hookimpl
def register_frontends(register: Register[Any]) -> None:
    from ._frontend import JobsFrontend
    from ._store import Options

    register("jobs", JobsFrontend, options=Options)

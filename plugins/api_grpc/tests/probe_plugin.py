"""Counts a server's tasks in `/health`, and has a backend that loads once a file is gone."""

import asyncio
import os
import time
from pathlib import Path

from booster_core import Costs, Frontend, hookimpl


class Probe(Frontend):
    def routes(self):
        return ()

    async def health(self):
        return {"tasks": len(asyncio.all_tasks())}


def load(setup):
    from support.fault_plugin import SlowBackend

    while Path(os.environ["BOOSTER_HOME"], "gate").exists():
        time.sleep(0.01)
    return SlowBackend(setup.plan_cache())


@hookimpl
def register_frontends(register):
    register("probe", lambda setup: Probe())


@hookimpl
def register_backends(register):
    register("slow", load, costs=lambda setup: Costs(token_bytes=1, longest_context=10**5))

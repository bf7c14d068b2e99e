"""A real server with one frontend, on a thread of the test's process."""

import asyncio
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._contracts.engine import Engine
from .._contracts.frontend import Frontend, FrontendSetup
from .._contracts.limits import ServerLimits
from .._contracts.settings import ModelSettings
from .._engine.local import LocalEngine
from .._hooks.registry import Offer, Plugins
from .._server.browsers import BrowserRules
from .._server.gate import ServerGate
from .._server.guarded_engine import GuardedEngine
from .._server.keys import Keys, parse_keys
from .._server.listener import listen, url
from .._server.server import Server
from . import _quoting_plugin
from ._suite import fail, require, unfailing

HOST, KEY = "127.0.0.1", "the-key-of-the-frontend-suite"
CONTEXT = 512
_START_S, _STOP_S = 120, 30


def make_frontend(
    offer: Offer, options: Any, engine: Engine, folder: Path
) -> tuple[Frontend, ServerGate]:
    gate = ServerGate(Keys(parse_keys([("the key", f"tester:{KEY}")], admin=False)), ServerLimits())
    setup = FrontendSetup(
        engine=GuardedEngine(engine, gate),
        gate=gate,
        server_id="test",
        folder=folder / "state",
        options=options,
        host=HOST,
    )
    with unfailing("The factory", "The Engine is not up yet, and setup.folder may not exist."):
        frontend = offer.factory(setup)
    if not isinstance(frontend, Frontend):
        fail(f"The factory must return a Frontend, not {type(frontend).__name__}.")
    return frontend, gate


class _Threaded(Server):
    @contextmanager
    def _signals(self) -> Iterator[None]:
        yield  # they are pytest's

    def stop(self) -> None:
        self._told_to_stop.set()


class _Faults(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(self.format(record))


class Serving:
    """Runs inside `with`. Without a `model` no worker starts."""

    def __init__(
        self, offer: Offer, options: Any, plugins: Plugins, folder: Path, model: Path | None
    ) -> None:
        self._name, self._folder = offer.name, folder
        engine = LocalEngine(*([_settings(model)] if model else []))
        self.frontend, gate = make_frontend(offer, options, engine, folder)
        with unfailing("Joining its routes", "Return a list of Routes, on paths of your own."):
            frontends = {offer.name: self.frontend}
            self._server = _Threaded(engine, frontends, gate, BrowserRules((), [HOST]), plugins)
        self._faults, self._is_up = _Faults(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._error: Exception | None = None
        self.stray_tasks: list[str] = []
        """Those that were still running when the server had stopped."""

    @property
    def own_address(self) -> str | None:
        return self._server.addresses.get(self._name)

    def take_faults(self) -> str:
        """What has been logged as an error since the last call, to end a message with."""
        texts, self._faults.texts = self._faults.texts, []
        return "\nThe server logged: " + "\n".join(texts) if texts else ""

    def __enter__(self) -> "Serving":
        self._sockets = listen(HOST, 0)
        self.url = url(HOST, self._sockets[0].getsockname()[1], tls=False)
        # A worker finds its backend by an entry point, on the path that it takes from us.
        info = self._folder / f"{_quoting_plugin.NAME}-0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {_quoting_plugin.NAME}\nVersion: 0\n")
        point = f"{_quoting_plugin.NAME} = {_quoting_plugin.__name__}"
        (info / "entry_points.txt").write_text(f"[booster]\n{point}\n")
        sys.path.append(str(self._folder))
        logging.getLogger().addHandler(self._faults)
        self._thread.start()
        if not self._is_up.wait(_START_S) or self._error:
            self._end("Starting the server")
            fail("The server did not start. Have `listening` and `running` yield once they are up.")
        return self

    def __exit__(self, *_: object) -> None:
        self._end("Stopping the server")

    def _end(self, step: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._server.stop)
        self._thread.join(_STOP_S)
        logging.getLogger().removeHandler(self._faults)
        sys.path.remove(str(self._folder))
        for each in self._sockets:
            each.close()
        with unfailing(step, "Look at the frontend's `listening`, `running` and `drain`."):
            if self._error:
                raise self._error
        require(
            not self._thread.is_alive(),
            f"{step} hangs. Have `listening` and `running` end when they are left, and never block "
            "the event loop.",
        )

    def _run(self) -> None:
        async def ready() -> None:
            self._is_up.set()

        async def serve() -> None:
            self._loop = asyncio.get_running_loop()
            await self._server.run(self._sockets, ready, drained=lambda: asyncio.sleep(0))
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                _, stray = await asyncio.wait(others, timeout=0.5)  # a cancelled one needs a turn
                self.stray_tasks = [repr(task.get_coro()) for task in stray]

        try:
            asyncio.run(serve())
        except Exception as error:
            self._error = error
        finally:
            self._is_up.set()


def _settings(model: Path) -> ModelSettings:
    return ModelSettings(
        model=str(model),
        backend=_quoting_plugin.NAME,
        prompt_options={"template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
        context=CONTEXT,
        prefix_disk_mb=0,
        prefix_folder=model.parent / "prefixes",  # a cap of 0 would empty the user's own
    )

"""A real server with one frontend, on a thread of the test's process."""

import asyncio
import logging.handlers
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import Frontend, FrontendSetup, LocalEngine, ModelSettings, ServerLimits
from .._hooks.registry import Offer, Plugins
from .._server.browsers import BrowserRules
from .._server.gate import ServerGate
from .._server.guarded_engine import GuardedEngine
from .._server.keys import Keys, parse_keys
from .._server.listener import listen, url
from .._server.request_context import RequestContext
from .._server.server import Server
from ._fake_backend import QUOTING_BACKEND, FakeBackend
from ._suite import fail, require, unfailing

HOST, KEY = "127.0.0.1", "the-key-of-the-frontend-suite"
CONTEXT = 512
_START_S, _STOP_S = 120, 30


class RecordingGate(ServerGate):
    """A gate with one key, which keeps the context of each request for the tests to examine."""

    def __init__(self) -> None:
        keys = parse_keys([("the key", f"tester:{KEY}")], admin=False)
        # The drain must end well within _STOP_S, or a request left open would look like a hang.
        super().__init__(Keys(keys), ServerLimits(drain_s=5))
        self.requests: list[RequestContext] = []

    @contextmanager
    def record(self, operation: str, headers: Any, client: str = "") -> Iterator[RequestContext]:
        with super().record(operation, headers, client) as context:
            self.requests.append(context)
            yield context


def make_frontend(
    offer: Offer, options: Any, engine: LocalEngine, gate: ServerGate, folder: Path
) -> Frontend:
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
    return frontend


class Serving:
    """A server that runs inside a `with` block. Without a `model`, no worker starts."""

    def __init__(
        self, offer: Offer, options: Any, plugins: Plugins, folder: Path, model: Path | None
    ) -> None:
        self._name, self._folder = offer.name, folder
        engine = LocalEngine(*([_settings(model)] if model else []))
        self.gate = RecordingGate()
        self.frontend = make_frontend(offer, options, engine, self.gate, folder)
        with unfailing("Joining its routes", "Return a list of Routes, on paths of your own."):
            frontends = {offer.name: self.frontend}
            self._server = Server(engine, frontends, self.gate, BrowserRules((), [HOST]), plugins)
        self._faults = logging.handlers.BufferingHandler(sys.maxsize)
        self._faults.setLevel(logging.ERROR)
        self._is_up = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._error: Exception | None = None
        self.stray_tasks: list[str] = []
        """The tasks that were still running when the server had stopped."""

    @property
    def own_address(self) -> str | None:
        return self._server.addresses.get(self._name)

    def take_faults(self) -> str:
        """The errors logged since the last call, as text for the end of a failure's message."""
        records, self._faults.buffer = self._faults.buffer, []
        texts = [self._faults.format(record) for record in records]
        return "\nThe server logged: " + "\n".join(texts) if texts else ""

    def __enter__(self) -> "Serving":
        self._sockets = listen(HOST, 0)
        self.url = url(HOST, self._sockets[0].getsockname()[1], tls=False)
        # A worker finds the fake backend by an entry point, on the sys.path that it inherits.
        info = self._folder / f"{QUOTING_BACKEND}-0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {QUOTING_BACKEND}\nVersion: 0\n")
        point = f"{QUOTING_BACKEND} = {FakeBackend.__module__}"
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
            self._loop.call_soon_threadsafe(self._server.should_stop.set)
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
                _, stray = await asyncio.wait(others, timeout=0.5)  # cancelled ones end here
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
        backend=QUOTING_BACKEND,
        prompt_options={"template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
        context=CONTEXT,
        prefix_disk_mb=0,
        prefix_folder=model.parent / "prefixes",  # a cap of 0 would empty the user's own
    )

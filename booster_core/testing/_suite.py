"""The base of all suites, which finds the plugin under test, and the helpers that fail a test."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, NoReturn, TypeVar

import pytest

from .._contracts.backend import Vocabulary
from .._contracts.errors import InvalidSettings
from .._hooks.registry import Offer, Plugins, installed
from ._tiny_model import write_tiny_model
from ._vocabulary import read_vocabulary

Kept = TypeVar("Kept")
_KEPT = pytest.StashKey[dict[str, Any]]()


def fail(message: str) -> NoReturn:
    """Fail without a traceback, which would show the suite's code and none of the plugin's."""
    raise pytest.fail.Exception(message, pytrace=False) from None


def require(condition: object, message: str) -> None:
    if not condition:
        fail(message)


@contextmanager
def unfailing(call: str, demand: str, *allowed: type[Exception]) -> Iterator[None]:
    """Fail, with the plugin's traceback, if the enclosed call raises what is not `allowed`."""
    __tracebackhide__ = True
    try:
        yield
    except allowed:
        raise
    except Exception as error:
        raise pytest.fail.Exception(f"{call} raised {error!r}. {demand}") from error


def kept(
    request: pytest.FixtureRequest, key: str, make: Callable[[], AbstractContextManager[Kept]]
) -> Kept:
    """Make a value once per test class. A class-scoped fixture could not use narrower fixtures."""
    owner = request.node.getparent(pytest.Class)
    made = owner.stash.setdefault(_KEPT, {})
    if key not in made:
        stack = ExitStack()
        owner.addfinalizer(stack.close)
        made[key] = stack.enter_context(make())
        stack.callback(made.pop, key)
    value: Kept = made[key]
    return value


class Suite:
    """The fixtures and the test that every suite has."""

    name: str
    """The name under which the plugin registers what is tested."""
    options: Mapping[str, Any] = {}
    """The plugin's own settings, as a user would write them."""
    _kind: ClassVar[str]

    @pytest.fixture
    def model(self, tmp_path_factory: pytest.TempPathFactory) -> Path:
        """The model's path. Override it, in any scope, to test with another than the tiny one."""
        path = tmp_path_factory.getbasetemp() / "booster-tiny" / "tiny.gguf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_tiny_model(path)
        return path

    @pytest.fixture(autouse=True)
    def _booster_home(
        self, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        """Keep the tests out of the plugin author's own BOOSTER_HOME."""
        monkeypatch.setenv("BOOSTER_HOME", str(tmp_path_factory.getbasetemp() / "booster-home"))

    @pytest.fixture
    def _installed(self, request: pytest.FixtureRequest) -> Plugins:
        return kept(request, "plugins", lambda: nullcontext(Plugins()))

    @pytest.fixture
    def _vocabulary(self, model: Path, _installed: Plugins) -> Vocabulary:
        return read_vocabulary(model, _installed)

    @pytest.fixture
    def _offer(self, _installed: Plugins) -> Offer:
        kind = self._kind.replace("_", " ")
        if not isinstance(getattr(self, "name", None), str):
            fail(f'Give {type(self).__name__} the name that its {kind} registers: name = "..."')
        try:
            offer = _installed.get(self._kind, self.name)
        except InvalidSettings as error:
            fail(
                f"The {kind} {self.name!r} is not installed. Run `pip install -e .` in its folder, "
                "and again after any change to [project.entry-points.booster] in pyproject.toml. "
                f"That must name a module whose @hookimpl register_{self._kind}s registers it. "
                f"Booster says: {error}"
            )
        try:
            offer.parse_options(self.options)
        except InvalidSettings as error:
            fail(f"Correct {type(self).__name__}.options: {error}")
        return offer

    def test_its_plugin_loads_without_problems(self, _installed: Plugins, _offer: Offer) -> None:
        problems = set(_installed.states[_offer.plugin].problems)
        # If two plugins register the name, the suite may be testing the wrong one.
        names: list[str] = []
        for point in installed():
            names.clear()
            if point.name in _installed.states:
                with suppress(Exception, SystemExit):
                    hook = getattr(point.load(), f"register_{self._kind}s")
                    hook(lambda name, *_, **__: names.append(name))
            if self.name in names:
                problems.update(_installed.states[point.name].problems)
        require(not problems, f"Fix what `booster plugins` reports: {'; '.join(sorted(problems))}")

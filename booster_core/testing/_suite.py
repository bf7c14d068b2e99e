"""What all suites share: finding the plugin, its model, and how a failure reads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, NoReturn, TypeVar

import pytest

from .._contracts.errors import InvalidSettings
from .._hooks.registry import Offer, Plugins
from ._tiny_model import write_tiny_model

Kept = TypeVar("Kept")
_KEPT = pytest.StashKey[dict[str, Any]]()


def fail(message: str) -> NoReturn:
    """Without a traceback, which would show the suite's code and none of the plugin's."""
    raise pytest.fail.Exception(message, pytrace=False) from None


def require(condition: object, message: str) -> None:
    if not condition:
        fail(message)


@contextmanager
def unfailing(call: str, demand: str, *allowed: type[Exception]) -> Iterator[None]:
    """Around a call of the plugin. What it raises is shown with its traceback."""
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
    """Made once for a class. A fixture of that scope could not use an author's narrower one."""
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
    name: str
    """As the plugin registers it."""
    options: Mapping[str, Any] = {}
    """The plugin's own settings, as a user would write them."""
    _kind: ClassVar[str]

    @pytest.fixture
    def model(self, tmp_path_factory: pytest.TempPathFactory) -> Path:
        """The model's file. Override it, in any scope, to test with another than the tiny one."""
        path = tmp_path_factory.getbasetemp() / "booster-tiny" / "tiny.gguf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_tiny_model(path)
        return path

    @pytest.fixture(autouse=True)
    def _booster_home(
        self, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        """Nothing is read from the author's own, or written to it."""
        monkeypatch.setenv("BOOSTER_HOME", str(tmp_path_factory.getbasetemp() / "booster-home"))

    @pytest.fixture
    def _installed(self, request: pytest.FixtureRequest) -> Plugins:
        return kept(request, "plugins", lambda: nullcontext(Plugins()))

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
        # The suite of a name that another plugin took would be testing that other one.
        taken = f"name {self.name!r} is taken"
        problems = [*_installed.states[_offer.plugin].problems]
        problems += [problem for problem in _installed.problems() if taken in problem]
        require(not problems, f"Fix what `booster plugins` reports: {'; '.join(problems)}")

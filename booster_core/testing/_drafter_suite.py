"""Tests that a drafter keeps the contract of `Drafter`."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path

import pytest

from .. import Drafter, DrafterSetup, GuesserSetup, Limits, ModelSettings, Vocabulary, load_backend
from .._hooks.registry import Offer, Plugins
from .._models.files import read_model_file
from .._models.locate import read_companions
from .._models.store import Store
from ._suite import Suite, require, unfailing

_TEXT = "The cat sat on the mat. The cat sat on the hat. The cat sat on the mat."
_OTHER = "The cat ran to the dog, and the dog ran to the cat. The cat ran to the dog."
_PROMPT_TOKENS = 5


class DrafterSuite(Suite):
    """Has the drafter guess at texts that repeat themselves, in the vocabulary of `model`."""

    _kind = "drafter"

    @pytest.fixture
    def drafter(self, _make: Callable[[], Drafter]) -> Drafter:
        """A newly made drafter, for tests of your own."""
        return _make()

    @pytest.fixture
    def _make(
        self, model: Path, _installed: Plugins, _offer: Offer, _vocabulary: Vocabulary
    ) -> Callable[[], Drafter]:
        drafters = {self.name: dict(self.options)}
        settings = ModelSettings(model=str(model), sequences=2, threads=1, drafters=drafters)
        file = read_model_file(model, _installed)
        setup = DrafterSetup(
            settings=settings,
            limits=Limits(context=256, cache_tokens=512, sequences=2, draft_tokens=8),
            vocabulary=_vocabulary,
            options=_offer.parse_options(self.options),
            draft_file=read_companions(file, settings, Store(plugins=_installed)).draft,
            load_backend=partial(load_backend, plugins=_installed),
        )
        return lambda: _offer.factory(setup)

    def test_it_guesses_tokens_with_their_chances(
        self, drafter: Drafter, _vocabulary: Vocabulary
    ) -> None:
        require(
            _guesses(drafter, _vocabulary, _TEXT, "one"),
            f"It guessed nothing at any point of {_TEXT!r}. Yield a guess where there is one.",
        )

    def test_nothing_of_one_tenant_shows_for_another(
        self, _make: Callable[[], Drafter], _vocabulary: Vocabulary
    ) -> None:
        require(
            _is_unaffected(_make, _vocabulary, earlier_tenant="other", repeatable=False),
            "Its guesses changed after another tenant's answer, which an answer's speed would give "
            "away. Keep what it learns apart by setup.tenant.",
        )

    def test_a_repeatable_answer_owes_nothing_to_earlier_ones(
        self, _make: Callable[[], Drafter], _vocabulary: Vocabulary
    ) -> None:
        require(
            _is_unaffected(_make, _vocabulary, earlier_tenant="one", repeatable=True),
            "With setup.repeatable, guesses must follow from the answer's own tokens. Use nothing "
            "from earlier answers then, or decline by returning None from start.",
        )


def _is_unaffected(
    make: Callable[[], Drafter], vocabulary: Vocabulary, earlier_tenant: str, repeatable: bool
) -> bool:
    """Whether a drafter that has seen a similar or the same answer guesses as a new one does."""
    expected = _guesses(make(), vocabulary, _TEXT, "one", repeatable)
    for earlier_text in (_OTHER, _TEXT):
        drafter = make()
        _guesses(drafter, vocabulary, earlier_text, earlier_tenant)
        found = _guesses(drafter, vocabulary, _TEXT, "one", repeatable)
        if found != pytest.approx(expected, abs=0.01):
            return False
    return True


def _guesses(
    drafter: Drafter, vocabulary: Vocabulary, text: str, tenant: str, repeatable: bool = False
) -> dict[tuple[int, int, int], float]:
    """Run one answer. Returns the chance of each guess, by position, place in the draft and id."""
    tokens = vocabulary.encode(text)
    setup = GuesserSetup(tenant=tenant, prompt=tokens[:_PROMPT_TOKENS], repeatable=repeatable)
    chances = {}
    with unfailing("The drafter", "The core drops one that raises. Yield nothing instead."):
        if guesser := drafter.start(setup):
            for end in range(_PROMPT_TOKENS, len(tokens), 2):
                shown = tokens[:end]
                for place, (token, chance) in enumerate(islice(guesser.guess(shown), 3)):
                    is_token = isinstance(token, Integral) and 0 <= token < len(vocabulary.pieces)
                    require(
                        is_token and isinstance(chance, Real) and 0 <= chance <= 1,
                        f"It guessed {(token, chance)}. Yield an id and a chance from 0 to 1.",
                    )
                    chances[end, place, token] = chance
                require(shown == tokens[:end], "`tokens` is the core's list. Copy it to change it.")
            guesser.finish(tokens)
    return chances

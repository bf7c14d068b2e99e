"""Tests that a backend keeps the contract of `Backend`, which the scheduler relies on."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from .. import Backend, BoosterError, CacheFull, Checkpointing, ModelSettings, Saving
from .._hooks.registry import Offer, Plugins
from .._models.backend_loading import load_here
from .._models.files import read_model_file
from .._models.locate import ModelFiles
from ._backend_driver import BackendDriver, logit_error
from ._suite import Suite, fail, kept, require, unfailing

_CONTEXT = 256
_MAX_TOKENS = 4096  # bounds the tests if a backend allocates far more cache than it was asked to
_TEXT = "Hello, world! It's 12:30,\nand  time for tea."
_SAVING = ("state_format", "saves_parts", "save", "state_bytes", "load")


class BackendSuite(Suite):
    """Loads `model` in the test's process, with 1 thread and 4 sequences that share 256 tokens.

    Where the backend lacks a capability, a test does what the core does in its place.
    """

    _kind = "backend"
    tolerance: float = 0.01
    """How far rounding may move a row of logits: the root mean square, as a share of its spread."""

    @pytest.fixture
    def backend(self, _load: Callable[[], Backend]) -> Backend:
        """A newly loaded backend, for tests of your own."""
        return _load()

    @pytest.fixture
    def _load(self, model: Path, _installed: Plugins, _offer: Offer) -> Callable[[], Backend]:
        def load() -> Backend:
            file = read_model_file(model, _installed)
            require(file.task == "generate", f"Give this suite a model that generates, not {model}")
            context = _context(model, _installed)
            settings = ModelSettings(
                model=str(model),
                backend=self.name,
                backend_options=dict(self.options),
                context=context,
                cache_tokens=context,
                sequences=4,
                threads=1,  # on a busy machine, several threads would spin waiting for each other
            )
            try:
                backend = load_here(_installed, ModelFiles(file), settings).backend
            except BoosterError as error:
                fail(
                    f"The backend did not load {model}: {error}\nIf it needs another kind of "
                    "model, give your test class a fixture `model` that returns the path of one."
                )
            if not isinstance(backend, Backend):
                fail(f"The factory must return a Backend, not {type(backend).__name__}.")
            for name in ("limits", "vocabulary"):
                require(hasattr(backend, name), f"Set self.{name} when the backend loads.")
            return backend

        return load

    @pytest.fixture
    def _driver(
        self, request: pytest.FixtureRequest, model: Path, _load: Callable[[], Backend]
    ) -> Iterator[BackendDriver]:
        """The tests share one loaded backend, until a failure leaves its state in doubt."""
        spare: dict[Path, BackendDriver] = kept(request, "driver", lambda: nullcontext({}))
        driver = spare.pop(model, None)
        if not driver:
            driver = BackendDriver(_load(), self.tolerance)
            driver.calibrate()
        spare.clear()
        failures = request.session.testsfailed
        yield driver
        if request.session.testsfailed == failures and not any(driver.held):
            spare[model] = driver

    def test_its_limits_hold_together(
        self, backend: Backend, model: Path, _installed: Plugins
    ) -> None:
        limits, asked = backend.limits, _context(model, _installed)
        least = min(limits.draft_tokens, limits.draft_cost)
        demands = {
            f"a context of at least the {asked} tokens asked for": limits.context >= asked,
            "a cache that holds one whole context": limits.cache_tokens >= limits.context,
            "at least one sequence": limits.sequences >= 1,
            "at least one token in a batch": limits.batch_tokens >= 1,
            "draft_tokens and draft_cost of 0 or more": least >= 0,
        }
        for demand, is_met in demands.items():
            require(is_met, f"{limits} must have {demand}. Start from setup.plan_cache().")

    def test_its_vocabulary_holds_together(self, backend: Backend) -> None:
        vocabulary = backend.vocabulary
        size = len(vocabulary.pieces)
        require(
            size and all(isinstance(piece, bytes) for piece in vocabulary.pieces),
            "vocabulary.pieces must hold each token's text as bytes.",
        )
        named = {
            name: getattr(vocabulary, name)
            for name in ("end_tokens", "control_tokens", "added_tokens", "banned_tokens")
        }
        for name, tokens in (named | {"bos": [vocabulary.bos], "eos": [vocabulary.eos]}).items():
            stray = [token for token in tokens if token is not None and not 0 <= token < size]
            require(not stray, f"vocabulary.{name} has {stray}. Use ids from 0 to {size - 1}.")
        require(
            len(vocabulary.scores) in (0, size), "vocabulary.scores must be empty, or one a token."
        )
        require(
            vocabulary.bos is not None or not vocabulary.wants_bos,
            "A vocabulary that wants_bos must say which token is its bos.",
        )

    def test_the_pieces_of_encoded_text_spell_it(self, _driver: BackendDriver) -> None:
        vocabulary = _driver.backend.vocabulary
        tokens = vocabulary.encode(_TEXT)
        require(
            isinstance(tokens, list) and all(0 <= t < len(vocabulary.pieces) for t in tokens),
            f"vocabulary.encode must return a list of ids, not {tokens!r}.",
        )
        require(vocabulary.bos not in tokens, "vocabulary.encode must add no BOS: the core does.")
        spelt = b"".join(vocabulary.pieces[token] for token in tokens)
        require(
            spelt.removeprefix(b" ") == _TEXT.encode(),
            f"The pieces of {_TEXT!r} spell {spelt!r}. Give each piece as the bytes that it stands "
            "for, with real spaces.",
        )

    def test_encode_matches_control_tokens(self, _driver: BackendDriver) -> None:
        vocabulary = _driver.backend.vocabulary
        whole = sorted(vocabulary.control_tokens | vocabulary.added_tokens)[:200]
        for piece in filter(bytes.strip, (vocabulary.pieces[token] for token in whole)):
            found = [vocabulary.pieces[t] for t in vocabulary.encode(piece.decode(errors="ignore"))]
            require(
                piece in found,
                f"vocabulary.encode splits {piece!r} into {found}. Match control and added tokens "
                "whole, since that is how a prompt format writes them.",
            )

    def test_encode_works_from_several_threads(self, _driver: BackendDriver) -> None:
        encode, texts = _driver.backend.vocabulary.encode, [_TEXT[n:] * 8 for n in range(32)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(encode, texts))
        require(
            together == [list(encode(text)) for text in texts],
            "vocabulary.encode is called from several threads. Share no buffer, or lock it.",
        )

    def test_the_logits_depend_on_the_tokens(self, _driver: BackendDriver) -> None:
        first, *others = (_driver.baseline(tuple(_driver.text(9, seed))) for seed in range(4))
        require(
            any(logit_error(row, first) > self.tolerance for row in others),
            "Different texts give the same logits within `tolerance`, so no other test could "
            "notice a fault. Compute the logits from the tokens, or lower the tolerance.",
        )
        _driver.clear()

    def test_rows_are_those_of_a_spans_last_tokens_in_order(self, _driver: BackendDriver) -> None:
        _driver.feed(0, _driver.text(12), rows=0)
        _driver.feed(0, _driver.text(8, seed=1), rows=4)
        _driver.check(
            "A span appends to what its sequence holds, and gets a row for each of its last "
            "`logits` tokens, the earliest first. A row may depend on no later token."
        )

    def test_chunks_give_what_the_whole_does(self, _driver: BackendDriver) -> None:
        for seed, count in enumerate((1, 2, 33, 1, 1, 17)):
            _driver.feed(_driver.last, _driver.text(count, seed))
        _driver.check(
            "A prompt in several spans must give what it gives in one. Keep each sequence's "
            "earlier tokens, and count positions from span.start."
        )

    def test_a_batch_gives_each_sequence_what_it_gets_alone(self, _driver: BackendDriver) -> None:
        seqs = [seq for seq in (2, 0, 3, 1) if seq <= _driver.last][: _driver.limits.batch_tokens]
        most = _driver.limits.batch_tokens // len(seqs)
        for step, counts in enumerate([(9, 3, 14, 1), (1, 1, 1, 1), (2, 11, 1, 5)]):
            parts = []
            for at, seq in enumerate(seqs):
                tokens = _driver.text(min(counts[at], most), seed=4 * step + seq)
                parts.append((seq, tokens, min((1 + step + at) % 3, len(tokens))))
            _driver.batch(*parts)
        _driver.check(
            "Sequences in one batch must not see each other, and rows come in the order of the "
            "spans, not of the sequences' numbers. Or else set limits.sequences to 1."
        )

    def test_shortlists_agree_with_whole_rows(self, _driver: BackendDriver) -> None:
        seqs = [seq for seq in (2, 0, 1) if seq <= _driver.last][: _driver.limits.batch_tokens]
        most = _driver.limits.batch_tokens // len(seqs)
        for step, (count, rows) in enumerate([(7, (3, 0, 1)), (1, (1, 1, 1))]):
            parts = [
                (seq, _driver.text(min(count, most), 4 * step + seq), min(rows[at], most))
                for at, seq in enumerate(seqs)
            ]
            _driver.forward(*parts, temperatures=[0.8, 2.0, 0.05][: len(seqs)])
        _driver.check("forward_shortlists must compute what forward does, in the same order.")

    def test_a_sequence_holds_a_whole_context(self, _driver: BackendDriver) -> None:
        tokens = _driver.text(min(_driver.limits.context, _MAX_TOKENS))
        _driver.feed(_driver.last, tokens[:-1], rows=0)
        _driver.feed(_driver.last, tokens[-1:])
        _driver.check("One sequence must hold limits.context tokens. State less if it cannot.")

    def test_reusable_changes_nothing(self, _driver: BackendDriver) -> None:
        demand = (
            "reusable only answers a question, and the core asks it of sequences that it then "
            "leaves alone. Change nothing there: that is truncate's work."
        )
        _driver.feed(0, _driver.text(30))
        first, again = ([_driver.reusable(0, n) for n in (30, 29, 11, 1)] for _ in range(2))
        require(first == again, f"{demand}\nIt said {first}, and then {again}.")
        _driver.feed(0, _driver.text(3, seed=1))
        _driver.check(demand)

    @pytest.mark.parametrize("n", [1, 11, 39])
    def test_a_truncated_sequence_goes_on_from_what_is_left(
        self, _driver: BackendDriver, n: int
    ) -> None:
        _driver.feed(0, _driver.text(40))
        _driver.rewind(0, n)
        _driver.feed(0, _driver.text(3, seed=1), rows=3)
        _driver.check(
            "truncate(seq, n) must keep exactly the first n tokens, for any n that reusable "
            "returns. If the backend cannot go back that far, have reusable return less."
        )

    def test_a_draft_can_be_taken_back(self, _driver: BackendDriver) -> None:
        limits = _driver.limits
        longest = min(limits.draft_tokens, limits.batch_tokens - 1, limits.context // 4)
        _driver.feed(0, _driver.text(20))
        for wrong in sorted({longest, longest // 2, min(longest, 1)}):
            _driver.batch((0, _driver.text(longest + 1, seed=wrong), longest + 1))
            _driver.truncate(0, len(_driver.held[0]) - wrong)
            _driver.feed(0, _driver.text(1))
        _driver.check(
            "truncate must take back up to limits.draft_tokens of the span just run, whatever "
            "reusable says. If it cannot, set draft_tokens to 0."
        )

    def test_each_sequence_keeps_its_own_part_of_drafts_in_a_row(
        self, _driver: BackendDriver
    ) -> None:
        seqs = range(min(_driver.limits.sequences, 2, _driver.limits.batch_tokens))
        longest = min(_driver.limits.draft_tokens, _driver.limits.batch_tokens // len(seqs) - 1, 3)
        for step in range(4):
            tokens = [_driver.text(longest + 1, seed=2 * step + seq) for seq in seqs]
            _driver.batch(*((seq, tokens[seq], longest + 1) for seq in seqs))
            for seq in seqs:
                _driver.truncate(seq, len(_driver.held[seq]) - (step + seq) % (longest + 1))
        _driver.check(
            "A draft may follow a draft, and each sequence of a batch may keep any part of its "
            "own. Keep what truncate needs for each sequence, until that sequence's next pass."
        )

    def test_guessing_changes_no_sequence(self, _driver: BackendDriver) -> None:
        for seed, count in enumerate((30, 1, 3)):
            _driver.feed(0, _driver.text(count, seed))
            for seq in (0, _driver.last):
                _driver.guess(seq, _driver.text(1)[0])
        _driver.check("guess must leave every sequence as it was, however far it is iterated.")

    @pytest.mark.parametrize("copy", ["fork", "checkpoint", "save"])
    def test_what_is_left_of_a_draft_is_copied(self, _driver: BackendDriver, copy: str) -> None:
        longest = min(_driver.limits.draft_tokens, _driver.limits.batch_tokens - 1, 4)
        _driver.feed(0, _driver.text(12))
        _driver.batch((0, _driver.text(longest + 1, seed=1), longest + 1))
        _driver.truncate(0, len(_driver.held[0]) - longest // 2)
        tokens, target = _driver.held[0], _driver.last
        if copy == "fork" and target:
            _driver.fork(0, target, len(tokens))
        elif copy == "save" and isinstance(_driver.backend, Saving):
            state = _driver.save(0, 0, len(tokens))
            _driver.truncate(target, 0)
            _driver.load(target, state, tokens)
        elif copy == "checkpoint":
            _driver.checkpoint(0)
            _driver.feed(0, _driver.text(9, seed=2))
            _driver.rewind(0, len(tokens))
        for seq in (target, 0):
            _driver.feed(seq, _driver.text(2, seed=3))
        _driver.check(
            "After part of a draft is taken back, fork, checkpoint and save must copy the state "
            "after the tokens that are left, and leave their source as it was."
        )

    @pytest.mark.parametrize("n", [13, 40])
    def test_a_fork_and_its_source_go_their_own_ways(self, _driver: BackendDriver, n: int) -> None:
        tokens, target = _driver.text(40), _driver.last
        _driver.feed(0, tokens)
        if target:
            _driver.fork(0, target, n)
        else:
            _driver.truncate(0, 0)
        _driver.feed(target, tokens[len(_driver.held[target]) : n], rows=0)
        for seed, seq in enumerate((target, 0, target), 1):
            _driver.feed(seq, _driver.text(3, seed))
        _driver.truncate(0, 0)
        _driver.feed(0, _driver.text(5, seed=4))
        _driver.feed(target, _driver.text(1))
        _driver.check(
            "fork must give the target exactly the first n tokens, and nothing done to either "
            "sequence later may show in the other. Copy what is shared before you change it."
        )

    def test_a_checkpoint_can_be_gone_back_to(self, _driver: BackendDriver) -> None:
        _driver.feed(0, _driver.text(15))
        _driver.checkpoint(0)
        _driver.feed(0, _driver.text(25, seed=1))
        require(
            _driver.reusable(0, 20) >= 15 or not isinstance(_driver.backend, Checkpointing),
            "After checkpoint(seq), reusable must offer the length that the sequence had then.",
        )
        _driver.rewind(0, 15)
        _driver.feed(0, _driver.text(3, seed=2))
        _driver.check("truncate to a checkpoint must bring back the state that was marked there.")

    def test_a_batch_that_does_not_fit_changes_nothing(self, _driver: BackendDriver) -> None:
        limits = _driver.limits
        seqs = range(min(limits.sequences, 4, limits.batch_tokens))
        most = min(29, limits.batch_tokens // len(seqs))
        # A small span goes first, which a careless backend runs before it finds no room.
        sizes = [most] * len(seqs)
        if len(seqs) > 1:
            sizes[0] = 1
        with suppress(CacheFull):
            for step in range((min(limits.context, _MAX_TOKENS) - 1) // most):
                _driver.forward(*((q, _driver.text(sizes[q], 4 * step + q), 0) for q in seqs))
        if len(seqs) > 1:
            _driver.truncate(seqs[-1], 0)
        for seq in seqs:
            _driver.feed(seq, _driver.text(1))
            _driver.truncate(seq, 0)
        _driver.check(
            "forward must run the whole batch, or raise CacheFull having changed nothing: the "
            "scheduler makes room and sends the same spans again. Check the room before any span."
        )

    def test_saved_state_goes_on_in_another_load(
        self, _driver: BackendDriver, _load: Callable[[], Backend]
    ) -> None:
        if not isinstance(_driver.backend, Saving):
            lacking = [name for name in _SAVING if getattr(_driver.backend, name, None) is None]
            require("save" in lacking, f"It lacks {', '.join(lacking)}. Add all of Saving.")
            return
        tokens, other = _driver.text(40), BackendDriver(_load(), self.tolerance)
        require(
            getattr(other.backend, "state_format", None) == _driver.backend.state_format,
            "state_format must be the same in every load with the same settings, or nothing that "
            "was saved is found again.",
        )
        _driver.feed(0, tokens)
        state = _driver.save(0, 0, 40)
        _driver.truncate(0, 0)
        _driver.feed(0, _driver.text(40, seed=1))
        demand = (
            "save must return a copy of all that a sequence needs, and load must restore it in any "
            "sequence of another process."
        )
        with unfailing("load", demand):
            other.load(other.last, state, tokens)
        other.feed(other.last, _driver.text(3, seed=2))
        other.check(demand)
        _driver.check("save must leave the cache as it was.")

    def test_saved_parts_join_up(self, _driver: BackendDriver) -> None:
        if not isinstance(_driver.backend, Saving):
            return
        tokens = _driver.text(40)
        ranges = [(0, 20), (13, 40)] if _driver.backend.saves_parts else [(0, 40)]
        demand = (
            "With saves_parts, save(seq, start, end) must hold just that range, and load must "
            "append it at `start`, also after a cut. If it cannot, set saves_parts to False."
        )
        _driver.feed(0, tokens)
        states = [_driver.save(0, start, end) for start, end in ranges]
        _driver.feed(0, _driver.text(1))
        _driver.clear()
        for (start, end), state in zip(ranges, states, strict=True):
            _driver.truncate(_driver.last, start)
            with unfailing("load", demand):
                _driver.load(_driver.last, state, tokens[start:end])
        _driver.feed(_driver.last, _driver.text(3, seed=1))
        _driver.check(demand)

    def test_state_that_is_cut_short_is_refused(self, _driver: BackendDriver) -> None:
        if not isinstance(_driver.backend, Saving):
            return
        demand = "load must raise ValueError for state that it cannot use, having changed nothing."
        _driver.feed(0, _driver.text(20))
        state = _driver.save(0, 0, 20)
        _driver.clear()
        with suppress(ValueError):
            _driver.load(0, state[: len(state) // 2 - 1], _driver.text(20))
            fail(f"{demand} It took half of a state: check the size.")
        _driver.feed(0, _driver.text(5, seed=1))
        _driver.check(demand)

    def test_a_load_that_does_not_fit_changes_nothing(self, _driver: BackendDriver) -> None:
        if not isinstance(_driver.backend, Saving):
            return
        tokens = _driver.text(min(_driver.limits.context, _MAX_TOKENS) * 2 // 3)
        _driver.feed(0, tokens)
        state = _driver.save(0, 0, len(tokens))
        seqs = range(min(_driver.limits.sequences, 4))
        for seq in seqs[1:]:
            with suppress(CacheFull):
                _driver.load(seq, state, tokens)
        for seq in seqs:
            _driver.feed(seq, _driver.text(2, seed=1))
            _driver.truncate(seq, 0)
        _driver.check("load must take all of a state, or raise CacheFull and take none.")

    def test_any_mix_of_these_gives_what_a_fresh_sequence_does(
        self, _driver: BackendDriver
    ) -> None:
        rng, limits, held = random.Random(0), _driver.limits, _driver.held
        seqs = range(min(limits.sequences, 4, limits.batch_tokens))
        for step in range(40):
            seq, other = rng.choice(seqs), rng.choice(seqs)
            n = rng.randint(len(held[other]) // 2, len(held[other]))
            match rng.choice(["truncate", "fork", "checkpoint", "forward", "forward", "forward"]):
                case "truncate" if n:
                    _driver.truncate(other, _driver.reusable(other, n))
                case "fork" if n and seq != other:
                    _driver.truncate(seq, 0)
                    _driver.fork(other, seq, n)
                case "checkpoint" if held[seq]:
                    _driver.checkpoint(seq)
                case _:
                    size = min(rng.choice([1, 1, 5, 20]), limits.batch_tokens // len(seqs))
                    parts = [
                        (each, _driver.text(size, 4 * step + each), 1)
                        for each in dict.fromkeys([seq, other])
                        if len(held[each]) + size <= limits.context
                    ]
                    with suppress(CacheFull):
                        if parts:
                            _driver.forward(*parts)
        _driver.check(
            "A sequence's logits must follow from its own tokens alone, after any mix of batches, "
            "truncations and forks. If the other tests pass, look for room that is used twice."
        )


def _context(model: Path, plugins: Plugins) -> int:
    return min(_CONTEXT, read_model_file(model, plugins).trained_context or _CONTEXT)

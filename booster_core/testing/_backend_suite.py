"""The contract of a Backend, as tests."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from .._contracts.backend import Backend, CacheFull, Checkpointing, Saving
from .._contracts.errors import BoosterError
from .._contracts.settings import ModelSettings
from .._hooks.registry import Offer, Plugins
from .._models.backends import load_here
from .._models.files import read_model_file
from .._models.locate import ModelFiles
from ._probe import Probe
from ._suite import Suite, fail, kept, require, unfailing

_CONTEXT = 256
_MOST_TOKENS = 4096  # that a test puts in a backend which makes far more room than it was asked to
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
        """Newly loaded, for tests of your own."""
        return _load()

    @pytest.fixture
    def _load(self, model: Path, _installed: Plugins, _offer: Offer) -> Callable[[], Backend]:
        def load() -> Backend:
            file = read_model_file(model, _installed)
            require(file.task == "generate", f"Give this suite a model that generates, not {model}")
            settings = ModelSettings(
                model=str(model),
                backend=self.name,
                backend_options=dict(self.options),
                context=_context(model, _installed),
                cache_tokens=_context(model, _installed),
                sequences=4,
                threads=1,  # more would spin in wait for each other, on a busy machine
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
    def _probe(
        self, request: pytest.FixtureRequest, model: Path, _load: Callable[[], Backend]
    ) -> Iterator[Probe]:
        """Tests share one load, until one of them fails and leaves it in doubt."""
        spare: dict[Path, Probe] = kept(request, "probe", lambda: nullcontext({}))
        if not (probe := spare.pop(model, None)):
            probe = Probe(_load(), self.tolerance)
            probe.calibrate()
        spare.clear()
        failures = request.session.testsfailed
        yield probe
        if request.session.testsfailed == failures and not any(probe.held):
            spare[model] = probe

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

    def test_the_pieces_of_encoded_text_spell_it(self, _probe: Probe) -> None:
        vocabulary = _probe.backend.vocabulary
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

    def test_encode_matches_control_tokens(self, _probe: Probe) -> None:
        vocabulary = _probe.backend.vocabulary
        whole = sorted(vocabulary.control_tokens | vocabulary.added_tokens)[:200]
        for piece in filter(bytes.strip, (vocabulary.pieces[token] for token in whole)):
            found = [vocabulary.pieces[t] for t in vocabulary.encode(piece.decode(errors="ignore"))]
            require(
                piece in found,
                f"vocabulary.encode splits {piece!r} into {found}. Match control and added tokens "
                "whole, since that is how a prompt format writes them.",
            )

    def test_encode_works_from_several_threads(self, _probe: Probe) -> None:
        encode, texts = _probe.backend.vocabulary.encode, [_TEXT[n:] * 8 for n in range(32)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(encode, texts))
        require(
            together == [list(encode(text)) for text in texts],
            "vocabulary.encode is called from several threads. Share no buffer, or lock it.",
        )

    def test_rows_are_those_of_a_spans_last_tokens_in_order(self, _probe: Probe) -> None:
        _probe.feed(0, _probe.text(12), rows=0)
        _probe.feed(0, _probe.text(8, seed=1), rows=4)
        _probe.check(
            "A span appends to what its sequence holds, and gets a row for each of its last "
            "`logits` tokens, the earliest first. A row may depend on no later token."
        )

    def test_chunks_give_what_the_whole_does(self, _probe: Probe) -> None:
        for seed, count in enumerate((1, 2, 33, 1, 1, 17)):
            _probe.feed(_probe.last, _probe.text(count, seed))
        _probe.check(
            "A prompt in several spans must give what it gives in one. Keep each sequence's "
            "earlier tokens, and count positions from span.start."
        )

    def test_a_batch_gives_each_sequence_what_it_gets_alone(self, _probe: Probe) -> None:
        seqs = [seq for seq in (2, 0, 3, 1) if seq <= _probe.last][: _probe.limits.batch_tokens]
        most = _probe.limits.batch_tokens // len(seqs)
        for step, counts in enumerate([(9, 3, 14, 1), (1, 1, 1, 1), (2, 11, 1, 5)]):
            sizes = [min(count, most) for count in counts]
            _probe.batch(
                *(
                    (seq, _probe.text(size, 4 * step + seq), min((1 + step + at) % 3, size))
                    for at, (seq, size) in enumerate(zip(seqs, sizes, strict=False))
                )
            )
        _probe.check(
            "Sequences in one batch must not see each other, and rows come in the order of the "
            "spans, not of the sequences' numbers. Or else set limits.sequences to 1."
        )

    def test_a_sequence_holds_a_whole_context(self, _probe: Probe) -> None:
        tokens = _probe.text(min(_probe.limits.context, _MOST_TOKENS))
        _probe.feed(_probe.last, tokens[:-1], rows=0)
        _probe.feed(_probe.last, tokens[-1:])
        _probe.check("One sequence must hold limits.context tokens. State less if it cannot.")

    def test_reusable_changes_nothing(self, _probe: Probe) -> None:
        demand = (
            "reusable only answers a question, and the core asks it of sequences that it then "
            "leaves alone. Change nothing there: that is truncate's work."
        )
        _probe.feed(0, _probe.text(30))
        first, again = ([_probe.reusable(0, n) for n in (30, 29, 11, 1)] for _ in range(2))
        require(first == again, f"{demand}\nIt said {first}, and then {again}.")
        _probe.feed(0, _probe.text(3, seed=1))
        _probe.check(demand)

    @pytest.mark.parametrize("n", [1, 11, 39])
    def test_a_truncated_sequence_goes_on_from_what_is_left(self, _probe: Probe, n: int) -> None:
        _probe.feed(0, _probe.text(40))
        _probe.rewind(0, n)
        _probe.feed(0, _probe.text(3, seed=1), rows=3)
        _probe.check(
            "truncate(seq, n) must keep exactly the first n tokens, for any n that reusable "
            "returns. If the backend cannot go back that far, have reusable return less."
        )

    def test_a_draft_can_be_taken_back(self, _probe: Probe) -> None:
        limits = _probe.limits
        longest = min(limits.draft_tokens, limits.batch_tokens - 1, limits.context // 4)
        _probe.feed(0, _probe.text(20))
        for wrong in sorted({longest, longest // 2, min(longest, 1)}):
            _probe.batch((0, _probe.text(longest + 1, seed=wrong), longest + 1))
            _probe.truncate(0, len(_probe.held[0]) - wrong)
            _probe.feed(0, _probe.text(1))
        _probe.check(
            "truncate must take back up to limits.draft_tokens of the span just run, whatever "
            "reusable says. If it cannot, set draft_tokens to 0."
        )

    @pytest.mark.parametrize("n", [13, 40])
    def test_a_fork_and_its_source_go_their_own_ways(self, _probe: Probe, n: int) -> None:
        tokens, target = _probe.text(40), _probe.last
        _probe.feed(0, tokens)
        if target:
            _probe.fork(0, target, n)
        else:
            _probe.truncate(0, 0)
        _probe.feed(target, tokens[len(_probe.held[target]) : n], rows=0)
        for seed, seq in enumerate((target, 0, target), 1):
            _probe.feed(seq, _probe.text(3, seed))
        _probe.truncate(0, 0)
        _probe.feed(0, _probe.text(5, seed=4))
        _probe.feed(target, _probe.text(1))
        _probe.check(
            "fork must give the target exactly the first n tokens, and nothing done to either "
            "sequence later may show in the other. Copy what is shared before you change it."
        )

    def test_a_checkpoint_can_be_gone_back_to(self, _probe: Probe) -> None:
        _probe.feed(0, _probe.text(15))
        _probe.checkpoint(0)
        _probe.feed(0, _probe.text(25, seed=1))
        require(
            _probe.reusable(0, 20) >= 15 or not isinstance(_probe.backend, Checkpointing),
            "After checkpoint(seq), reusable must offer the length that the sequence had then.",
        )
        _probe.rewind(0, 15)
        _probe.feed(0, _probe.text(3, seed=2))
        _probe.check("truncate to a checkpoint must bring back the state that was marked there.")

    def test_a_batch_that_does_not_fit_changes_nothing(self, _probe: Probe) -> None:
        limits = _probe.limits
        seqs = range(min(limits.sequences, 4, limits.batch_tokens))
        most = min(29, limits.batch_tokens // len(seqs))
        # A small span goes first, which a careless backend runs before it finds no room.
        sizes = [1 if seq == 0 < seqs[-1] else most for seq in seqs]
        with suppress(CacheFull):
            for step in range((min(limits.context, _MOST_TOKENS) - 1) // most):
                _probe.forward(*((q, _probe.text(sizes[q], 4 * step + q), 0) for q in seqs))
        if seqs[-1]:
            _probe.truncate(seqs[-1], 0)
        for seq in seqs:
            _probe.feed(seq, _probe.text(1))
            _probe.truncate(seq, 0)
        _probe.check(
            "forward must run the whole batch, or raise CacheFull having changed nothing: the "
            "scheduler makes room and sends the same spans again. Check the room before any span."
        )

    def test_saved_state_goes_on_in_another_load(
        self, _probe: Probe, _load: Callable[[], Backend]
    ) -> None:
        if not isinstance(_probe.backend, Saving):
            return _require_no_saving(_probe.backend)
        tokens, other = _probe.text(40), Probe(_load(), self.tolerance)
        require(
            getattr(other.backend, "state_format", None) == _probe.backend.state_format,
            "state_format must be the same in every load with the same settings, or nothing that "
            "was saved is found again.",
        )
        _probe.feed(0, tokens)
        state = _probe.save(0, 0, 40)
        _probe.truncate(0, 0)
        _probe.feed(0, _probe.text(40, seed=1))
        demand = (
            "save must return a copy of all that a sequence needs, and load must restore it in any "
            "sequence of another process."
        )
        with unfailing("load", demand):
            other.load(other.last, state, tokens)
        other.feed(other.last, _probe.text(3, seed=2))
        other.check(demand)
        return _probe.check("save must leave the cache as it was.")

    def test_saved_parts_join_up(self, _probe: Probe) -> None:
        if not isinstance(_probe.backend, Saving):
            return _require_no_saving(_probe.backend)
        tokens = _probe.text(40)
        ranges = [(0, 20), (13, 40)] if _probe.backend.saves_parts else [(0, 40)]
        demand = (
            "With saves_parts, save(seq, start, end) must hold just that range, and load must "
            "append it at `start`, also after a cut. If it cannot, set saves_parts to False."
        )
        _probe.feed(0, tokens)
        states = [_probe.save(0, start, end) for start, end in ranges]
        _probe.feed(0, _probe.text(1))
        _probe.clear()
        for (start, end), state in zip(ranges, states, strict=True):
            _probe.truncate(_probe.last, start)
            with unfailing("load", demand):
                _probe.load(_probe.last, state, tokens[start:end])
        _probe.feed(_probe.last, _probe.text(3, seed=1))
        return _probe.check(demand)

    def test_state_that_is_cut_short_is_refused(self, _probe: Probe) -> None:
        if not isinstance(_probe.backend, Saving):
            return _require_no_saving(_probe.backend)
        demand = "load must raise ValueError for state that it cannot use, having changed nothing."
        _probe.feed(0, _probe.text(20))
        state = _probe.save(0, 0, 20)
        _probe.clear()
        with suppress(ValueError):
            _probe.load(0, state[: len(state) // 2 - 1], _probe.text(20))
            fail(f"{demand} It took half of a state: check the size.")
        _probe.feed(0, _probe.text(5, seed=1))
        return _probe.check(demand)

    def test_a_load_that_does_not_fit_changes_nothing(self, _probe: Probe) -> None:
        if not isinstance(_probe.backend, Saving):
            return _require_no_saving(_probe.backend)
        tokens = _probe.text(min(_probe.limits.context, _MOST_TOKENS) * 2 // 3)
        _probe.feed(0, tokens)
        state = _probe.save(0, 0, len(tokens))
        seqs = range(min(_probe.limits.sequences, 4))
        for seq in seqs[1:]:
            with suppress(CacheFull):
                _probe.load(seq, state, tokens)
        for seq in seqs:
            _probe.feed(seq, _probe.text(2, seed=1))
            _probe.truncate(seq, 0)
        return _probe.check("load must take all of a state, or raise CacheFull and take none.")

    def test_any_mix_of_these_gives_what_a_fresh_sequence_does(self, _probe: Probe) -> None:
        rng, limits, held = random.Random(0), _probe.limits, _probe.held
        seqs = range(min(limits.sequences, 4, limits.batch_tokens))
        for step in range(40):
            seq, other = rng.choice(seqs), rng.choice(seqs)
            n = rng.randint(len(held[other]) // 2, len(held[other]))
            match rng.choice(["truncate", "fork", "checkpoint", "forward", "forward", "forward"]):
                case "truncate" if n:
                    _probe.truncate(other, _probe.reusable(other, n))
                case "fork" if n and seq != other:
                    _probe.truncate(seq, 0)
                    _probe.fork(other, seq, n)
                case "checkpoint" if held[seq]:
                    _probe.checkpoint(seq)
                case _:
                    size = min(rng.choice([1, 1, 5, 20]), limits.batch_tokens // len(seqs))
                    parts = [
                        (each, _probe.text(size, 4 * step + each), 1)
                        for each in dict.fromkeys([seq, other])
                        if len(held[each]) + size <= limits.context
                    ]
                    with suppress(CacheFull):
                        if parts:
                            _probe.forward(*parts)
        _probe.check(
            "A sequence's logits must follow from its own tokens alone, after any mix of batches, "
            "truncations and forks. If the other tests pass, look for room that is used twice."
        )


def _context(model: Path, plugins: Plugins) -> int:
    return min(_CONTEXT, read_model_file(model, plugins).trained_context or _CONTEXT)


def _require_no_saving(backend: Backend) -> None:
    lacking = [name for name in _SAVING if getattr(backend, name, None) is None]
    require(
        "save" in lacking,
        f"The core saves nothing of a backend that lacks {', '.join(lacking)}. Add all of Saving.",
    )

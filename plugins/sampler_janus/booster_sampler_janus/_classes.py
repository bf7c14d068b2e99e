"""Classes each token of a vocabulary by its text. Nothing here depends on the options."""

import heapq
from collections import defaultdict
from functools import reduce
from operator import and_

import numpy as np

from booster_core import Logits, Vocabulary

from . import _scripts

_LAYOUT = ("\n", "\n\n", " ", *",.", *"،۔।։。、，")
_INDENT = ("  ", "    ")
_EXACT = frozenset((" *", " =", " -", " +", *"{}[]", " {", " }", " [", " ]", "```"))
_PUNCTUATION = (" \N{EM DASH}", " \N{EN DASH}", *"-:;()", " (", " )")
_WEIGHTS = (
    dict.fromkeys(_LAYOUT, 0.1) | dict.fromkeys(_INDENT, 0.2) | dict.fromkeys(_PUNCTUATION, 0.3)
)
_EXACT_WEIGHT = 0.2
_WORD_START_WEIGHTS = [0.3] * 100 + [0.4] * 400 + [0.5] * 1500  # by rank


class Classes:
    """Arrays with an entry for each token."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        size = len(vocabulary.pieces)
        self.weights = np.ones(size, np.float32)
        """The share of the penalty that it takes."""
        self.strict = np.zeros(size, np.bool_)
        """Whether the cutoff is `hi` when it is the best."""
        self.continues = np.zeros(size, np.uint32)
        """The scripts in which it is a continuation."""
        self.breaks = np.zeros(size, np.uint32)
        """The scripts whose words it would carry on in another one."""
        self._weights_after = {0: self.weights}
        self._halves_after: dict[int, Logits] = {}

        self.strict[list(vocabulary.end_tokens)] = True
        textless = vocabulary.end_tokens | vocabulary.control_tokens
        word_starts: defaultdict[int, list[int]] = defaultdict(list)
        for token, piece in enumerate(vocabulary.pieces):
            if token not in textless and (scripts := self._classify(token, piece)):
                word_starts[scripts].append(token)
        # Each script is ranked apart, or English would take all places.
        scores, places = vocabulary.scores, len(_WORD_START_WEIGHTS)
        for tokens in word_starts.values():
            if len(scores):
                tokens = heapq.nlargest(places, tokens, key=scores.__getitem__)
            self.weights[tokens[:places]] = _WORD_START_WEIGHTS[: len(tokens)]

    def weights_after(self, alphabet: int) -> Logits:
        """`weights`, with a fifth for the continuations of this alphabet."""
        if alphabet not in self._weights_after:
            own = self.continues & alphabet
            self._weights_after[alphabet] = np.where(own, self.weights / 5, self.weights)
        return self._weights_after[alphabet]

    def halves_after(self, alphabet: int) -> Logits:
        """A half for each token that breaks words of this alphabet, and 1 for the rest."""
        if alphabet not in self._halves_after:
            foreign = self.breaks & alphabet
            self._halves_after[alphabet] = np.where(foreign, np.float32(0.5), np.float32(1))
        return self._halves_after[alphabet]

    def _classify(self, token: int, piece: bytes) -> int:
        """Fill in a token's entries. Returns its script if it begins a word, else 0."""
        try:
            text = piece.decode()
        except UnicodeDecodeError:
            characters = sum(not 0x80 <= byte < 0xC0 for byte in piece.removeprefix(b" "))
            self._add_continuation(token, max(characters, 1), _scripts.of_fragment(piece))
            if piece[0] < 0x80 and not piece[:1].isalpha():
                self.breaks[token] = 0  # the word before it is over
            return 0
        bare = text.removeprefix(" ")
        if text in _WEIGHTS:
            self.weights[token] = _WEIGHTS[text]
        elif text in _EXACT or bare.removeprefix("-").isdecimal():
            self.weights[token], self.strict[token] = _EXACT_WEIGHT, True
        elif (scripts := _scripts_of_letters(bare)) is not None:
            if bare != text:
                return _scripts.of_character(bare[0])
            if text == text.lower():  # true of scripts with no capitals, unlike islower
                self._add_continuation(token, len(text), scripts)
        return 0

    def _add_continuation(self, token: int, letters: int, scripts: int) -> None:
        self.weights[token] = 0.2 + 0.35 * (min(letters, 20) - 1) / 19
        self.strict[token] = True
        self.continues[token] = scripts
        self.breaks[token] = _scripts.ANY ^ scripts


def _scripts_of_letters(text: str) -> int | None:
    """The scripts that all its letters belong to, or None unless it is letters only."""
    if text.isascii():
        return _scripts.LATIN if text.isalpha() else None
    each = set(map(_scripts.of_character, text))
    return None if 0 in each else reduce(and_, each)

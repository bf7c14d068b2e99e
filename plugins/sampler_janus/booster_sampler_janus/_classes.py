"""Sorts a vocabulary's tokens into Janus's classes by their text. The README lists the classes."""

import heapq
from collections import defaultdict
from functools import cache, reduce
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
_WORD_START_WEIGHTS = [0.3] * 100 + [0.4] * 400 + [0.5] * 1500  # by rank of frequency


class TokenClasses:
    """Arrays that are indexed by token id. They do not depend on a request's options."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        size = len(vocabulary.pieces)
        self.weights = np.ones(size, np.float32)
        """The share of the repetition penalty that a token takes."""
        self.uses_hi = np.zeros(size, np.bool_)
        """Whether the cutoff is `hi`, and not `lo`, when the token has the best logit."""
        self.continues = np.zeros(size, np.uint32)
        """The set of scripts in which the token continues a word."""
        self.foreign_to = np.zeros(size, np.uint32)
        """The set of scripts whose words the token would continue in a different script."""
        self.weights_after = cache(self._weights_after)
        self.script_factors_after = cache(self._script_factors_after)

        self.uses_hi[list(vocabulary.end_tokens)] = True
        textless = vocabulary.end_tokens | vocabulary.control_tokens
        word_starts: defaultdict[int, list[int]] = defaultdict(list)
        for token, piece in enumerate(vocabulary.pieces):
            scripts = 0 if token in textless else self._classify(token, piece)
            if scripts:
                word_starts[scripts].append(token)
        # Each script is ranked apart, or English would take all the top ranks.
        scores = vocabulary.scores
        ranks = len(_WORD_START_WEIGHTS)
        for tokens in word_starts.values():
            if len(scores):
                tokens = heapq.nlargest(ranks, tokens, key=scores.__getitem__)
            self.weights[tokens[:ranks]] = _WORD_START_WEIGHTS[: len(tokens)]

    def _weights_after(self, alphabet: int) -> Logits:
        """The penalty weights inside a word of this alphabet, whose continuations take a fifth."""
        return np.where(self.continues & alphabet, self.weights / 5, self.weights)

    def _script_factors_after(self, alphabet: int) -> Logits:
        """The logit factors inside a word of this alphabet: a half for foreign tokens, else 1."""
        return np.where(self.foreign_to & alphabet, np.float32(0.5), np.float32(1))

    def _classify(self, token: int, piece: bytes) -> int:
        """Fill in a token's entries. Returns its script if it begins a word, else 0."""
        try:
            text = piece.decode()
        except UnicodeDecodeError:  # the token holds part of a character
            characters = sum(not 0x80 <= byte < 0xC0 for byte in piece.removeprefix(b" "))
            self._add_continuation(token, max(characters, 1), _scripts.of_fragment(piece))
            if piece[0] < 0x80 and not piece[:1].isalpha():
                self.foreign_to[token] = 0  # a leading space or symbol has ended the word
            return 0
        bare = text.removeprefix(" ")
        if text in _WEIGHTS:
            self.weights[token] = _WEIGHTS[text]
        elif text in _EXACT or bare.removeprefix("-").isdecimal():
            self.weights[token] = _EXACT_WEIGHT
            self.uses_hi[token] = True
        elif (scripts := _scripts_of_letters(bare)) is not None:
            if text.startswith(" "):
                return _scripts.of_character(bare[0])
            if text == text.lower():  # true of scripts with no capitals, unlike islower
                self._add_continuation(token, len(text), scripts)
        return 0

    def _add_continuation(self, token: int, letters: int, scripts: int) -> None:
        self.weights[token] = 0.2 + 0.35 * (min(letters, 20) - 1) / 19
        self.uses_hi[token] = True
        self.continues[token] = scripts
        self.foreign_to[token] = _scripts.ANY ^ scripts


def _scripts_of_letters(text: str) -> int | None:
    """The scripts that all letters of `text` belong to, or None if it has a non-letter."""
    if text.isascii():
        return _scripts.LATIN if text.isalpha() else None
    each = set(map(_scripts.of_character, text))
    return None if 0 in each else reduce(and_, each)

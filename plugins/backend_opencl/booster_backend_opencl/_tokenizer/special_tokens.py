"""Special tokens: which tokens are control, added or end tokens, and finding them in text.

Many files mark these wrongly or not at all, so well-known names count too, as in llama.cpp.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from .base import CONTROL, UNKNOWN, USER_DEFINED, TokenizerKeys, Tokens

_END_NAMES = """
    </s> <eos> [EOS] <|endoftext|> <|end_of_text|> <｜end▁of▁sentence｜>
    <EOT> _<EOT> [EOT] <|eot|> <|eot_id|> <|eom_id|> <|end|> <|im_end|> <|ifm|im_end|>
    <end_of_turn> <end_of_utterance> <turn|> [e~[
    <|return|> <|call|> <|calls|> <|flush|> <|tool_response>
"""

# Fill-in-the-middle tokens: the keys that may give one's id, and its usual names if none does.
_INFILL = {
    "prefix fim_pre": "<|fim_prefix|> <fim_prefix> <fim-prefix> <PRE> ▁<PRE> <｜fim▁begin｜> "
    "<|code_prefix|> <|prefix|> <|plamo:fim_prefix|>",
    "suffix fim_suf": "<|fim_suffix|> <fim_suffix> <fim-suffix> <SUF> ▁<SUF> <｜fim▁hole｜> "
    "<|code_suffix|> <|suffix|> <|plamo:fim_suffix|>",
    "middle fim_mid": "<|fim_middle|> <fim_middle> <fim-middle> <MID> ▁<MID> <｜fim▁end｜> "
    "<|code_middle|> <|middle|> <|plamo:fim_middle|>",
    "fim_pad": "<|fim_pad|> <fim_pad> <fim-pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <fim-repo> <REPO> <|repo_name|> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
_INFILL_ENDS = ("fim_pad", "fim_rep", "fim_sep")  # these also end an answer

# Parts of the Harmony format, which a client has to see in order to parse an answer.
_SHOWN_NAMES = "<|start|> <|channel|> <|constrain|> <|message|>"

_MASK = b"\xff"  # overwrites a match; no UTF-8 text has this byte, so no token does
_SPACES = re.compile(rb"\s*")


@dataclass(frozen=True)
class TokenRoles:
    """The ids of the tokens that end an answer, structure a prompt, or are matched whole."""

    end: frozenset[int]
    control: frozenset[int]
    added: frozenset[int]
    plain: frozenset[int]
    """Tokens that are ordinary text, whatever type the file gives them."""


def read_roles(keys: TokenizerKeys, tokens: Tokens, eos: int | None) -> TokenRoles:
    def named(names: str) -> list[int]:
        return [tokens.ids[name] for name in names.encode().split() if name in tokens.ids]

    def declared(names: Iterable[str]) -> list[int]:
        found = (keys.token(f"{name}_token_id", len(tokens.texts)) for name in names)
        return [token for token in found if token is not None]

    control = {token for token, kind in enumerate(tokens.types) if kind in (CONTROL, UNKNOWN)}
    added = {token for token, kind in enumerate(tokens.types) if kind == USER_DEFINED}
    end = set(named(_END_NAMES))
    control |= end
    end.update(declared(["eot", "eom"]), [] if eos is None else [eos])
    for key_names, names in _INFILL.items():
        found = declared(key_names.split())[:1]
        if not found:
            found = named(names)[:1]
            control.update(found)
        if key_names in _INFILL_ENDS:
            end.update(found)

    shown = set(named(_SHOWN_NAMES))
    if named("<|call|> <|calls|>") and named("<|return|> <|flush|>"):
        # Here `<|end|>` closes one message of an answer that goes on.
        shown.update(named("<|end|>"))
        end.difference_update(named("<|end|>"))
    # These vocabularies have `</s>` as the HTML tag.
    has_html_tag = (
        named("<|tool_response>")
        or end.intersection(named("<|plamo:eos|>"))
        or b'<rfl:parameter name="' in tokens.ids
    )
    plain = frozenset(named("</s>") if has_html_tag else ())
    return TokenRoles(
        end=frozenset(end - plain),
        control=frozenset(control - shown - plain),
        added=frozenset((added | shown) - plain),
        plain=plain,
    )


class SpecialTokenSplitter:
    """Finds control and added tokens in text. They are matched whole, before any other token."""

    def __init__(self, ids: Mapping[bytes, int], stripping: Collection[int]) -> None:
        """The tokens in `stripping` swallow the white space after them."""
        self._ids, self._stripping = ids, stripping
        # Of two tokens that overlap, the longer wins even if it starts later. So each length has
        # its own pass over the text, longest first.
        ordered = sorted(ids, key=lambda text: (-len(text), text))
        self._passes = [_candidate_pattern(list(texts)) for _, texts in groupby(ordered, key=len)]

    def split(self, text: bytes) -> Iterator[bytes | int]:
        """The special tokens' ids and the stretches of text between them, in order."""
        done = 0
        for start, end, token in sorted(self._find(bytearray(text))):
            if done < start:
                yield text[done:start]
            yield token
            done = end
        if done < len(text):
            yield text[done:]

    def _find(self, text: bytearray) -> Iterator[tuple[int, int, int]]:
        for pattern in self._passes:
            end = 0
            while match := pattern.search(text, end):
                start, end = match.span()
                token = self._ids.get(bytes(match[0]))
                if token is None:
                    end = start + 1
                    continue
                if token in self._stripping and (spaces := _SPACES.match(text, end)):
                    end = spaces.end()
                text[start:end] = _MASK * (end - start)
                yield start, end, token


def _candidate_pattern(texts: list[bytes]) -> re.Pattern[bytes]:
    """Matches these sorted texts of one length, and a few look-alikes.

    Listing the bytes that each position may hold keeps it small for thousands of numbered tokens.
    """
    branches = (
        b"".join(b"[%s]" % re.escape(bytes(set(column))) for column in zip(*group, strict=True))
        for _, group in groupby(texts, key=lambda text: text[0])
    )
    return re.compile(b"|".join(branches))

"""Which tokens structure a prompt and which end an answer.

Many files mark these wrongly or not at all, so well-known names count too, as in llama.cpp.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from .keys import Keys
from .tokens import CONTROL, UNKNOWN, USER_DEFINED, Tokens

_END_NAMES = """
    </s> <eos> [EOS] <|endoftext|> <|end_of_text|> <｜end▁of▁sentence｜>
    <EOT> _<EOT> [EOT] <|eot|> <|eot_id|> <|eom_id|> <|end|> <|im_end|> <|ifm|im_end|>
    <end_of_turn> <end_of_utterance> <turn|> [e~[
    <|return|> <|call|> <|calls|> <|flush|> <|tool_response>
"""

# Fill-in-the-middle tokens: whether one ends an answer, the keys that may give its id, and the
# names that it goes by if none does.
_INFILL = (
    (
        False,
        "prefix fim_pre",
        "<|fim_prefix|> <fim_prefix> <fim-prefix> <PRE> ▁<PRE> <｜fim▁begin｜> <|code_prefix|> "
        "<|prefix|> <|plamo:fim_prefix|>",
    ),
    (
        False,
        "suffix fim_suf",
        "<|fim_suffix|> <fim_suffix> <fim-suffix> <SUF> ▁<SUF> <｜fim▁hole｜> <|code_suffix|> "
        "<|suffix|> <|plamo:fim_suffix|>",
    ),
    (
        False,
        "middle fim_mid",
        "<|fim_middle|> <fim_middle> <fim-middle> <MID> ▁<MID> <｜fim▁end｜> <|code_middle|> "
        "<|middle|> <|plamo:fim_middle|>",
    ),
    (True, "fim_pad", "<|fim_pad|> <fim_pad> <fim-pad> <PAD> [PAD]"),
    (True, "fim_rep", "<|fim_repo|> <fim-repo> <REPO> <|repo_name|> <reponame>"),
    (True, "fim_sep", "<|file_sep|> <|plamo:file_separator|>"),
)

# Parts of the Harmony format, which a client has to see in order to parse an answer.
_SHOWN_NAMES = "<|start|> <|channel|> <|constrain|> <|message|>"


@dataclass(frozen=True)
class Roles:
    end: frozenset[int]
    control: frozenset[int]
    added: frozenset[int]
    plain: frozenset[int]
    """Those that are ordinary text, whatever their type."""


def read_roles(keys: Keys, tokens: Tokens, eos: int | None) -> Roles:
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
    for ends, key_names, names in _INFILL:
        if not (found := declared(key_names.split())[:1]):
            found = named(names)[:1]
            control.update(found)
        if ends:
            end.update(found)

    shown = set(named(_SHOWN_NAMES))
    if named("<|call|> <|calls|>") and named("<|return|> <|flush|>"):
        # Here `<|end|>` closes one message of an answer that goes on.
        shown.update(named("<|end|>"))
        end.difference_update(named("<|end|>"))
    # These vocabularies have `</s>` as the HTML tag.
    html = (
        named("<|tool_response>")
        or end.intersection(named("<|plamo:eos|>"))
        or b'<rfl:parameter name="' in tokens.ids
    )
    plain = frozenset(named("</s>") if html else ())
    return Roles(
        end=frozenset(end - plain),
        control=frozenset(control - shown - plain),
        added=frozenset((added | shown) - plain),
        plain=plain,
    )

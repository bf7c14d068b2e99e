"""Pre-tokenizers: how byte-level BPE cuts text into words, which no merge crosses.

The patterns are in the syntax of Oniguruma, which the `tokenizers` library uses.
"""

from dataclasses import dataclass

from tokenizers import Regex, pre_tokenizers

SAFE_CUT = r"""[A-Za-z\u4e00-\u9fa5](?=[ \n0-9,."\uff0c\u3002])|\S\n(?=\w)"""
"""Every pre-tokenizer ends a word where a match of this Python pattern ends, whatever is around."""


@dataclass
class PreTokenizer:
    """The rules that one value of `tokenizer.ggml.pre` stands for."""

    patterns: list[str]
    """Each pattern splits the previous pattern's words further, at both ends of its matches."""
    whole_words: bool = False
    """Whether a word that is a token is taken as it is, whatever the merges would make of it."""
    wants_bos: bool = False
    """The default for a file that lacks `add_bos_token`."""

    def build(self) -> pre_tokenizers.PreTokenizer:
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in self.patterns]
        to_letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        return pre_tokenizers.Sequence([*splits, to_letters])


_CONTRACTION = "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
_WORD_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_PUNCTUATION = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"
_LINES = rf"\s*[\r\n]|{_SPACES}"
_DIGIT, _DIGITS_3, _NUMBER = r"\p{N}", r"\p{N}{1,3}", r"\p{N}+"

_GPT2 = rf"'(?:[stmd]|[rv]e|ll)| ?\p{{L}}+| ?{_NUMBER}|{_PUNCTUATION}|{_SPACES}"


def _gpt4(
    digits: str, letters: str = r"\p{L}", punctuation: str = rf"{_PUNCTUATION}[\r\n]*"
) -> str:
    return f"{_CONTRACTION}|{_WORD_PREFIX}{letters}+|{digits}|{punctuation}|{_LINES}"


def _camel_case(digits: str, suffix: str = "") -> str:
    # llama.cpp knows case only in ASCII here, so every other letter counts as both.
    upper, lower = r"[[\p{L}\p{M}]&&[^a-z]]", r"[[\p{L}\p{M}]&&[^A-Z]]"
    word = f"{_WORD_PREFIX}{upper}*{lower}+{suffix}|{_WORD_PREFIX}{upper}+{lower}*{suffix}"
    return rf"{word}|{digits}|{_PUNCTUATION}[\r\n/]*|{_LINES}"


_QWEN35 = _gpt4(_DIGIT, r"[\p{L}\p{M}]", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*")

# DeepSeek lists its letters: most of those that have case, and fewer than any Unicode property.
_DEEPSEEK_LETTERS = (
    r"A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af"
    r"\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    r"\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    r"\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    r"\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    r"\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec"
    r"\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128"
    r"\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b"
    r"\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787"
    r"\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943"
)
_DEEPSEEK_ASIAN = r"[[\u0800-\u9fa5\uac00-\ud7ff]&&\S]+"
_DEEPSEEK_LLM = [
    r"[\r\n]",
    rf"\s?[{_DEEPSEEK_LETTERS}]+",
    r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3001\u3002]+",
    r"(?<!\s)\s++\z",  # tried once a run, or a long one would take quadratic time
    _DEEPSEEK_ASIAN,
    _NUMBER,
]
_DEEPSEEK_CODER = [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_ASIAN, _DIGIT]

# Each key lists the values of `tokenizer.ggml.pre` that share the same rules.
_ROWS = {
    "default": PreTokenizer([r"[\p{P}$+<=>^~|]+", _GPT2, _NUMBER, "[0-9]{3}"]),
    "falcon": PreTokenizer([r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}"]),
    "gpt-2 phi-2 mpt olmo trillion roberta-bpe": PreTokenizer([_GPT2]),
    "smollm starcoder refact command-r minerva-7b exaone": PreTokenizer([_DIGIT, _GPT2]),
    "llama-bpe llama3 llama-v3 falcon3 midm-2.0 lfm2": PreTokenizer(
        [_gpt4(_DIGITS_3)], whole_words=True, wants_bos=True
    ),
    "dbrx smaug-bpe": PreTokenizer([_gpt4(_DIGITS_3)]),
    "qwen2 deepseek-r1-qwen stablelm2 megrez": PreTokenizer([_gpt4(_DIGIT)]),
    "qwen35": PreTokenizer([_QWEN35]),
    "seed-coder": PreTokenizer([_gpt4(_DIGIT, punctuation=_PUNCTUATION)]),
    "minicpm5": PreTokenizer([_DIGITS_3, _gpt4(_NUMBER)], whole_words=True),
    "tekken pixtral": PreTokenizer([_camel_case(_DIGIT)], whole_words=True, wants_bos=True),
    "gpt-4o": PreTokenizer([_camel_case(_DIGITS_3, f"(?:{_CONTRACTION})?")]),
    "deepseek-llm": PreTokenizer(_DEEPSEEK_LLM),
    "deepseek-coder": PreTokenizer(_DEEPSEEK_CODER),
}
PRE_TOKENIZERS = {name: row for names, row in _ROWS.items() for name in names.split()}

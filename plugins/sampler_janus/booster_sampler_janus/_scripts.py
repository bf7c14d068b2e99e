"""Finds the Unicode script of a text, even where the text holds only part of a character.

A set of scripts is an integer with one bit for each script.
"""

import codecs
import unicodedata
from functools import cache, reduce
from operator import or_

# The guarded alphabets, which put spaces between words, by the first word of their letters' Unicode
# names. Latin is not guarded: Japanese, Chinese and Korean attach their own words to it.
_ALPHABETS = (
    *("CYRILLIC", "GREEK", "ARMENIAN", "GEORGIAN", "HANGUL", "MONGOLIAN", "ETHIOPIC"),
    *("ARABIC", "HEBREW", "SYRIAC", "THAANA", "NKO", "TIFINAGH", "CANADIAN"),
    *("DEVANAGARI", "BENGALI", "GURMUKHI", "GUJARATI", "ORIYA"),
    *("TAMIL", "TELUGU", "KANNADA", "MALAYALAM", "SINHALA"),
)
_BITS = {name: 1 << at for at, name in enumerate((*_ALPHABETS, "LATIN", "OTHER"))}
_SHARED = ("COMBINING", "MODIFIER", "VARIATION")
_UNUSED = ("Cn", "Cs")  # unassigned, and surrogates
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
_DANDA = "\N{DEVANAGARI DANDA}".encode()

LATIN = _BITS["LATIN"]
ANY = sum(_BITS.values())


@cache
def of_character(character: str) -> int:
    """A character's script: ANY for shared accents and joiners, and 0 for a non-letter."""
    if unicodedata.category(character)[0] not in "LM":
        return ANY if character in _JOINERS else 0
    name = unicodedata.name(character, "").partition(" ")[0]
    return ANY if name in _SHARED else _BITS.get(name, _BITS["OTHER"])


def of_fragment(piece: bytes) -> int:
    """The scripts that a token could belong to, if its bytes are not whole characters."""
    text, unfinished = _split(piece)
    scripts = _of_unfinished(unfinished)
    for character in text:
        scripts &= of_character(character) or ANY
    return scripts


def alphabet_at_end(data: bytes) -> int:
    """The guarded alphabet of the word that `data` ends in, or 0 if there is none."""
    text, unfinished = _split(data)
    scripts = _of_unfinished(unfinished)
    for character in reversed(text):
        if scripts.bit_count() <= 1:
            break
        scripts &= of_character(character)
    is_guarded = scripts < LATIN  # the guarded alphabets have the lower bits
    return scripts if is_guarded and scripts.bit_count() == 1 else 0


def _split(data: bytes) -> tuple[str, bytes]:
    """Split UTF-8 into its text and the first bytes of any unfinished last character."""
    text, used = codecs.utf_8_decode(data, "replace", False)
    return text, data[used:]


@cache
def _of_unfinished(start: bytes) -> int:
    """The scripts of the letters whose UTF-8 begins with `start`, or ANY if most are symbols."""
    if not start or start[0] >= 0xF0:
        return ANY
    # The known high bits of the code point give the range of possible characters.
    size = 2 if start[0] < 0xE0 else 3
    high_bits = start[0] & 0x1F if size == 2 else start[0] & 0x0F
    for byte in start[1:]:
        high_bits = high_bits << 6 | byte & 0x3F
    count = 64 ** (size - len(start))
    # Three bytes never encode a code point that fits in two.
    codes = range(max(high_bits * count, 0x800 if size == 3 else 0), (high_bits + 1) * count)
    assigned = [chr(code) for code in codes if unicodedata.category(chr(code)) not in _UNUSED]
    letters = [script for script in map(of_character, assigned) if script]
    if 2 * len(letters) <= len(assigned):
        return ANY
    scripts = reduce(or_, (script for script in letters if script != ANY), 0)
    if _DANDA.startswith(start):  # these scripts end their sentences with Devanagari's full stop
        scripts |= _BITS["BENGALI"] | _BITS["GURMUKHI"] | _BITS["ORIYA"]
    return ANY if letters.count(ANY) * 2 > len(letters) else scripts

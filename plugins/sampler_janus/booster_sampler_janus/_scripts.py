"""Which script text is in, even where it holds only part of a character.

A set of scripts is an integer with one bit for each.
"""

import codecs
import unicodedata
from functools import cache, reduce
from operator import and_, or_

# Those that put spaces between words, by the first word of their letters' Unicode names.
# Latin is not among them: Japanese, Chinese and Korean join their words straight on to it.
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
    """ANY for the accents and joiners that scripts share, and 0 for what is no part of a word."""
    if unicodedata.category(character)[0] not in "LM":
        return ANY if character in _JOINERS else 0
    name = unicodedata.name(character, "").partition(" ")[0]
    return ANY if name in _SHARED else _BITS.get(name, _BITS["OTHER"])


def of_fragment(piece: bytes) -> int:
    """The scripts that a piece could be in, given that it is not whole characters."""
    text, unfinished = _split(piece)
    return reduce(and_, filter(None, map(of_character, text)), _of_unfinished(unfinished))


def alphabet_at_end(data: bytes) -> int:
    """The alphabet of the word that `data` ends in, or 0 if there is none to keep to."""
    text, unfinished = _split(data)
    scripts = _of_unfinished(unfinished)
    for character in reversed(text):
        if scripts.bit_count() <= 1:
            break
        scripts &= of_character(character)
    return scripts if scripts.bit_count() == 1 and scripts < LATIN else 0


def _split(data: bytes) -> tuple[str, bytes]:
    """The text, and the first bytes of a character that it breaks off in."""
    text, used = codecs.utf_8_decode(data, "replace", False)
    return text, data[used:]


@cache
def _of_unfinished(start: bytes) -> int:
    """The scripts of the letters that begin so, or ANY if it mostly begins symbols or emoji."""
    if not start or start[0] >= 0xF0:
        return ANY
    size = 2 if start[0] < 0xE0 else 3
    first = start[0] & 0x1F if size == 2 else start[0] & 0x0F
    for byte in start[1:]:
        first = first << 6 | byte & 0x3F
    count = 64 ** (size - len(start))
    # Three bytes never spell what fits in two.
    codes = range(max(first * count, 0x800 if size == 3 else 0), (first + 1) * count)
    assigned = [chr(code) for code in codes if unicodedata.category(chr(code)) not in _UNUSED]
    letters = list(filter(None, map(of_character, assigned)))
    if 2 * len(letters) <= len(assigned):
        return ANY
    scripts = reduce(or_, (script for script in letters if script != ANY), 0)
    if _DANDA.startswith(start):  # these end their sentences with Devanagari's full stop
        scripts |= _BITS["BENGALI"] | _BITS["GURMUKHI"] | _BITS["ORIYA"]
    return ANY if letters.count(ANY) * 2 > len(letters) else scripts

"""Formats text for the terminal: escaped strings, short numbers and tables."""

from collections.abc import Sequence


def printable(text: object, keep: str = "") -> str:
    """Escape control characters, so that text from a file or server cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(text))


def amount(number: int, units: Sequence[str] = (" B", " kB", " MB", " GB", " TB")) -> str:
    """A number in three digits, with the unit for its power of 1000."""
    power = 0
    while number / 1000**power >= 999.5 and power < len(units) - 1:
        power += 1
    return f"{number / 1000**power:.3g}{units[power]}"


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns that are never wrapped or cut, so that scripts can read them too."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

"""Draws the results as an SVG, with a panel for each workload and a bar for each server."""

import math
from collections.abc import Collection, Iterator
from html import escape

from .results import Results, Spread, spread
from .tables import number

_ROW_PX = 20
_BAR_PX = 230
_MARGIN_PX = 16
_SUBJECT_COLOUR = "#1f6feb"
_BASELINE_COLOUR = "#a8b1bb"


def as_svg(results: Results) -> str:
    names = results.names
    label_width = 8 * max(map(len, names)) + 8
    panels = list(_panels(results, label_width))
    width, height = label_width + _BAR_PX + 110, _ROW_PX * len(names) + 58
    columns = min(len(panels), 2)
    total_width = max(columns * width, 420) + 2 * _MARGIN_PX
    total_height = math.ceil(len(panels) / 2) * height + 2 * _MARGIN_PX + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{total_width}" height="{total_height}" '
        f'viewBox="0 0 {total_width} {total_height}" font-family="sans-serif" font-size="12" '
        'fill="#1f2328" role="img">',
        f"<title>{escape(', '.join(names))}: speed by workload</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, panel in enumerate(panels):
        x, y = _MARGIN_PX + index % 2 * width, _MARGIN_PX + index // 2 * height
        parts += [f'<g transform="translate({x} {y})">', *panel, "</g>"]
    caption = "Bars are medians; lines span the rounds."
    if not results.complete:
        caption += " The run was cut short."
    parts.append(f'<text x="{_MARGIN_PX}" y="{total_height - _MARGIN_PX}">{caption}</text>')
    return "\n".join([*parts, "</svg>\n"])


def _panels(results: Results, left: int) -> Iterator[Iterator[str]]:
    for series in results.workloads:
        lower = series.unit == "s"
        unit = "seconds, lower is better" if lower else f"{series.unit}, higher is better"
        bars = {name: series.value(name) for name in results.names}
        yield _panel(series.title, unit, bars, series.failures, left)
    peaks = {server.name: server.peak_rss_bytes for server in results.servers}
    if any(peaks.values()):
        bars = {name: spread([peak / 1e6] if peak else []) for name, peak in peaks.items()}
        yield _panel("Peak memory, all processes", "MB of RSS, lower is better", bars, (), left)


def _panel(
    title: str, unit: str, bars: dict[str, Spread | None], failed: Collection[str], left: int
) -> Iterator[str]:
    """The elements of one bar chart. `bars` and `failed` are by server name."""
    yield f'<text y="12" font-weight="bold">{escape(title)}</text>'
    yield f'<text y="28" fill="#59636e">{escape(unit)}</text>'
    scale = _BAR_PX / max((bar.high for bar in bars.values() if bar), default=1)
    for row, (name, bar) in enumerate(bars.items()):
        y, end = 38 + row * _ROW_PX, float(left)
        yield f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(name)}</text>'
        words = ["failed"] if name in failed else []
        if bar:
            end += bar.high * scale
            yield (
                f'<rect x="{left}" y="{y}" width="{bar.median * scale:.1f}" height="14" '
                f'fill="{_BASELINE_COLOUR if row else _SUBJECT_COLOUR}"/>'
            )
            yield f'<path d="M{left + bar.low * scale:.1f} {y + 7}H{end:.1f}" stroke="#1f2328"/>'
            words.insert(0, number(bar.median))
        yield f'<text x="{end + 6:.1f}" y="{y + 11}">{", ".join(words) or "not measured"}</text>'

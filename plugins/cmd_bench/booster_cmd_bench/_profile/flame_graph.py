"""Draws stacks as a self-contained SVG flame graph, coloured by the kind of work."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape

from .stacks import Frame, Stack, activity

# These sizes are in pixels.
_WIDTH = 1200
_ROW = 17
_MARGIN = 10
_HEAD = 56
_LETTER = 6.7
_MIXED = "#d8dee4"
_COLOURS = {
    "matrix products": "#f5a25d",
    "attention": "#f28b8b",
    "waiting at barriers": "#c9a7eb",
    "waiting for the OpenCL device": "#e3a7d4",
    "other native code": "#f2d675",
    "sampling": "#8fd694",
    "drafting": "#7fd8d0",
    "other Python": "#94bff2",
    "waiting for work or a lock": "#b3a99c",
}


def as_svg(stacks: Counter[Stack], title: str) -> str:
    height = _HEAD + max(map(len, stacks)) * _ROW + _MARGIN
    width = _WIDTH + 2 * _MARGIN
    total = stacks.total()
    activities = {stack: activity(stack) for stack in stacks}

    def boxes(group: list[Stack], depth: int, x: float) -> Iterator[str]:
        callees: defaultdict[Frame, list[Stack]] = defaultdict(list)
        for stack in group:
            if len(stack) > depth:
                callees[stack[depth]].append(stack)
        y = height - _MARGIN - (depth + 1) * _ROW
        for frame, inside in sorted(callees.items()):
            count = sum(stacks[stack] for stack in inside)
            size = _WIDTH * count / total
            kinds = {activities[stack] for stack in inside}
            colour = _COLOURS[kinds.pop()] if len(kinds) == 1 else _MIXED
            label = str(frame)[: int((size - 6) / _LETTER)] if size > 25 else ""
            yield (
                f"<g><title>{escape(str(frame))}: {count} samples, {count / total:.1%}</title>"
                f'<rect x="{x:.1f}" y="{y}" width="{size:.1f}" height="{_ROW}" fill="{colour}" '
                'stroke="white" stroke-width="0.5"/>'
                f'<text x="{x + 3:.1f}" y="{y + 12}">{escape(label)}</text></g>'
            )
            yield from boxes(inside, depth + 1, x)
            x += size

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_MARGIN}" y="20" font-size="14">{escape(title)}</text>',
        *_legend(),
        *boxes(list(stacks), 0, _MARGIN),
    ]
    return "\n".join([*parts, "</svg>\n"])


def _legend() -> Iterator[str]:
    x = float(_MARGIN)
    for name, colour in {**_COLOURS, "mixed": _MIXED}.items():
        yield f'<rect x="{x:.0f}" y="32" width="11" height="11" fill="{colour}"/>'
        yield f'<text x="{x + 14:.0f}" y="42">{name}</text>'
        x += len(name) * _LETTER + 28

"""Models and pulls as the terminal shows them."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from booster_core._contracts.importer import Progress
from booster_core._system.terminal import amount, printable

from .source import Report

if TYPE_CHECKING:
    from booster_core._contracts.model_file import ModelFile
    from booster_core._contracts.request import Preset
    from booster_core._models.manifest import StoredModel

_PLAIN_INTERVAL_S = 10.0


def total_bytes(model: "StoredModel") -> int:
    """The weights and the projector."""
    with suppress(OSError):
        return model.size_bytes + (
            model.projector_path.stat().st_size if model.projector_path else 0
        )
    return model.size_bytes


def uses(file: "ModelFile", projector: Path | None) -> str:
    """What a model is for."""
    use = {"generate": "text", "embed": "embedding", "rerank": "reranking"}[file.task]
    return f"{use}, images" if projector else use


def preset_rows(preset: "Preset") -> Iterator[tuple[str, str]]:
    for number, line in enumerate((preset.system or "").splitlines()):
        yield "" if number else "system", line
    for message in preset.messages:
        yield "message", f"{message.role}: {message.content}"
    limits = preset.model_dump(include={"stop", "max_tokens", "context"}, exclude_defaults=True)
    for key, value in (preset.sampling.model_dump(exclude_none=True) | limits).items():
        yield "parameter", f"{key} {json.dumps(value, ensure_ascii=False)}"
    for warning in preset.warnings:
        yield "warning", warning


@contextmanager
def progress_display() -> Iterator[Report]:
    """A bar on a terminal and a few lines in a log, both on standard error."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[size]}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as display:

        def report(event: Progress) -> None:
            stage = printable(event.stage)
            if stage.startswith("choosing"):  # the next stage would replace it before it is read
                display.console.print(stage, markup=False, highlight=False)
            if not display.tasks or display.tasks[0].description != stage:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(stage, total=event.total, completed=event.done, size=_size(event))
            display.update(display.task_ids[0], completed=event.done)

        yield report


class _Lines:
    def __init__(self) -> None:
        self.stage, self.shown_at = "", 0.0

    def __call__(self, event: Progress) -> None:
        if event.stage.startswith("verifying") and (event.total or 0) < 1e8:
            return  # over in a moment
        if event.stage != self.stage or time.monotonic() - self.shown_at > _PLAIN_INTERVAL_S:
            self.stage, self.shown_at = event.stage, time.monotonic()
            share = event.done / event.total if event.total else 0
            words = (printable(event.stage), _size(event), f"{share:.0%}" if share >= 0.01 else "")
            print(*filter(None, words), file=sys.stderr, flush=True)


def _size(event: Progress) -> str:
    # The stages of plugins count what they like: tensors, say.
    in_bytes = event.stage.startswith(("downloading", "copying"))
    return f"({amount(event.total)})" if in_bytes and event.total else ""

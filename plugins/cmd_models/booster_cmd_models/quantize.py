"""`booster quantize` writes a smaller copy of a GGUF model, outside the store.

The copy is made in a hidden folder beside its target, and gets its name only when it is whole.
"""

import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from booster_core import Conversion, InvalidRequest, Progress, Unavailable
from booster_core._hooks.registry import Plugins
from booster_core._models.locate import locate, names_file
from booster_core._models.store import Store
from booster_core._system.home import expand

from .convert import find_quantizer, size_bytes
from .disk import Report, check_space
from .staging import errors_naming

_UNQUANTIZED_TYPE = re.compile(r"(?i)[-_.:](bf16|fp?16|fp?32)(?![a-z0-9])")
_SPACE_ADVICE = "free some space, or name a file on another disk with --output"


def quantize_to_file(
    path_or_name: str, quant: str, output: Path | None, plugins: Plugins, progress: Report
) -> Path:
    """Quantize a file or a stored model's weights. Returns the new file, which replaces none."""
    store = Store(plugins=plugins)
    name, file = locate(path_or_name, store)
    quantizer = find_quantizer(file, name, quant, plugins)
    is_file = names_file(path_or_name)
    usual_folder = expand(path_or_name).parent if is_file else Path()
    target = expand(output) if output else usual_folder
    if os.path.isdir(target):  # noqa: PTH112 (pathlib raises for a very long name)
        target /= _usual_filename(name, quant)
    if os.path.lexists(target):
        raise _exists(target)
    if not is_file and store.find(name).companions:
        notice = f"Only the weights of {name} are written, without the files that go with them."
        progress(Progress(stage=notice, is_notice=True))

    try:
        check_space(target.parent, size_bytes(file.parameters, quant), _SPACE_ADVICE)
        with (
            _exiting_on_signals(),
            tempfile.TemporaryDirectory(prefix=".booster-quantize-", dir=target.parent) as folder,
        ):
            partial = Path(folder, "partial")
            with errors_naming(str(target), partial):
                quantizer.quantize(
                    Conversion(source=file.path, target=partial, quant=quant, progress=progress)
                )
            _move_without_replacing(partial, target)
    except FileExistsError:
        raise _exists(target) from None
    except OSError as error:
        cause = f"{target} cannot be written: {error.strerror}"
        raise Unavailable(cause, fix="name another file with --output") from None
    return target


def _usual_filename(name: str, quant: str) -> str:
    """`model-F16` becomes `model-Q4_0.gguf`, and so does the stored `owner/model:F16`."""
    stem = _UNQUANTIZED_TYPE.sub("", name.rpartition("/")[2])
    return re.sub(r'[\\:*?"<>|]', "-", f"{stem}-{quant}.gguf")


def _exists(target: Path) -> InvalidRequest:
    return InvalidRequest(f"{target} exists already; remove it, or name another with --output")


def _move_without_replacing(source: Path, target: Path) -> None:
    """Raises FileExistsError if `target` has appeared meanwhile, which a rename would replace."""
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    try:
        target.hardlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # the file system has no links, as on FAT, so an empty file claims the name
        target.touch(exist_ok=False)
        source.replace(target)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Make `kill` and a closed terminal unwind the stack, so that the partial file is removed."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32":
        numbers.append(signal.SIGHUP)
    # A signal that is ignored, as under nohup, stays so.
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

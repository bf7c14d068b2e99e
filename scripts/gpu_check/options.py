"""The command's options."""

import argparse
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from random_shapes import SHAPES

from . import ROOT
from .cases import CASES
from .speed import WORKLOADS

BACKENDS = ["opencl", "llamacpp"]
PARTS = ["doctor", "logits", "contract", "bench"]


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python scripts/gpu_check",
        description="Check the results and the speed of Booster's backends on this machine's GPU.",
    )

    def add_list(flag: str, names: Iterable[str], default: str = "all") -> None:
        text = f"any of {', '.join(names)}; by default {default}"
        parser.add_argument(flag, type=_list_of(list(names)), metavar="A,B", help=text)

    add_list("--parts", PARTS)
    add_list("--backends", BACKENDS, "those that have a GPU. One that is named must have one")
    add_list("--cases", CASES)
    add_list("--models", [*SHAPES, "experts"], "llama-1b,llama-8b,experts")
    add_list("--workloads", WORKLOADS)
    add = parser.add_argument
    add("--llama-server", type=_program, metavar="PATH", help="a build to compare speeds with")
    add("--rounds", type=_positive, metavar="N", help="of each workload; by default 3")
    add("--seconds", type=_positive, metavar="N", default=600, help="the deadline; by default 600")
    add("--jobs", type=_positive, metavar="N", help="cases at once; by default one for each core")
    logs = ROOT / "build/gpu-check"
    add("--logs", type=Path, metavar="FOLDER", default=logs, help="by default build/gpu-check")
    add("--scratch", type=Path, metavar="FOLDER", help="keep models and kernels there, for reuse")
    add("--rehearse", action="store_true", help="run the GPU kernels on a CPU's OpenCL driver")
    options = parser.parse_args(arguments)
    options.parts = options.parts or PARTS
    options.workloads = options.workloads or list(WORKLOADS)
    if options.rehearse:
        defaults = {"cases": ["Q4_K", "llama"], "models": ["tiny"], "rounds": 1}
    else:
        models = ["llama-1b", "llama-8b", "experts"]
        defaults = {"cases": list(CASES), "models": models, "rounds": 3}
    for name, value in defaults.items():
        setattr(options, name, getattr(options, name) or value)
    return options


def _list_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(known) if text == "all" else list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"unknown {name!r}; there are: {', '.join(known)}")
        return names

    return parse


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _program(text: str) -> Path:
    if not (found := shutil.which(Path(text).expanduser())):
        raise argparse.ArgumentTypeError(f"there is no program {text!r}")
    return Path(found).absolute()

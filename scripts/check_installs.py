"""Installs the last commit in each documented way, into clean environments, and uses it."""

import argparse
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from main_job import MODEL, chat, environment, run
from wheels import ROOT


@contextmanager
def installed(scratch: Path, *packages: str | Path) -> Iterator[Path]:
    """Install packages into a new environment, and yield its `booster` command."""
    folder, log = scratch / "venv", scratch / "pip.log"
    venv.create(folder, with_pip=True, symlinks=sys.platform != "win32")
    scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
    pip = (scripts / "python", "-I", "-m", "pip", "install", "--quiet", "--no-compile")
    run(*pip, "--progress-bar=off", "--log", log, *packages, cwd=scratch)
    if b"versions of booster" in log.read_bytes():
        sys.exit("pip looked for one of Booster's names in an index")
    yield scripts / "booster"
    shutil.rmtree(folder)


def check(scratch: Path, binding: list[Path]) -> None:
    clone, moved, dist = scratch / "clone", scratch / "moved", scratch / "dist"
    env = environment(scratch / "home")
    run("git", "clone", "--quiet", ROOT, clone)
    run(sys.executable, clone / "scripts" / "wheels.py", dist)
    clone.rename(moved)

    with installed(scratch, *dist.glob("*.whl"), *binding) as booster:
        run(booster, "pull", MODEL, env=env, cwd=scratch)
        chat(booster, env, MODEL, "llamacpp")
    (gguf,) = scratch.glob("home/models/weights/*/model.gguf")

    url = moved.as_uri().replace("file:///", "git+file://localhost/")
    with installed(scratch, f"booster-llm[llamacpp,openai] @ {url}", *binding) as booster:
        chat(booster, environment(scratch / "git-home"), gguf, "llamacpp")

    with installed(scratch, f"{moved}[opencl,openai]") as booster:
        chat(booster, environment(scratch / "opencl-home"), gguf, "opencl")

    with installed(scratch, *dist.glob("booster_llm-*"), *dist.glob("*_api_openai-*")) as booster:
        command: list[str | Path] = [booster, "serve", "--model", gguf, "--port", "0"]
        refusal = subprocess.run(command, env=env, cwd=scratch, capture_output=True, timeout=300)
        if not refusal.returncode or b"booster install" not in refusal.stderr:
            sys.exit(f"With no backend, serve does not say what to install: {refusal}")
        print("ok, with no backend:", refusal.stderr.decode(errors="replace").strip())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llamacpp-wheel", type=Path, help="spares pip from building one")
    wheel = parser.parse_args().llamacpp_wheel
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        check(Path(temporary).resolve(), [wheel.absolute()] if wheel else [])

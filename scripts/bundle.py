"""Builds dist/booster-VERSION-PLATFORM, an archive that needs no Python, and tests it."""

import argparse
import json
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from main_job import MODEL, chat, environment, run
from wheels import ROOT, build_wheels, version

WINDOWS = sys.platform == "win32"
PYTHON = "python.exe" if WINDOWS else "bin/python3"
LAUNCHER = "booster.cmd" if WINDOWS else "booster"
# The plugins to install beside the core. The others have large or unportable dependencies.
INSTALLED = (
    *("api_anthropic", "api_jobs", "api_ollama", "api_openai"),
    *("import_safetensors", "logits_extras", "prompt_templates", "provider_relay"),
    *("sampler_janus", "ui_web"),
)

# The launchers use no program from PATH, and keep the user's own Python settings out.
_SH = """#!/bin/sh
self=$0
case $self in */*) ;; *) self=./$self ;; esac
while [ -L "$self" ]; do
  target=$(command -p readlink "$self")
  case $target in /*) self=$target ;; *) self=${self%/*}/$target ;; esac
done
unset PYTHONHOME PYTHONPATH
export PYTHONNOUSERSITE=1
exec "${self%/*}/python/bin/python3" -P -m booster_core "$@"
"""
_CMD = """@echo off
setlocal
set PYTHONHOME=
set PYTHONPATH=
set PYTHONNOUSERSITE=1
"%~dp0python\\python.exe" -P -m booster_core %*
"""


def add_interpreter(prefix: Path) -> None:
    if WINDOWS:  # where CPython runs from any folder as it is
        shutil.copytree(
            sys.base_prefix,
            prefix,
            ignore=shutil.ignore_patterns("site-packages", "Scripts", "python3.exe"),
        )
        run(prefix / PYTHON, "-I", "-m", "ensurepip")
        return
    if not (micromamba := shutil.which("micromamba")):
        sys.exit("The interpreter comes from conda-forge: put micromamba on the PATH")
    source = ("--override-channels", "--channel", "conda-forge", "--always-copy")
    run(micromamba, "create", "--yes", "--quiet", "--prefix", prefix, *source, "python=3.12", "pip")
    for record in prefix.glob("conda-meta/*.json"):
        package = Path(json.loads(record.read_bytes())["extracted_package_dir"])
        if (licences := package / "info" / "licenses").is_dir():
            shutil.copytree(licences, prefix / "licenses" / record.stem)
    for unused in ("conda-meta", "man", "share/man", "share/doc"):
        shutil.rmtree(prefix / unused, ignore_errors=True)


def build(folder: Path, llamacpp_wheel: Path | None) -> None:
    prefix = folder / "python"
    add_interpreter(prefix)
    launcher = folder / LAUNCHER
    launcher.write_text(_CMD if WINDOWS else _SH, "utf-8")
    launcher.chmod(0o755)
    shutil.copy(ROOT / "LICENSE", folder)

    core, *plugins = build_wheels(prefix / "wheels")
    by_name = {wheel.name.split("-")[0].removeprefix("booster_llm_"): wheel for wheel in plugins}
    wheels = [core, *(by_name[name] for name in INSTALLED)]
    if llamacpp_wheel:
        wheels += [by_name["backend_llamacpp"], llamacpp_wheel]
    pip = (prefix / PYTHON, "-I", "-m", "pip")
    run(*pip, "install", "--quiet", "--no-warn-script-location", *wheels)
    if not llamacpp_wheel:
        # The bundle must run on other CPUs than this one.
        flags = f"-DGGML_NATIVE=OFF -DGGML_OPENMP=OFF {os.environ.get('CMAKE_ARGS', '')}"
        metal = (sys.platform, platform.machine()) == ("darwin", "arm64")
        env = environment(folder.with_name("build-home"), CMAKE_ARGS=flags)
        run(launcher, "install", "llamacpp", "--accelerator", "metal" if metal else "cpu", env=env)

    # Remove the scripts, since they name the interpreter by a path that will not last.
    shutil.rmtree(prefix / "Scripts", ignore_errors=True)
    for script in prefix.glob("bin/*"):
        if script.is_file() and os.fsencode(prefix) in script.read_bytes()[:500]:
            script.unlink()
    for link in prefix.glob("bin/*"):
        if not link.exists():
            link.unlink()


def check(archive: Path, scratch: Path, plugin: str) -> None:
    """Use the archive as a user would: unpacked in another folder, with nothing on the PATH."""
    shutil.unpack_archive(archive, scratch / "another folder")
    (booster,) = scratch.glob(f"another folder/*/{LAUNCHER}")
    env = environment(scratch / "home", PATH="")
    run(booster, "pull", MODEL, env=env, cwd=scratch)
    chat(booster, env, MODEL, "llamacpp")
    run(booster, "install", plugin, env=env, cwd=scratch)
    if plugin == "opencl":
        chat(booster, env, MODEL, "opencl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llamacpp-wheel", type=Path, help="a built llama-cpp-python to put in")
    parser.add_argument("--try-plugin", default="bench", help="a plugin to install in the check")
    arguments = parser.parse_args()
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    # Windows names its own CPU, even to an interpreter that it emulates.
    machine = sysconfig.get_platform() if WINDOWS else platform.machine()
    cpu = "arm64" if machine.endswith(("arm64", "aarch64")) else "x64"
    name = f"booster-{version()}-{system}-{cpu}"
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        scratch = Path(temporary).resolve()
        build(scratch / name, arguments.llamacpp_wheel)
        archive = shutil.make_archive(
            str(scratch / name), "zip" if WINDOWS else "gztar", scratch, name
        )
        shutil.rmtree(scratch / name)
        check(Path(archive), scratch, arguments.try_plugin)
        (ROOT / "dist").mkdir(exist_ok=True)
        print(shutil.move(archive, ROOT / "dist" / Path(archive).name))


if __name__ == "__main__":
    main()

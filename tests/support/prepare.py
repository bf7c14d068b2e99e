"""Fetches the programs and the models that the tests need, unless they are here already.

`make test` runs this. Programs come from Debian's packages, or else from conda-forge into the
tests' cache, which conftest.py puts on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile

from support import assets

FROM_DEBIAN = {
    "oclgrind": "oclgrind",
    "openssl": "openssl",
    "chromium": "chromium",
    "systemd-analyze": "systemd",
    "qemu-aarch64": "qemu-user",
}
FROM_CONDA_FORGE = {
    "ollama": "ollama=0.24.0=cpu*",  # the release that the tests compare Booster's answers with
    "grpcurl": "grpcurl=1.9.3",
    "buf": "buf=1.66.0",
    "npm": "nodejs",
}

_COMPILE_A_KERNEL = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
cl.Program(context, "kernel void k(global int *a) { *a = 1; }").build()
"""


def add_programs_to_path():
    folders = [str(assets.CACHE / program / "bin") for program in FROM_CONDA_FORGE]
    os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *folders])


def pips_pocl_is_too_old():
    """Whether the PoCL that pip installs cannot compile for this CPU, as happens on Zen 5."""
    with tempfile.TemporaryDirectory() as empty:
        alone = os.environ | {"OCL_ICD_VENDORS": empty, "POCL_CACHE_DIR": empty}
        command = [sys.executable, "-c", _COMPILE_A_KERNEL]
        return (
            b"unknown target CPU" in subprocess.run(command, env=alone, capture_output=True).stderr
        )


def install_from_debian():
    packages = [package for program, package in FROM_DEBIAN.items() if not shutil.which(program)]
    if not os.path.exists("/etc/OpenCL/vendors/pocl.icd") and pips_pocl_is_too_old():  # noqa: PTH110
        packages.append("pocl-opencl-icd")
    if not os.path.exists("/usr/aarch64-linux-gnu/lib/crt1.o"):  # noqa: PTH110
        packages.append("libc6-dev-arm64-cross")
    if packages:
        apt_install(packages)


def apt_install(packages):
    if not shutil.which("apt-get"):
        sys.exit(f"The tests need these; install your system's packages of: {' '.join(packages)}")
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
    print(f"Installing with {' '.join(apt[:-1])}: {' '.join(packages)}", flush=True)
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], check=True)


def pip_prefix(name, *requirements):
    """A folder of the cache with programs that only long tests need, from their makers' wheels."""
    folder = assets.CACHE / name
    if not folder.exists():
        partial = tempfile.mkdtemp(dir=assets.CACHE)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--ignore-installed"]
        subprocess.run([*install, "--prefix", partial, *requirements], check=True)
        shutil.move(partial, folder)
    return folder


def install_from_conda_forge():
    for program, package in FROM_CONDA_FORGE.items():
        conda_program(program, package)


def conda_program(program, package):
    """The path of a program, which is installed into the cache unless it is there or on PATH."""
    folder = assets.CACHE / program
    if found := shutil.which(program) or shutil.which(program, path=folder / "bin"):
        return found
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if not tool:
        sys.exit(f"The tests need {program}; install micromamba, which then fetches it")
    print(f"Installing {program} into {assets.CACHE}", flush=True)
    where = ["-p", folder, "--override-channels", "-c", "conda-forge"]
    subprocess.run([tool, "create", "-y", "-q", *where, package], check=True)
    return str(folder / "bin" / program)


if __name__ == "__main__":
    add_programs_to_path()
    install_from_debian()
    install_from_conda_forge()
    for repository in assets.USUAL_MODELS:
        assets.original_folder(repository)

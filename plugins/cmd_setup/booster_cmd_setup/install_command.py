"""`booster install`."""

from typing import Any

import click


@click.command()
@click.argument("names", metavar="PLUGIN...", nargs=-1, required=True)
@click.option(
    "--accelerator",
    type=click.Choice(["cpu", "cuda", "metal", "rocm", "vulkan"]),
    help="What llama.cpp runs on. By default the hardware decides.",
)
@click.option("--build", is_flag=True, help="Build llama.cpp even if there is a prebuilt wheel.")
@click.option(
    "--from",
    "source",
    metavar="SOURCE",
    help="Booster's folder, a folder of its wheels or its git URL. By default, the core's source.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
def install(names: tuple[str, ...], **flags: Any) -> None:
    """Install plugins, such as llamacpp or opencl, to suit this machine.

    `backend` is whichever of those two is ready sooner, and `all` is every plugin but `cluster`.
    Each is tried first, so a failure changes nothing. Flags in CMAKE_ARGS override Booster's.
    """
    from .installer import Installer

    Installer(**flags).install(names)

"""The wheels of a release. `make check-installs` installs them for real."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A folder for each wheel, by the name of its distribution."""
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, ROOT / "scripts" / "wheels.py", dist], check=True)
    folders = {}
    for wheel in dist.glob("*.whl"):
        name = wheel.name.partition("-")[0].replace("_", "-")
        folders[name] = dist / name
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folders[name])
    return folders


def metadata(folder):
    return PathDistribution(next(folder.glob("*.dist-info")))


def test_wheels_pin_each_other_and_name_no_url(unpacked):
    version = metadata(unpacked["booster-llm"]).version
    needs = [Requirement(text) for one in unpacked.values() for text in metadata(one).requires]
    assert [need for need in needs if need.url] == []
    ours = {(need.name, str(need.specifier)) for need in needs if need.name.startswith("booster")}
    assert ours == {(name, f"=={version}") for name in unpacked}


def test_each_wheel_holds_its_whole_package(unpacked):
    def files(package):
        found = (path for path in package.rglob("*.*") if path.suffix != ".pyc")
        return {path.relative_to(package.parent) for path in found}

    sources = [ROOT / "booster_core", *ROOT.glob("plugins/*/booster_*")]
    built = [path for one in unpacked.values() for path in one.iterdir() if not path.suffix]
    assert set().union(*map(files, built)) == set().union(*map(files, sources))


def test_the_cores_wheel_registers_each_bundled_plugin(unpacked):
    folders = (package.parent for package in ROOT.glob("plugins/*/booster_*"))
    bundled = {folder.name for folder in folders if not (folder / "pyproject.toml").exists()}
    points = metadata(unpacked["booster-llm"]).entry_points.select(group="booster")
    assert points.names == {"core", *bundled}


def test_with_no_backend_serve_says_what_to_install(unpacked, tmp_path, smollm2):
    # An empty environment, which borrows all but Booster's packages from this one.
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "booster" not in entry.name:
            (tmp_path / entry.name).symlink_to(entry)
    path = [unpacked["booster-llm"], unpacked["booster-llm-api-openai"], tmp_path]
    refusal = subprocess.run(
        [python, "-P", "-m", "booster_core", "serve", "-m", smollm2, "--port", "0"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert refusal.returncode
    assert "booster install" in refusal.stderr
    assert "Traceback" not in refusal.stderr

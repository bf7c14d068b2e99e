"""`booster install` and `booster doctor`, with real pip, in an environment of their own."""

import hashlib
import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import httpx2
import pytest

from booster_cmd_setup import installer, staging
from booster_cmd_setup.packages import OwnPlugin, Source, find_source
from booster_cmd_setup.pip import cause_in
from booster_cmd_setup.staging import uninterrupted
from booster_cmd_setup.trial import Trial
from booster_cmd_setup.wheels import NoWheel, download_wheel
from booster_core import BoosterError, InvalidSettings
from support.loopback import Handler, Site

ROOT = Path(__file__).parents[2]
BINDING = distribution("llama-cpp-python")
WHEEL = f"llama_cpp_python-{BINDING.version}-py3-none-any.whl"
JOBS = OwnPlugin("jobs", "booster-llm-api-jobs")


class Index(Handler):
    """Like llama-cpp-python's own index, with wheels for other versions and systems."""

    def do_GET(self):
        site = self.server.site
        if self.path.endswith(WHEEL):
            return self.answer(200, site.wheel)
        others = [WHEEL.replace("any", "other_system"), WHEEL.replace(BINDING.version, "9.0")]
        links = [*others, "numpy-9.0-py3-none-any.whl", f"{WHEEL}#sha256={site.digest}"]
        return self.answer(200, "".join(f'<a href="/{link}">x</a>' for link in links).encode())


def offer(site, wheel):
    site.wheel, site.digest = wheel, hashlib.sha256(wheel).hexdigest()


def write_wheel(folder, name, version, files, requires=(), entry_point=None):
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[booster]\n{entry_point or ''}\n",
        "RECORD": "",
    }
    files = files | {f"{stem}.dist-info/{file}": text for file, text in info.items()}
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, content in files.items():
            wheel.writestr(file, content)
    return path


def files_of(package):
    paths = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}


def write_plugin(folder, name, files=None, requires=None):
    real = distribution(f"booster-llm-{name}")
    files = files or files_of(ROOT / "plugins" / name / f"booster_{name}")
    point = f"{name} = booster_{name}"
    write_wheel(folder, real.name, real.version, files, requires or real.requires, point)


@pytest.fixture
def booster(tmp_path):
    """The core alone. It borrows its dependencies through links, which pip will not touch."""
    venv.create(tmp_path / "venv", symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", {"base": tmp_path / "venv"})
    (borrowed := tmp_path / "borrowed").mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        is_plugin = path.name.startswith("booster") and not path.name.startswith("booster_llm-")
        if not (is_plugin or path.name.startswith("llama_cpp")):
            (borrowed / path.name).symlink_to(path)
    bundled = [
        folder for folder in ROOT.glob("plugins/*") if not (folder / "pyproject.toml").exists()
    ]
    Path(places["purelib"], "borrowed.pth").write_text(
        "\n".join(map(str, [borrowed, ROOT, *bundled]))
    )

    def run(*arguments, **variables):
        # With no index, a look-up of any name would fail.
        fixed = {"BOOSTER_WHEEL_INDEX": "http://127.0.0.1:9", "PIP_NO_INDEX": "1", "CMAKE_ARGS": ""}
        return subprocess.run(
            [Path(places["scripts"], "python"), "-m", "booster_core", *arguments],
            env={**os.environ, **fixed, "CXX": "absent", "PIP_FIND_LINKS": tmp_path, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    run.site_packages = Path(places["purelib"])
    return run


def states(booster):
    return {p["name"]: p for p in json.loads(booster("doctor", "--json").stdout)["plugins"]}


def test_doctor_works_with_no_plugin(booster):
    doctor = booster("doctor")
    assert doctor.returncode == 1
    assert "no working backend; run: booster install backend" in doctor.stdout
    assert "missing    fix: booster install opencl" in doctor.stdout
    assert "no working frontend; run: booster install openai" in doctor.stdout
    assert set(states(booster)) == {
        path.parent.name for path in ROOT.glob("plugins/*/pyproject.toml")
    }


@pytest.mark.long
def test_a_prebuilt_wheel_is_installed_survives_a_bad_one_and_is_repaired(booster, tmp_path):
    # Its other requirements are borrowed, as there is no index to stage them from.
    write_plugin(tmp_path, "backend_llamacpp", requires=[f"llama-cpp-python=={BINDING.version}"])
    install = ("install", "llamacpp", "--accelerator", "cpu", "--from", tmp_path)
    (served := tmp_path / "served").mkdir()
    crash = "import os; os.abort()"

    def serve(site, files):
        offer(site, write_wheel(served, BINDING.name, BINDING.version, files).read_bytes())

    with Site(Index) as good, Site(Index) as bad:
        serve(good, files_of(Path(BINDING.locate_file("llama_cpp"))))
        serve(bad, {"llama_cpp/__init__.py": crash})
        assert "works: it ran a model" in booster(*install, BOOSTER_WHEEL_INDEX=good.url).stdout
        failed = booster(*install, BOOSTER_WHEEL_INDEX=bad.url)
    assert failed.returncode == 1
    for words in ("it crashed", "needs a C++ compiler", "booster install opencl"):
        assert words in failed.stdout
    assert states(booster)["backend_llamacpp"]["why"].startswith("ran a model")

    (booster.site_packages / "llama_cpp/__init__.py").write_text(crash)
    broken = states(booster)["backend_llamacpp"]
    assert (broken["state"], broken["fix"]) == ("broken", "booster install llamacpp")
    # The index has closed, so this comes from the cache.
    assert "works: it ran a model" in booster(*install, BOOSTER_WHEEL_INDEX=good.url).stdout


@pytest.mark.long
def test_a_plugin_that_fails_its_trial_leaves_nothing_behind(booster, tmp_path):
    (tmp_path / "borrowed/pip").unlink()  # as uv makes an environment
    write_wheel(tmp_path, "old-driver", "1.0", {"old_driver.py": "raise OSError('unknown CPU')"})
    files = {"booster_backend_opencl.py": "import old_driver"}
    write_plugin(tmp_path, "backend_opencl", files, ["booster-llm", "old-driver"])
    write_plugin(tmp_path, "backend_llamacpp")
    failed = booster("install", "backend", "--from", tmp_path)
    assert failed.returncode == 1
    assert "unknown CPU" in failed.stdout
    assert "Or install a C++ compiler" in failed.stdout
    assert not list(booster.site_packages.glob("*.dist-info"))


@pytest.mark.parametrize(
    ("arguments", "flags", "words"),
    [
        (["llamacpp", "--dry-run"], "-DGGML_NATIVE=OFF", "Only: a build, with -DGGML_NATIVE=OFF"),
        (["jobs", "llamacpp"], "-DLLAMA_CUBLAS=ON", "write -DGGML_CUDA=ON"),
        (["opencl", "--accelerator", "cuda"], "", "are for llamacpp"),
        (["lamacpp"], "", "choose from:"),
    ],
)
def test_dry_runs_and_refusals_change_nothing(booster, arguments, flags, words):
    assert words in booster("install", *arguments, CMAKE_ARGS=flags).stdout
    assert not list(booster.site_packages.glob("*.dist-info"))


def test_a_damaged_download_is_not_kept(monkeypatch):
    with Site(Index) as site:
        monkeypatch.setenv("BOOSTER_WHEEL_INDEX", site.url)
        site.wheel, site.digest = b"damaged", "0" * 64
        with pytest.raises(NoWheel, match="checksum"):
            download_wheel("cpu", BINDING.version)
        with pytest.raises(NoWheel, match=r"has no 0\.0\.1"):
            download_wheel("cpu", "0.0.1")
        offer(site, b"<html>Sign in</html>")
        with pytest.raises(NoWheel, match="not a wheel"):
            download_wheel("cpu", BINDING.version)
        offer(site, whole := b"PK\5\6" + bytes(18))  # an empty archive
        assert download_wheel("cpu", BINDING.version).read_bytes() == whole


def test_a_network_error_without_a_message_is_named_by_its_type(monkeypatch):
    def time_out(*_, **__):
        raise httpx2.ReadTimeout("")

    monkeypatch.setenv("BOOSTER_WHEEL_INDEX", "http://127.0.0.1")
    monkeypatch.setattr(httpx2.Client, "send", time_out)
    with pytest.raises(NoWheel, match=r"does not answer \(ReadTimeout\)"):
        download_wheel("cpu", BINDING.version)


def test_ctrl_c_does_not_reach_a_child_that_is_replacing_a_package():
    code = "import os, signal; os.kill(os.getpid(), signal.SIGINT); print('whole')"
    with uninterrupted():
        assert subprocess.check_output([sys.executable, "-c", code], text=True) == "whole\n"


def test_a_plugin_that_fails_does_not_stop_the_others(monkeypatch):
    def install_plugin(plugin, source):
        if plugin.extra == "janus":
            raise BoosterError("janus does not work here")
        done.append(plugin.extra)
        return Trial()

    done = []
    monkeypatch.setattr(installer, "try_installed", lambda plugin: None)
    monkeypatch.setattr(installer, "install_plugin", install_plugin)
    with pytest.raises(BoosterError, match="janus does not work"):
        installer.Installer().install(("janus", "jobs"))
    assert done == ["jobs"]


def test_flags_that_conda_sets_do_not_force_a_build(monkeypatch, capsys):
    monkeypatch.setenv("CMAKE_ARGS", "-DCMAKE_BUILD_TYPE=Release")
    monkeypatch.setattr(installer, "try_installed", lambda plugin: None)
    installer.Installer(dry_run=True).install(("backend",))
    assert "wheel, else opencl" in capsys.readouterr().out


def test_a_failed_build_is_reported_by_its_first_error():
    lines = ["-- Configuring", "CMake Error at x:4:", "Could not find", "", "FOUNDATION_LIBRARY"]
    lines += ["Call Stack", "error: subprocess-exited-with-error", "ERROR: Failed to build"]
    assert cause_in(lines) == "CMake Error at x:4: Could not find FOUNDATION_LIBRARY"


def core_from(folder, origin):
    (folder / "METADATA").write_text("Name: booster-llm\nVersion: 1.0\n")
    (folder / "direct_url.json").write_text(json.dumps(origin))
    return PathDistribution(folder)


@pytest.mark.parametrize("editable", [True, False])
def test_a_checkout_gives_its_plugins(tmp_path, editable):
    core = core_from(tmp_path, {"url": ROOT.as_uri(), "dir_info": {"editable": editable}})
    assert find_source(JOBS, None, core) == Source(str(ROOT / "plugins/api_jobs"), editable)


def test_a_git_url_gives_the_plugins_of_the_same_commit(tmp_path):
    origin = {"url": "file:///b", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    location = find_source(JOBS, None, core_from(tmp_path, origin)).location
    assert location == "git+file://localhost/b@abc#subdirectory=plugins/api_jobs"


def test_a_source_archive_gives_the_plugins_inside_it(tmp_path):
    origin = {"url": "file:///b/booster_llm-1.0.tar.gz", "archive_info": {}}
    location = find_source(JOBS, None, core_from(tmp_path, origin)).location
    assert location == "file:///b/booster_llm-1.0.tar.gz#subdirectory=plugins/api_jobs"


def test_wheels_are_found_beside_the_cores_or_in_a_bundle(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    write_wheel(wheels, JOBS.package, "0.9", {})
    wheel = Source(str(write_wheel(wheels, JOBS.package, "1.0", {})))
    origin = {"url": (wheels / "core.whl").as_uri(), "archive_info": {}}
    assert find_source(JOBS, None, core_from(tmp_path, origin)) == wheel
    with pytest.raises(InvalidSettings, match="--from"):
        find_source(JOBS, None, core_from(tmp_path, {}))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert find_source(JOBS, None, core_from(tmp_path, {})) == wheel


def test_a_plugin_of_another_release_than_the_cores_is_installed_again(monkeypatch):
    assert staging.try_installed(JOBS)
    monkeypatch.setattr(staging, "installed_version", lambda name: f"that of {name}")
    assert staging.try_installed(JOBS) is None

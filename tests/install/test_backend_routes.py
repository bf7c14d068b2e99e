"""`booster install backend` and `doctor` on described machines with an NVIDIA GPU."""

from dataclasses import replace

import pytest

from booster_cmd_setup import diagnosis, installer
from booster_cmd_setup.backend_routes import gpu_routes
from booster_cmd_setup.machine import Toolchain
from booster_cmd_setup.trial import Trial
from booster_core import BoosterError
from booster_core._hooks.registry import Plugins
from support.machines import MACHINES, RTX_3090, machine

CONTAINER = Toolchain(nvidia_opencl=True)
DESKTOP = Toolchain(vulkan_loader=True, nvidia_vulkan=True, nvidia_opencl=True)
TOOLKIT = replace(DESKTOP, compiler="c++", cuda_version=(12, 6), cuda_runtimes=frozenset({12}))
LINUX = machine("linux", 32, RTX_3090)
KEPLER = machine("linux", 16, replace(RTX_3090, driver="470.256", compute_capability=None))
ON_CPU, ON_GPU = Trial(device="the CPU"), Trial(device="the GPU", on_gpu=True)


def name(kind, plan):
    if not plan:
        return kind
    return f"{plan.accelerator} {kind}{' and libraries' if plan.packages and plan.indexes else ''}"


@pytest.mark.parametrize(
    ("pc", "tools", "routes"),
    [
        (LINUX, DESKTOP, ["vulkan wheel", "opencl", "cuda wheel and libraries"]),
        (LINUX, CONTAINER, ["opencl", "cuda wheel and libraries"]),
        (LINUX, replace(CONTAINER, vulkan_loader=True), ["opencl", "cuda wheel and libraries"]),
        (LINUX, TOOLKIT, ["cuda wheel", "vulkan wheel", "opencl", "cuda build"]),
        (MACHINES["windows laptop"], DESKTOP, ["vulkan wheel", "opencl"]),
        (MACHINES["wsl2 laptop"], Toolchain(vulkan_loader=True), ["cuda wheel and libraries"]),
        (KEPLER, DESKTOP, ["vulkan wheel", "opencl"]),
        (KEPLER, CONTAINER, ["opencl"]),
        (machine("linux", 480, RTX_3090, architecture="arm64"), CONTAINER, ["opencl"]),
        (MACHINES["2 GB container"], DESKTOP, []),
    ],
)
def test_each_machine_has_its_ways_to_the_gpu(pc, tools, routes):
    assert [name(route.kind, route.plan) for route in gpu_routes(pc, tools)] == routes


@pytest.fixture
def install(monkeypatch):
    """Gives what was tried. `outcomes` has the trial of each route that does not fail."""

    def install(outcomes, *, installed=(), tools=DESKTOP, host=LINUX):
        def attempt(route):
            tried.append(route)
            if route not in outcomes:
                raise BoosterError(f"{route} does not work")
            return outcomes[route]

        def install_llamacpp(plugin, source, plan, machine, may_build):
            return attempt(name("build" if may_build else "wheel", plan))

        tried = []
        monkeypatch.delenv("CMAKE_ARGS", raising=False)
        monkeypatch.setattr(installer, "find_toolchain", lambda: tools)
        monkeypatch.setattr(installer, "try_installed", lambda own: dict(installed).get(own.extra))
        monkeypatch.setattr(installer, "install_plugin", lambda *_: attempt("opencl"))
        monkeypatch.setattr(installer, "install_llamacpp", install_llamacpp)
        installer.Installer(machine=host).install(("backend",))
        return tried

    return install


def test_the_first_route_that_reaches_the_gpu_is_the_last(install, capsys):
    assert install({"opencl": ON_GPU, "cpu wheel": ON_CPU}) == ["vulkan wheel", "opencl"]
    assert "Warning" not in capsys.readouterr().out


def test_opencl_on_the_cpu_does_not_end_the_search(install):
    assert install({"opencl": ON_CPU, "cuda build": ON_GPU}, tools=TOOLKIT)[-1] == "cuda build"


def test_an_installed_backend_is_enough_only_if_it_uses_the_gpu(install):
    assert install({}, installed={"llamacpp": ON_CPU, "opencl": ON_GPU}) == []
    assert install({"vulkan wheel": ON_GPU}, installed={"llamacpp": ON_CPU}) == ["vulkan wheel"]


@pytest.mark.parametrize(
    ("working", "last"), [("cpu wheel", "cpu wheel"), ("opencl", "cuda wheel and libraries")]
)
def test_the_cpu_is_the_last_resort_and_comes_with_a_warning(install, capsys, working, last):
    assert install({working: ON_CPU})[-1] == last
    assert "Warning: no backend could use the NVIDIA GeForce RTX 3090" in capsys.readouterr().out


@pytest.mark.parametrize("engine", [{"opencl": ON_CPU}, {}])
def test_a_cpu_gets_the_own_engine_beside_a_ready_llamacpp(install, capsys, engine):
    tried = install({"cpu wheel": ON_CPU} | engine, host=replace(LINUX, gpus=()))
    assert tried == ["cpu wheel", "opencl"]
    said = capsys.readouterr().out
    assert ("llama.cpp will run all models" in said) == (not engine)
    assert "To add llama.cpp" not in said


def test_no_route_is_an_error(install):
    with pytest.raises(BoosterError, match="no backend could be installed"):
        install({})


@pytest.mark.parametrize(("opencl", "fix"), [(ON_CPU, "booster install backend"), (ON_GPU, None)])
def test_doctor_says_when_no_backend_uses_the_gpu(monkeypatch, opencl, fix):
    monkeypatch.setattr(diagnosis, "probe", lambda: KEPLER)
    monkeypatch.setattr(diagnosis, "find_toolchain", lambda: CONTAINER)
    trials = {"backend_opencl": opencl, "backend_llamacpp": ON_CPU}
    monkeypatch.setattr(diagnosis, "try_plugin", lambda name: trials.get(name, Trial()))
    found = diagnosis.diagnose(Plugins())
    assert {plugin.name: plugin.fix for plugin in found.plugins}["backend_llamacpp"] == fix
    assert "CUDA toolkit: no, Vulkan: no, OpenCL: yes" in diagnosis.render(found)
    assert "RTX 3090, run: booster install opencl" in diagnosis.render(found)

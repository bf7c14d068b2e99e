"""Runs the backend contract suite in this process, which has the device and its kernels ready."""

import os
from pathlib import Path

import pytest

from booster_core import testing
from booster_core.testing import _backend_suite

from .loading import Target


class TestOnDevice(testing.BackendSuite):
    """`run_contract` gives it the backend and the model."""

    target: Target
    path: Path

    @pytest.fixture
    def model(self) -> Path:
        return self.path

    @pytest.fixture(autouse=True)
    def _booster_home(self) -> None:
        """Keep the check's own home, whose compiled kernels all its processes share."""

    @pytest.fixture(autouse=True)
    def _check_each_load(self, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setattr(_backend_suite, "load_here", self.target.load_here)


class _Failures:
    """A pytest plugin that notes which tests did not pass."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.names.append(report.nodeid.rpartition("::")[2])


def run_contract(target: Target, path: Path, tolerance: float) -> str | None:
    """Return what failed, or None if every test passed."""
    TestOnDevice.name, TestOnDevice.options = target.backend, target.options
    TestOnDevice.target, TestOnDevice.path = target, path
    TestOnDevice.tolerance = tolerance
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTEST_ADDOPTS", None)
    failures = _Failures()
    # Without capture, what a driver prints as it crashes reaches the log.
    flags = ["-qs", "--tb=short", "--maxfail=3", "--noconftest", "-p", "no:cacheprovider"]
    flags += ["-c", os.devnull, f"--rootdir={Path(__file__).parent}"]
    flags += [f"--basetemp={path.parent / target.backend}"]
    status = pytest.main([__file__, *flags], plugins=[failures])
    return ", ".join(failures.names) or (f"pytest ended with status {status}" if status else None)

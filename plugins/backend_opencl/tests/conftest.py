from dataclasses import replace

import pytest

from booster_backend_opencl import _loading
from booster_backend_opencl._device.discovery import find_devices


@pytest.fixture
def alter_devices(monkeypatch):
    """Make the real devices claim other limits."""

    def alter(**limits):
        monkeypatch.setattr(
            _loading, "find_devices", lambda *a: [replace(d, **limits) for d in find_devices(*a)]
        )

    return alter

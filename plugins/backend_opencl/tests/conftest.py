from dataclasses import replace

import pytest

from booster_backend_opencl import _loading
from booster_backend_opencl._device.discovery import find_devices


@pytest.fixture
def alter_devices(monkeypatch):
    """Make the real devices claim other limits."""

    def alter(**limits):
        def altered(threads, folder, kernels):
            kernels = "gpu" if limits.get("is_gpu") else kernels
            return [replace(device, **limits) for device in find_devices(threads, folder, kernels)]

        monkeypatch.setattr(_loading, "find_devices", altered)

    return alter

"""The test kit for plugins: a suite for each contract, a fake backend and a tiny model.

    class TestMine(SamplerSuite):
        name = "mine"

The kit needs the extra `testing`. `__init__.pyi` lists its names. Each is imported on first use,
so that a worker which runs the fake backend does not load pytest.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

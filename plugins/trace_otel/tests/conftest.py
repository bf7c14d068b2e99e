import os

import pytest

from support.otlp_receiver import Receiver


@pytest.fixture(scope="module", autouse=True)
def _no_developers_collector():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running

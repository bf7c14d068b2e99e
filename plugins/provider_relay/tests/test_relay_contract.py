import pytest

from booster_core.testing import ModelProviderSuite


class TestRelay(ModelProviderSuite):
    name = "relay"

    @pytest.fixture(autouse=True)
    def _upstream(self, server):
        self.options = {"models": {"far": {"url": f"{server.url}/v1", "model": "smollm2"}}}

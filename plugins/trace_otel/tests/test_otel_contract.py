import pytest

from booster_core.testing import EngineWrapperSuite


class TestOtel(EngineWrapperSuite):
    name = "otel"

    @pytest.fixture(autouse=True)
    def _collector(self, receiver, monkeypatch):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)


class TestOtelWithText(TestOtel):
    options = {"capture_text": True}

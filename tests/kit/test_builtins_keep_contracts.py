"""The core's own plugins, and the kit's fake backend, run the suites."""

import pytest

from booster_core.testing import BackendSuite, DrafterSuite, PromptFormatSuite, SamplerSuite
from support.plugins import install_plugin
from support.scripted import template

FAKES = """
from dataclasses import replace

from booster_core import hookimpl
from booster_core.testing import FakeBackend
from support.fake_backend import Shortlists


class Fake(Shortlists, FakeBackend):
    pass


@hookimpl
def register_backends(register):
    register("fake", lambda setup: Fake(replace(setup.plan_cache(), draft_tokens=8)))
"""


class TestFakeBackend(BackendSuite):
    name = "fake"
    tolerance = 0

    @pytest.fixture(autouse=True)
    def _fakes(self, tmp_path, monkeypatch):
        install_plugin(tmp_path, monkeypatch, "fakes", source=FAKES)


class TestStandard(SamplerSuite):
    name = "standard"


class TestMirostat1(SamplerSuite):
    name = "mirostat1"


class TestMirostat2(SamplerSuite):
    name = "mirostat2"


class TestChatTemplate(PromptFormatSuite):
    name = "chat_template"

    @pytest.fixture
    def model(self, smollm2):
        return smollm2


class TestChatTemplateWithTools(PromptFormatSuite):
    name = "chat_template"

    @pytest.fixture(
        autouse=True, params=["Qwen-Qwen2.5-7B-Instruct", "GLM-4.7-Flash", "openai-gpt-oss-120b"]
    )
    def _with_a_real_template(self, request):
        self.options = {"template": template(request.param)}


class TestSuffixDrafter(DrafterSuite):
    name = "suffix"


class TestModelDrafter(DrafterSuite):
    name = "model"

    @pytest.fixture(autouse=True)
    def _drafts_for_itself(self, model):
        self.options = {"model": str(model)}

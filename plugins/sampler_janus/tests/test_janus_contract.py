from booster_core.testing import SamplerSuite


class TestJanus(SamplerSuite):
    name = "janus"

from booster_core.testing import SamplerSuite


class TestSampler(SamplerSuite):
    """It inherits the tests of Booster's contract."""

    name = "my_plugin"


class TestSamplerWithOptions(TestSampler):
    options = {"sigmas": 3}  # noqa: RUF012

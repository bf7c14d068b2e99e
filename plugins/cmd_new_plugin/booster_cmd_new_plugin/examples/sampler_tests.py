from booster_core.testing import SamplerSuite


class TestSampler(SamplerSuite):
    """This class inherits the tests of Booster's contract."""

    name = "my_plugin"


class TestSamplerWithOptions(TestSampler):
    options = {"sigmas": 3}  # noqa: RUF012

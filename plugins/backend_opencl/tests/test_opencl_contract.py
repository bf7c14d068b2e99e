from booster_core.testing import BackendSuite


class TestOpenCl(BackendSuite):
    name = "opencl"
    tolerance = 0.001

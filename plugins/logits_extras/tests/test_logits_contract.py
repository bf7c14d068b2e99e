from booster_core.testing import LogitProcessorSuite


class TestDry(LogitProcessorSuite):
    name = "dry"
    options = {"dry_multiplier": 0.8}


class TestTopNSigma(LogitProcessorSuite):
    name = "top_n_sigma"
    options = {"top_n_sigma": 1}


class TestXtc(LogitProcessorSuite):
    name = "xtc"
    options = {"xtc_probability": 0.5}

from booster_core.testing import FrontendSuite


class TestPage(FrontendSuite):
    name = "ui"
    ask = None  # the page's script asks the OpenAI API

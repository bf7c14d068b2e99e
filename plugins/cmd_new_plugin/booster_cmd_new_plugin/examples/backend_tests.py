from booster_core import Backend, Span
from booster_core.testing import BackendSuite


class TestBackend(BackendSuite):
    """This class inherits the tests of Booster's contract."""

    name = "my_plugin"

    def test_it_goes_on_as_the_text_did_before(self, backend: Backend) -> None:
        tokens = backend.vocabulary.encode("red fox, blue jay, red ")
        (logits,) = backend.forward([Span(seq=0, start=0, tokens=tokens, logits=1)])
        assert backend.vocabulary.pieces[logits.argmax()] == b"f"

"""Chromium, and tabs in which an outside request or a console error fails the test."""

import json
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.assets import pull
from support.hub import Hub
from support.ollama_registry import Registry
from support.server import Server, wait_until
from support.tiny_models import write_tiny_model

PATIENCE_MS = 30_000  # a model may have to load, on cores that other tests share
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # The address bar's popups cost each test 0.6 s. This replaces Playwright's own list, so the
    # rest are those of it that would call out or hold up a click.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "AimEnabled,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,Translate",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FAILED_REQUEST = "Failed to load resource"
expect.set_options(timeout=PATIENCE_MS)


class Tab:
    """The page as a user finds things on it: by role and name."""

    def __init__(self, page):
        self.page = page
        self.box = page.get_by_label("Message", exact=True)
        self.questions = page.get_by_role("article", name="Your message")
        self.answers = page.get_by_role("article", name="Answer")
        self.text = self.answers.last.locator("> .markdown")
        self.titles = page.locator(".sidebar .title")
        self.alert = page.get_by_role("alert")
        self.sent = []
        """The chat requests as the page wrote them."""
        self.extra = {"max_tokens": 3, "temperature": 0}
        """What the server gets as well, where the page has left a field out."""
        self.held = None
        """If a list, requests wait in it and never reach the server."""
        page.route("**/v1/chat/completions", self._forward)

    def _forward(self, route):
        self.sent.append(route.request.post_data_json)
        if self.held is None:
            route.continue_(post_data=json.dumps(self.extra | self.sent[-1]))
        else:
            self.held.append(route)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def view(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def give_key(self, key, label="API key"):
        self.page.get_by_label(label).fill(key)
        self.page.keyboard.press("Enter")

    def model_row(self, name):
        heading = self.page.get_by_role("heading", name=name, exact=True)
        return self.page.get_by_role("listitem").filter(has=heading)

    def pull(self, reference):
        self.page.get_by_label("Model to pull").fill(reference)
        self.button("Pull").click()

    def will_answer(self, text):
        """The server has its model write just this."""
        self.extra = {"guided_choice": [text]}

    def will_ramble(self):
        """At random, as speculation would race to the end of a text that repeats."""
        self.extra = {"guided_regex": "([a-z]{2,9} ){1500}", "temperature": 2}

    def send(self, question):
        self.box.fill(question)
        self.box.press("Enter")

    def ask(self, question, answer=None):
        if answer is not None:
            self.will_answer(answer)
        count = self.answers.count()
        self.send(question)
        self.wait_for_answer(count + 1)

    def wait_for_answer(self, count):
        expect(self.answers).to_have_count(count)
        expect(self.answers.last.locator(".figures")).to_be_visible()

    def start_rambling(self, question="Go on."):
        self.will_ramble()
        self.send(question)
        expect(self.text).to_have_text(re.compile(r"^[a-z]+ [a-z]"))

    def wait_for_held(self):
        while not self.held:
            self.page.wait_for_timeout(10)
        return self.held.pop()

    def wait_until_stored(self, text):
        """The page sends without waiting for its database, so a reload could come first."""
        read = "import('./ui/database.js').then((all) => all.loadAll()).then(JSON.stringify)"
        wait_until(lambda: text in self.page.evaluate(read), 30)

    def import_file(self, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        file = {"name": "mine.json", "mimeType": "application/json", "buffer": content}
        self.page.locator(".sidebar input[type=file]").set_input_files(file)

    def show_answers(self, *texts):
        """Opens a conversation with these answers, which no model has to write."""
        messages = [{"role": "assistant", "content": text} for text in texts]
        conversation = {"id": "shown", "title": "Shown", "messages": messages}
        self.import_file(
            {"format": "booster-conversations", "version": 1, "conversations": [conversation]}
        )
        self.button("Shown").click()

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value.path().read_bytes()

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")


class Visitor:
    """One person's browser, whose tabs share its storage."""

    def __init__(self, browser, url, fails, options):
        self.url, self.fails = url, fails
        self.errors, self.outside = [], []
        permissions = ["clipboard-read", "clipboard-write"]
        self.context = browser.new_context(permissions=permissions, **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.on("console", self._logged)
        self.context.on("weberror", lambda error: self.errors.append(error.error.stack))
        self.context.on("request", self._requested)

    def _logged(self, message):
        path = message.location["url"].removeprefix(self.url).partition("?")[0]
        is_meant = message.text.startswith(FAILED_REQUEST) and path in self.fails
        if message.type in ("error", "warning") and not is_meant:
            self.errors.append(f"{message.text} ({path})")

    def _requested(self, request):
        if not request.url.startswith((f"{self.url}/", f"blob:{self.url}/", "data:")):
            self.outside.append(request.url)

    def new_tab(self, fragment=""):
        tab = Tab(self.context.new_page())
        tab.visitor = self
        tab.page.goto(f"{self.url}/{fragment}")
        return tab

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        assert (self.errors, self.outside) == ([], [])


# Not for the session: while Playwright runs, this thread cannot start an event loop.
@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on PATH; `make test` fetches it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a server's page. `fails` has the paths of requests that the test makes fail."""
    with ExitStack() as stack:

        def visit(server, fragment="", fails=(), **options):
            visitor = stack.enter_context(Visitor(browser, server.url, fails, options))
            return visitor.new_tab(fragment)

        yield visit


@pytest.fixture
def tab(visit, server):
    return visit(server)


@pytest.fixture
def sample():
    return Path(__file__).with_name("conversations-1.json").read_bytes()


@pytest.fixture(scope="module")
def hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(scope="module")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def hermetic(hub, registry):
    """Makes a Server that pulls from `hub` and `registry` alone."""

    def hermetic(*arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_ENDPOINT", hub.url)
            patch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.url)
            return Server(*arguments, **options)

    return hermetic


@pytest.fixture(scope="module")
def guarded(hermetic, smollm2, tmp_path_factory):
    """Keys, little memory, no outside pulls, a model that thinks and one too large."""
    home = tmp_path_factory.mktemp("guarded")
    thinks = "{% for m in messages %}{{ m.content }}\n{% endfor %}<think>\n"
    pull(home, smollm2, "large")
    path = str(write_tiny_model(home / "tiny.gguf", template=thinks))
    models = {"tiny": {"path": path, "name": "<img src=x onerror=alert(1)>"}}
    (config := home / "config.json").write_text(json.dumps({"models": models}))
    keys = ["--api-key", "key-of-a-plain-user", "--admin-key", "key-of-an-administrator"]
    flags = ["--config", config, "--memory-mb", 300, "--backend", "llamacpp", *keys]
    with hermetic(*flags, home=home) as server:
        yield server

"""A short pass through the page in Debian's Firefox. Playwright drives only its own build of that.

Selenium, geckodriver and Firefox are installed when these tests first run.
"""

import shutil
import sys
from importlib import import_module

import pytest

from support.prepare import apt_install, conda_program, pip_prefix
from support.server import wait_until
from support.tiny_models import write_tiny_model

pytestmark = pytest.mark.long

ADMIN = "key-of-an-administrator"
ENTER = "\ue007"
# The page's requests get more fields, with which the server has its model write a given text.
STEER = """
window.unsteered ??= fetch.bind(window);
const extra = arguments[0];
window.fetch = (path, options) => {
  if (path !== "v1/chat/completions") return unsteered(path, options);
  window.sent = JSON.parse(options.body);
  return unsteered(path, { ...options, body: JSON.stringify({ ...extra, ...window.sent }) });
};
"""
FIND = """
const [selector, text] = arguments;
const matches = (element) => element.checkVisibility() && element.textContent.includes(text);
return [...document.querySelectorAll(selector)].findLast(matches);
"""


class Firefox:
    """Each method waits until what it needs is shown."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def find(self, selector, text=""):
        try:
            return wait_until(lambda: self.run(FIND, selector, text), 30)
        except AssertionError:
            shown = self.run("return document.body.innerText")
            pytest.fail(f"no {selector} has {text!r}; the page shows:\n{shown}")

    def press(self, label):
        self.find(f"button[aria-label='{label}']").click()

    def view(self, name):
        self.find("nav a", name).click()

    def type(self, selector, text):
        self.find(selector).send_keys(text)

    def will_answer(self, text):
        self.run(STEER, {"guided_choice": [text]})

    def wait_for_answer(self, text):
        return self.find(".answer:has(.figures) > .markdown", text)


@pytest.fixture(scope="module")
def webdriver():
    packages = next(pip_prefix("selenium", "selenium>=4.30,<5").glob("**/site-packages"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(packages)])
        patch.setenv("SE_OFFLINE", "true")
        yield import_module("selenium.webdriver")


@pytest.fixture
def firefox(webdriver):
    """An uncaught error in the page fails the test."""
    if not shutil.which("firefox-esr"):
        apt_install(["firefox-esr"])
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("-headless")
    options.enable_bidi = True
    options.set_preference("network.dns.disabled", True)  # so that it reaches only our servers
    options.set_preference("network.proxy.type", 0)
    service = webdriver.FirefoxService(conda_program("geckodriver", "geckodriver=0.37.1"))
    errors = []
    with webdriver.Firefox(options, service) as driver:
        driver.script.add_javascript_error_handler(lambda error: errors.append(error.text))
        yield Firefox(driver)
    assert errors == []


def write_pdf(path, text):
    """One page with a line of text. Readers rebuild the table of offsets that it lacks."""
    content = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    font = "<</Font <</F1 <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>"
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        "<</Type /Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 300 99] /Contents 4 0 R /Resources {font}>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n")
    return path


def test_a_chat_with_a_pdf_a_formula_versions_and_search(firefox, server, tmp_path):
    firefox.driver.get(server.url)
    firefox.find(".chat textarea")
    pdf = write_pdf(tmp_path / "notes.pdf", "The heron stands still.")
    firefox.driver.find_element("css selector", ".chat .composer [type=file]").send_keys(str(pdf))
    firefox.find(".composer .files", "tokens")
    firefox.will_answer(r"So y = 2*3*4 + 5*x*z, and $\frac{a}{b}$.")
    firefox.type(".chat .composer textarea", f"What is in it?{ENTER}")
    firefox.wait_for_answer("y = 2*3*4 + 5*x*z")
    assert "The heron stands still." in firefox.run("return JSON.stringify(sent.messages)")
    assert firefox.find(".answer .katex").size["height"] > 0
    assert firefox.run("return document.querySelector('.answer mfrac').textContent") == "ab"

    firefox.will_answer("A second version.")
    firefox.press("Regenerate")
    firefox.wait_for_answer("A second version.")
    firefox.press("Previous version")
    firefox.wait_for_answer("2*3*4")
    firefox.driver.refresh()
    firefox.wait_for_answer("2*3*4")
    firefox.find(".versions", "1 / 2")

    firefox.find("button", "New chat").click()
    firefox.find(".welcome")
    firefox.type("[type=search]", f"heron{ENTER}")
    firefox.find(".question", "notes.pdf")
    firefox.driver.back()
    firefox.find(".welcome")

    firefox.view("Status")
    firefox.find(".pods", "tokens written")


def test_a_reload_in_mid_answer_keeps_the_text_and_is_no_error(firefox, server):
    firefox.driver.get(server.url)
    firefox.find(".chat textarea")
    firefox.run(STEER, {"guided_regex": "([a-z]{2,9} ){1500}", "temperature": 2})
    firefox.type(".chat .composer textarea", f"Go on.{ENTER}")
    firefox.find(".answer .markdown p", " ")
    shown = firefox.run(
        "const { textContent } = document.querySelector('.answer > .markdown');"
        "location.reload(); window.isOld = true; return textContent.trim();"
    )
    wait_until(lambda: not firefox.run("return window.isOld"), 30)
    assert firefox.wait_for_answer("").text.startswith(shown)
    assert firefox.find(".answer .foot").text.startswith("Unfinished")


def test_a_pull_a_removal_and_signing_out_two_tabs(firefox, guarded, hub, tmp_path):
    content = write_tiny_model(tmp_path / "new.gguf", context=500).read_bytes()
    hub.publish("me/new", {"new-F32.gguf": content})
    hub.stall_after = 3_000_000
    for _ in range(2):
        firefox.driver.switch_to.new_window("tab")
        firefox.driver.get(f"{guarded.url}/#models")
        firefox.type("[type=password]", ADMIN + ENTER)
        firefox.find(".models", "Does not fit")
    firefox.type(".panel form input[required]", f"me/new{ENTER}")
    firefox.find(".pulls", "downloading new-F32.gguf")
    firefox.view("Status")
    firefox.driver.refresh()
    firefox.find("#pulling", "downloading new-F32.gguf")
    hub.stall_after = None
    hub.release.set()
    firefox.view("Models")
    firefox.find(".pulls", "Stored")
    firefox.find(".models", "Fits with a context of 500")
    firefox.press("Remove me/new:F32")
    firefox.find("dialog button", "Remove").click()
    wait_until(lambda: not firefox.run(FIND, "li", "me/new"), 30)

    firefox.press("Your key")
    firefox.find("dialog button", "Forget my key").click()
    for handle in firefox.driver.window_handles[-2:]:
        firefox.driver.switch_to.window(handle)
        firefox.find("dialog", "This server needs a key")

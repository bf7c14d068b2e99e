"""The page in Chromium, on a server with SmolLM2."""

import re
import socket
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from support.server import wait_until

CHAT = "/v1/chat/completions"
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def said(request):
    return [(message["role"], message["content"]) for message in request["messages"]]


def wait_until_idle(server):
    wait_until(lambda: server.stats()["running"] == 0, 30)


# Chat


def test_an_answer_has_its_four_figures_and_outlives_a_reload(tab):
    tab.extra["max_tokens"] = 12
    tab.ask("What is the capital of France?")
    expect(tab.text).to_contain_text("Paris")
    tab.will_ramble()
    tab.extra["max_tokens"] = 24  # enough to come in several pieces, or there is no speed to show
    tab.ask("And of Italy?")
    assert [request["store"] for request in tab.sent] == [False, False]
    assert [role for role, _ in said(tab.sent[1])] == ["user", "assistant", "user"]
    figures = tab.answers.last.locator(".figures").text_content()
    found = re.search(
        r"([\d.,]+) tokens/s[\d.]+ m?s to first token(\d+) of (\d+) cachedcontext (\d+) / 2,048",
        figures,
    )
    assert found, figures
    cached, prompt, used = map(int, found.groups()[1:])
    assert 30 < cached < prompt == used - 24
    before = tab.answers.all_text_contents()
    tab.box.fill("Not sent yet")
    tab.page.reload()
    expect(tab.answers).to_have_text(before)
    expect(tab.titles).to_have_text(["What is the capital of France?"])
    expect(tab.box).to_have_value("Not sent yet")


def test_stop_ends_the_servers_work_and_keeps_the_text(tab, server):
    written = server.stats()["output_tokens"]
    tab.start_rambling()
    assert server.stats()["running"] == 1
    tab.button("Stop").click()
    expect(tab.answers).to_contain_text("Stopped")
    wait_until_idle(server)
    assert server.stats()["output_tokens"] - written < 1500  # the least that it writes, left alone
    text = tab.text.text_content()
    tab.page.reload()
    expect(tab.text).to_have_text(text)


def test_conversations_keep_apart_while_one_streams_and_is_deleted(tab, server):
    tab.start_rambling("Long")
    tab.box.fill("For the long one")
    tab.button("New chat").click()
    expect(tab.box).to_have_value("")
    tab.ask("Short " * 20, "BRIEF")
    assert said(tab.sent[-1]) == [("user", "Short " * 20)]
    expect(tab.text).to_have_text("BRIEF")
    tab.button("Long").click()
    expect(tab.box).to_have_value("For the long one")
    expect(tab.text).not_to_have_text(tab.text.text_content())  # it still grows
    tab.button("Long").hover()
    tab.button("Delete Long").click()
    tab.button("Delete").click()
    wait_until_idle(server)
    expect(tab.box).to_have_value("")
    tab.page.reload()
    expect(tab.titles).to_have_text(["Short " * 9 + "Short…"])


def test_a_reload_before_the_first_token_keeps_the_question_or_the_edit(tab):
    tab.held = []
    tab.send("Early")
    tab.wait_for_held()
    tab.wait_until_stored("Early")
    tab.page.reload()
    expect(tab.answers).to_contain_text("Unfinished")
    tab.held = None
    tab.will_answer("Late")
    tab.button("Regenerate").click()
    expect(tab.answers).to_contain_text("cached")
    expect(tab.button("Previous version")).to_have_count(0)  # an empty answer is not worth one
    tab.held = []
    tab.button("Edit").click()
    tab.page.get_by_label("Edited message").fill("Edited")
    tab.page.keyboard.press("Enter")
    tab.wait_for_held()
    tab.page.reload()
    expect(tab.questions).to_have_text(["Edited2 / 2"])
    tab.button("Previous version").click()
    expect(tab.questions).to_have_text(["Early1 / 2"])
    expect(tab.text).to_have_text("Late")


def test_system_text_and_janus_settings_reach_the_server(visit, server):
    tab = visit(server, fails=[CHAT])
    tab.button("Settings").click()
    tab.page.get_by_role("textbox", name="System text").fill("Be brief.")
    tab.page.get_by_role("textbox", name="Top k").fill("5")
    tab.page.get_by_role("combobox", name="Sampler").select_option("janus")
    expect(tab.page.get_by_role("textbox", name="Top k")).to_have_count(0)
    tab.page.get_by_role("textbox", name="Temperature").fill("0,5")
    low = tab.page.get_by_role("textbox", name="Lo", exact=True)
    low.fill("7")
    tab.send("Hello")
    expect(tab.alert).to_contain_text(re.compile("“Lo”.*janus"))
    low.fill("0.9")
    tab.button("Send").click()
    tab.wait_for_answer(1)
    request = tab.sent[-1]
    assert said(request) == [("system", "Be brief."), ("user", "Hello")]
    assert (request["sampler"], request["sampler_options"]) == ("janus", {"lo": 0.9})
    assert (request["temperature"], "top_k" in request) == (0.5, False)
    expect(tab.answers).to_contain_text("smollm2, janus")


# Errors


def test_an_error_keeps_all_that_was_typed(visit, server):
    tab = visit(server, fails=[CHAT])
    tab.button("Settings").click()
    tab.page.get_by_role("textbox", name="Seed").fill("7")
    tab.held = []
    tab.send("First")
    tab.box.fill("Second")
    tab.wait_for_held().abort()
    expect(tab.alert).to_contain_text("The server cannot be reached")
    expect(tab.box).to_have_value("First\n\nSecond")
    expect(tab.titles).to_have_count(0)
    expect(tab.page).to_have_url(f"{server.url}/#chat")
    tab.held = None
    tab.ask("Kept", "Yes")
    assert (said(tab.sent[-1]), tab.sent[-1]["seed"]) == ([("user", "Kept")], 7)
    tab.held = []
    tab.button("Edit").click()
    tab.page.get_by_label("Edited message").fill("Edited")
    tab.button("Resend").click()
    tab.wait_for_held().abort()
    expect(tab.page.get_by_label("Edited message")).to_have_value("Edited")
    expect(tab.text).to_have_text("Yes")
    tab.button("Resend").click()
    tab.button("New chat").click()
    tab.wait_for_held().abort()
    expect(tab.alert).to_contain_text("In “Kept”: the server cannot be reached")
    tab.button("Kept").click()
    expect(tab.questions).to_have_text(["Edited2 / 2"])
    expect(tab.answers).to_contain_text("The server cannot be reached")


class Relay:
    """Passes connections on to a server, until it cuts those that carry a stream."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._streams = [self._listener], []
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self._sockets += pair
                for ends in pair, pair[::-1]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if b"text/event-stream" in data:
                    self._streams += [source, sink]
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self, sockets=None):
        for end in sockets or self._streams:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        self.cut(self._sockets)


@pytest.fixture
def relay(server):
    relay = Relay(server.port)
    yield relay
    relay.close()


def test_a_lost_connection_keeps_the_answer_so_far(relay, visit):
    tab = visit(relay, fails=[CHAT])
    tab.start_rambling()
    tab.box.fill("Next")
    text = tab.text.text_content()
    relay.cut()
    expect(tab.alert).to_have_text("The connection to the server was lost")
    expect(tab.text).to_contain_text(text)
    expect(tab.box).to_have_value("Next")
    expect(tab.button("Send")).to_be_visible()


# Keyboard, phone and colours


def test_the_keyboard_alone_will_do(tab):
    keyboard = tab.page.keyboard

    def press_on(name):
        for _ in range(20):
            if tab.button(name).evaluate("e => e === document.activeElement"):
                return keyboard.press("Enter")
            keyboard.press("Shift+Tab")
        raise AssertionError(f"{name} cannot be reached")

    expect(tab.box).to_be_focused()
    tab.will_ramble()
    keyboard.type("a")
    keyboard.press("Shift+Enter")
    keyboard.type("b\n")
    expect(tab.text).not_to_be_empty()
    keyboard.press("Escape")
    expect(tab.answers).to_contain_text("Stopped")
    assert said(tab.sent[0]) == [("user", "a\nb")]
    tab.will_answer("Again")
    press_on("Regenerate")
    expect(tab.answers).to_contain_text("cached")
    expect(tab.box).to_be_focused()
    press_on("Edit")
    keyboard.press("Escape")
    expect(tab.button("Edit")).to_be_focused()
    press_on("Settings")
    keyboard.press("Tab")
    expect(tab.page.get_by_role("textbox", name="System text")).to_be_focused()
    keyboard.press("Escape")
    expect(tab.button("Settings")).to_be_focused()
    press_on("Delete a b")
    press_on("Delete")
    expect(tab.titles).to_have_count(0)
    expect(tab.box).to_be_focused()


def test_a_phone_has_a_drawer_new_lines_and_no_sideways_scroll(visit, server):
    tab = visit(server, **PHONE)
    tab.send("w" * 80)
    expect(tab.box).to_have_value("w" * 80 + "\n")
    wide = "a" * 90
    tab.will_answer(f"{wide}\n\n|{wide}|\n|-|\n\n```\n{wide}\n```")
    tab.button("Send").tap()
    tab.wait_for_answer(1)
    tab.button("Settings").tap()
    for view in "Compare", "Models", "Status", "Chat":
        tab.view(view)
        expect(tab.page).to_have_title(f"{view} · Booster")
        too_wide = tab.page.locator("html, .panel, .transcript, .settings").evaluate_all(
            "all => all.filter(e => e.scrollWidth > 360).map(e => e.className)"
        )
        assert too_wide == [], view
    expect(tab.button("New chat")).to_be_hidden()
    tab.button("Conversations").tap()
    tab.button("New chat").tap()
    expect(tab.answers).to_have_count(0)
    expect(tab.button("New chat")).to_be_hidden()
    tab.page.emulate_media(color_scheme="dark")
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(27, 26, 25)")
    tab.page.emulate_media(color_scheme="light")
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")

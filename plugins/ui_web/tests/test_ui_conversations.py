"""Conversations over time: their settings, versions and list, in two tabs and in storage."""

import base64
import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.hub import write_projector
from support.server import wait_until
from support.tiny_models import write_tiny_model

CHAT = "/v1/chat/completions"
TRIP, LEASE = "A weekend away", "The lease"
EVERYTHING_STORED = """async () => {
  const result = (asked) => new Promise((done) => (asked.onsuccess = () => done(asked.result)));
  const database = await result(indexedDB.open("booster"));
  const read = (name) => result(database.transaction(name).objectStore(name).getAll());
  const stores = await Promise.all([...database.objectStoreNames].map(read));
  database.close();
  return JSON.stringify([stores, localStorage, sessionStorage]);
}"""
WRITE_DATABASE_1 = """(conversations) => new Promise((done) => {
  const opening = indexedDB.open("booster", 1);
  opening.onupgradeneeded = () => {
    const store = opening.result.createObjectStore("conversations", { keyPath: "id" });
    for (const conversation of conversations) store.put(conversation);
  };
  opening.onsuccess = () => done(opening.result.close());
})"""


def read_sample(name):
    return json.loads(Path(__file__).with_name(name).read_text())


def said(request):
    return [message["content"] for message in request["messages"]]


def field(tab, name):
    return tab.page.get_by_role("textbox", name=name, exact=True)


def in_force(tab):
    return tab.page.get_by_role("list", name="Settings in force").get_by_role("listitem")


def open_title(tab):
    return tab.page.locator(".bar").get_by_role("heading")


def expect_messages(tab, *texts):
    expect(tab.page.locator(".bubble, .answer > .markdown")).to_have_text(list(texts))


def step(message, direction):
    message.get_by_role("button", name=f"{direction} version").click()


def rename(tab, title, new_title, key="Enter"):
    tab.button(title).hover()
    tab.button(f"Rename {title}").click()
    field(tab, "New title").fill(new_title)
    tab.page.keyboard.press(key)


def delete(tab, title):
    tab.button(title).hover()
    tab.button(f"Delete {title}").click()
    tab.button("Delete").click()


def attach(tab, text, name="notes.txt", place=".chat .composer"):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    tab.page.locator(f"{place} input[type=file]").set_input_files(file)
    expect(tab.page.locator(place)).to_contain_text(name)


def wait_until_kept(tab, text):
    wait_until(lambda: text in tab.page.evaluate(EVERYTHING_STORED), 30)


def wait_until_gone(tab, text):
    wait_until(lambda: text not in tab.page.evaluate(EVERYTHING_STORED), 30)


def put_preferences(tab, name):
    for storage, items in read_sample(name).items():
        tab.page.evaluate(f"(items) => Object.assign({storage}, items)", items)


def import_sample(tab):
    tab.import_file(read_sample("conversations-2.json"))
    expect(tab.titles).to_have_text([TRIP, LEASE])


@pytest.fixture
def upgraded(visit, server):
    """A tab whose browser holds what version 1 of the page stored."""
    tab = visit(server, "ui/icon.svg")
    tab.page.evaluate(WRITE_DATABASE_1, read_sample("conversations-1.json")["conversations"])
    put_preferences(tab, "preferences-1.json")
    tab.page.goto(server.url)
    return tab


# Settings


def test_a_new_chat_has_only_the_defaults_that_were_set_on_purpose(tab):
    pirate = ["System text: Talk like a pirate.", "Temperature 1.7"]
    tab.button("Settings").click()
    field(tab, "System text").fill("Talk like a pirate.")
    field(tab, "Temperature").fill("1.7")
    tab.page.reload()
    expect(in_force(tab)).to_have_text(pirate)
    tab.ask("Ahoy", "Arr")
    assert (said(tab.sent[0]), tab.sent[0]["temperature"]) == (["Talk like a pirate.", "Ahoy"], 1.7)
    tab.button("New chat").click()
    expect(in_force(tab)).to_have_count(0)
    tab.ask("Hello", "Hi")
    assert (said(tab.sent[1]), "temperature" in tab.sent[1]) == (["Hello"], False)
    tab.button("Ahoy").click()
    tab.button("Temperature 1.7").click()
    tab.button("Use these as defaults").click()
    tab.button("Clear settings").click()
    expect(in_force(tab)).to_have_count(0)
    tab.button("New chat").click()
    expect(in_force(tab)).to_have_text(pirate)
    tab.button("Clear defaults").click()
    tab.button("New chat").click()
    expect(in_force(tab)).to_have_count(0)


# Versions


def test_regenerate_and_resend_keep_every_version_with_what_followed_it(tab):
    tab.ask("First", "one")
    tab.ask("Second", "two")
    tab.will_answer("again")
    tab.button("Regenerate").click()
    expect(tab.answers.last).to_contain_text("2 / 2")
    assert said(tab.sent[-1]) == ["First", "one", "Second"]
    step(tab.answers.last, "Previous")
    expect(tab.button("Previous version")).to_be_focused()
    tab.button("Edit").first.click()
    field(tab, "Edited message").fill("Other")
    tab.ask("Third", "three")  # with the edit left open
    assert said(tab.sent[-1]) == ["First", "one", "Second", "two", "Third"]
    tab.will_answer("anew")
    tab.button("Resend").click()
    tab.wait_for_answer(1)
    assert said(tab.sent[-1]) == ["Other"]
    tab.page.reload()
    expect_messages(tab, "Other", "anew")
    step(tab.questions, "Previous")
    expect_messages(tab, "First", "one", "Second", "two", "Third", "three")
    step(tab.answers.nth(1), "Next")
    expect_messages(tab, "First", "one", "Second", "again")


@pytest.mark.long
def test_an_unchanged_edit_gives_an_earlier_answer_a_version_and_a_failure_gives_none(
    visit, server
):
    tab = visit(server, fails=[CHAT])
    tab.ask("First", "one")
    tab.ask("Second", "two")
    tab.will_answer("again")
    tab.button("Edit").first.click()
    tab.button("Resend").click()
    expect(tab.answers.first).to_contain_text("2 / 2")
    expect(tab.questions).to_have_text(["First"])
    step(tab.answers, "Previous")
    tab.held = []
    tab.button("Regenerate").click()
    tab.wait_for_held().abort()
    expect(tab.alert).to_contain_text("cannot be reached")
    for page in tab, tab.visitor.new_tab():
        page.button("First").click()
        expect_messages(page, "First", "one", "Second", "two")
        expect(page.button("Next version")).to_have_count(1)


# Reloads


def test_a_reload_keeps_the_text_shown_an_open_edit_and_attachments(tab):
    import_sample(tab)
    tab.button(LEASE).click()
    image = tab.page.get_by_alt_text("Image 1").get_attribute("src")
    tab.button("Edit").click()
    field(tab, "Edited message").fill("Half an edit")
    tab.button("Remove lease.pdf").click()
    tab.start_rambling()
    attach(tab, "CANARY")
    wait_until_kept(tab, "CANARY")
    # The text is read in the same instant as the reload, so that no regular save comes between.
    with tab.page.expect_navigation():
        shown = tab.text.evaluate("(text) => (location.reload(), text.textContent)")
    expect(tab.answers.last).to_contain_text("Unfinished")
    assert tab.text.text_content().startswith(shown)
    expect(field(tab, "Edited message")).to_have_value("Half an edit")
    expect(tab.page.get_by_alt_text("Image 1")).to_have_attribute("src", image)
    expect(tab.questions.first.get_by_role("listitem")).to_have_text([re.compile("notes.md")])
    expect(tab.page.locator(".chat .composer")).to_contain_text("notes.txt")
    delete(tab, LEASE)
    for text in "CANARY", image, "Half an edit", "Go on.":
        wait_until_gone(tab, text)


@pytest.mark.long
def test_unsent_pictures_too_large_for_session_storage_outlive_a_reload(
    visit, guarded, hub, tmp_path
):
    weights = write_tiny_model(tmp_path / "seer.gguf", context=400).read_bytes()
    projector = write_projector(tmp_path / "projector.gguf")
    hub.publish("me/seer", {"seer-F32.gguf": weights, "mmproj-F16.gguf": projector})
    admin = {"authorization": "Bearer key-of-an-administrator"}
    body = {"model": "hf.co/me/seer", "stream": False}
    assert guarded.call("POST", "/api/pull", body, admin)[0] == 200
    paths = [tmp_path / f"{number}.png" for number in range(6)]
    for number, path in enumerate(paths):
        Image.frombytes("L", (990, 990), random.Random(number).randbytes(990 * 990)).save(path)
    tab = visit(guarded)
    tab.give_key("key-of-a-plain-user")
    model = tab.page.get_by_role("combobox", name="Model")
    model.select_option(model.get_by_text("seer").get_attribute("value"))
    tab.page.locator(".chat .composer input[type=file]").set_input_files(paths)
    expect(tab.page.get_by_alt_text("Image 6")).to_be_visible()
    tab.page.reload()
    tab.held = []
    tab.send("What are these?")
    tab.wait_for_held()
    urls = [part["image_url"]["url"] for part in said(tab.sent[0])[0][:-1]]
    sent = [base64.b64decode(url.partition(",")[2]) for url in urls]
    assert sent == [path.read_bytes() for path in paths]


@pytest.mark.long
def test_closing_a_tab_in_mid_answer_keeps_the_text_shown(tab):
    tab.start_rambling()
    shown = tab.text.text_content()
    with tab.page.expect_event("close"):
        tab.page.close(run_before_unload=True)
    other = tab.visitor.new_tab()
    other.button("Go on.").click()
    expect(other.text).to_contain_text(shown)


@pytest.mark.long
def test_files_name_a_conversation_and_can_be_exchanged_in_an_edit(tab):
    attach(tab, "The code is 4711.")
    tab.ask("", "Noted")
    expect(tab.titles).to_have_text(["notes.txt"])
    assert "The code is 4711." in json.dumps(tab.sent[-1])
    tab.button("Edit").click()
    tab.button("Remove notes.txt").click()
    attach(tab, "The door is open.", "door.txt", ".question")
    tab.button("Resend").click()
    expect(tab.questions).to_contain_text("2 / 2")
    expect(tab.answers).to_contain_text("cached")
    assert said(tab.sent[-1]) == ["File: door.txt\n```\nThe door is open.\n```"]
    step(tab.questions, "Previous")
    expect(tab.questions).to_contain_text("notes.txt")


@pytest.mark.long
def test_the_attachments_of_a_closed_tab_go_after_a_week_and_an_open_tabs_stay(tab, server):
    closed = tab.visitor.new_tab()
    for page, text in (tab, "STILL OPEN"), (closed, "LEFT BEHIND"):
        attach(page, text)
        wait_until_kept(page, text)
    closed.page.close()
    later = tab.visitor.new_tab("ui/icon.svg")
    later.page.clock.set_system_time(datetime.now(UTC).timestamp() + 8 * 24 * 3600)
    later.page.goto(server.url)
    expect(later.box).to_be_visible()
    wait_until_gone(later, "LEFT BEHIND")
    wait_until_kept(later, "STILL OPEN")
    tab.page.reload()
    expect(tab.page.locator(".chat .composer")).to_contain_text("notes.txt")


@pytest.mark.long
def test_what_a_full_disk_refused_is_stored_once_there_is_room(visit, server):
    tab = visit(server, "ui/icon.svg")
    devtools = tab.visitor.context.new_cdp_session(tab.page)
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": server.url, "quotaSize": 200_000})
    tab.page.goto(server.url)
    noise = random.Random(0).randbytes(500_000).hex()  # the database compresses what it can
    conversation = {"id": "big", "title": "Big", "messages": [{"role": "user", "content": noise}]}
    tab.import_file(read_sample("conversations-1.json") | {"conversations": [conversation]})
    expect(tab.alert).to_contain_text("not keeping conversations (QuotaExceededError)")
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": server.url})
    rename(tab, "Big", "Kept")
    wait_until_kept(tab, noise)
    expect(tab.visitor.new_tab().titles).to_have_text(["Kept"])


# Two tabs


def test_a_tab_that_answers_does_not_undo_another_tabs_changes(tab):
    tab.ask("Shared", "Yes")
    other = tab.visitor.new_tab()
    other.button("Shared").click()
    other.button("Settings").click()
    tab.start_rambling()
    rename(other, "Shared", "Renamed")
    field(other, "Seed").fill("7")
    expect(open_title(tab)).to_have_text("Renamed")
    tab.button("Stop").click()
    expect(other.answers.last).to_contain_text("Stopped")
    tab.page.reload()
    for page in tab, other:
        expect(page.titles).to_have_text(["Renamed"])
        expect(in_force(page)).to_have_text(["Seed 7"])


@pytest.mark.long
def test_a_tab_that_missed_a_change_does_not_undo_it_or_revive_a_deletion(tab):
    import_sample(tab)
    asleep = tab.visitor.new_tab("ui/icon.svg")
    asleep.page.add_init_script("BroadcastChannel = class { postMessage() {} }")
    asleep.page.goto(tab.visitor.url)
    asleep.button(TRIP).click()
    rename(tab, TRIP, "Renamed")
    tab.button("Renamed").click()
    tab.button("Settings").click()
    field(tab, "Seed").fill("7")
    delete(tab, LEASE)
    wait_until_gone(tab, LEASE)
    asleep.button("Settings").click()
    field(asleep, "Temperature").fill("0.25")
    rename(asleep, LEASE, "Revived")
    expect(asleep.titles).to_have_count(1)
    tab.page.reload()
    expect(tab.titles).to_have_text(["Renamed"])
    expect(in_force(tab)).to_contain_text(["Temperature 0.25", "Seed 7"])


@pytest.mark.long
def test_two_tabs_that_answer_in_one_conversation_lose_neither(tab, server):
    other = tab.visitor.new_tab()
    tab.start_rambling("Shared")
    other.button("Shared").click()
    expect(other.text).to_have_text(re.compile("[a-z]"))
    other.will_answer("OTHER")
    other.button("Regenerate").click()
    expect(other.text).to_have_text("OTHER")
    tab.button("Stop").click()
    expect(tab.answers).to_contain_text(re.compile("1 / 2.*Stopped"))
    step(other.answers, "Previous")
    expect(other.text).to_have_text(tab.text.text_content())
    tab.button("Regenerate").click()
    expect(tab.button("Stop")).to_be_visible()
    delete(other, "Shared")
    expect(tab.answers).to_have_count(0)
    wait_until(lambda: server.stats()["running"] == 0, 30)
    tab.page.reload()
    expect(tab.box).to_be_visible()
    wait_until_gone(tab, "Shared")


# The list


def test_search_finds_any_version_or_file_and_opens_the_message(tab):
    import_sample(tab)
    query = tab.page.get_by_role("searchbox", name="Search conversations")
    for words, title, snippet, match in [
        ("DEPOSIT", LEASE, "lease.pdf: The tenant pays a deposit of 900 euros", "deposit"),
        ("weekend warm", TRIP, "Reasoning: Somewhere warm is best.", "warm"),
        ('"rent = 450"', LEASE, "notes.md: ``` rent = 450", "rent = 450"),
        ("malaga", TRIP, "Try Málaga, for its beaches.", "Málaga"),
    ]:
        query.fill(words)
        expect(tab.titles).to_have_text([title])
        expect(tab.page.locator(".snippet")).to_contain_text(snippet)
        expect(tab.page.locator(".snippet mark")).to_have_text(match)
    query.press("Enter")  # it is in a version that is not in force
    expect(tab.page.locator(".found")).to_contain_text("Try Málaga")
    for words in "malaga deposit", '"beaches try"', "(.*":
        query.fill(words)
        expect(tab.page.get_by_text("0 conversations found")).to_be_visible()
    query.press("Escape")
    expect(tab.titles).to_have_count(2)


def test_the_list_has_dates_and_renames_and_back_goes_to_the_previous_one(visit, server):
    tab = visit(server, locale="en-GB", timezone_id="UTC")
    tab.page.clock.set_fixed_time(datetime(2026, 12, 24, 9, tzinfo=UTC))
    import_sample(tab)
    expect(tab.page.locator(".sidebar time")).to_have_text(["Yesterday, 04:26", "29 Dec 2025"])
    tab.button(TRIP).click()
    tab.button(LEASE).click()
    rename(tab, LEASE, "Not this", "Escape")
    rename(tab, LEASE, "My flat")
    expect(open_title(tab)).to_have_text("My flat")
    tab.view("Status")
    tab.view("Chat")
    expect(open_title(tab)).to_have_text("My flat")
    tab.button("New chat").click()
    tab.button("Settings").click()
    for title in "A title on second thoughts removed", "":
        field(tab, "Title").fill(title)
    tab.ask("Fresh", "Yes")
    for steps, title in (-1, "My flat"), (-3, TRIP), (-1, "New chat"), (5, "Fresh"):
        tab.page.evaluate(f"history.go({steps})")
        expect(open_title(tab)).to_have_text(title)
    tab.page.go_back()
    delete(tab, "Fresh")
    expect(tab.titles).to_have_count(2)
    tab.page.go_forward()
    expect(tab.alert).to_contain_text("That conversation was deleted")
    expect(open_title(tab)).to_have_text("New chat")


# Formats


def without_versions(export):
    """What an export of format 2 would be in format 1, after checking that it has no branch."""
    for conversation in export["conversations"]:
        assert conversation.pop("chosen") == []
        previous = None
        for message in conversation["messages"]:
            assert message.pop("parent") == previous
            previous = message.pop("id")
    return export | {"version": 1}


def test_a_file_of_format_1_opens_whole(tab, sample):
    tab.import_file(sample)
    expect(tab.page.get_by_text("Imported 2 conversations.")).to_be_visible()
    tab.page.reload()
    tab.button("Squares in Python").click()
    for figure in "20.0 tokens/s", "250 ms to first", "12 of 40 cached", "context 71 / 2,048":
        expect(tab.answers).to_contain_text(figure)
    assert without_versions(json.loads(tab.download("Export all"))) == json.loads(sample)
    answer = json.loads(sample)["conversations"][0]["messages"][1]["content"]
    for button, text in [
        ("Copy code", "def square(x):\n    return x ** 2"),
        ("Copy answer", answer),
        ("Copy message", "How do I square a number in Python?"),
    ]:
        tab.button(button).click()
        wait_until(lambda text=text: tab.clipboard() == text, 30)
    tab.button("Settings").click()
    assert tab.download("Save as Markdown").decode().endswith(f"## smollm2\n\n{answer}\n")
    # One that differs is added beside its twin, and only once.
    changed = sample.decode().replace("Answer briefly.", "Answer at length.").replace("\n", "\r\n")
    for encoding, note in ("utf-16", "1 conversation; 1"), ("utf-8-sig", "0 conversations; 2"):
        tab.import_file(changed.encode(encoding))
        expect(tab.page.get_by_text(f"Imported {note} already here.")).to_be_visible()
    expect(tab.titles).to_have_count(3)


def test_what_version_1_stored_opens_whole_and_its_last_settings_are_only_offered(upgraded, sample):
    tab = upgraded
    expect(tab.box).to_have_value("Half a thought")
    assert without_versions(json.loads(tab.download("Export all"))) == json.loads(sample)
    tab.import_file(sample)
    expect(tab.page.get_by_text("Imported 0 conversations; 2 already here.")).to_be_visible()
    expect(tab.page.get_by_role("region", name="Earlier settings")).to_contain_text("Be brief.")
    expect(in_force(tab)).to_have_count(0)
    tab.button("Keep as defaults").click()
    tab.button("New chat").click()
    expect(tab.button("Keep as defaults")).to_have_count(0)
    expect(in_force(tab)).to_have_text(
        ["System text: Be brief.", "Sampler janus", "Lo 0.9", "Temperature 0.5"]
    )
    tab.held = []
    tab.box.press("Enter")
    request = tab.wait_for_held().request
    assert request.headers["authorization"] == "Bearer key-of-a-browser"
    body = request.post_data_json
    assert said(body) == ["Be brief.", "Half a thought"]
    assert (body["sampler"], body["temperature"]) == ("janus", 0.5)
    assert body["sampler_options"] == {"lo": 0.9}
    tab.view("Compare")
    expect(tab.page.get_by_label("Prompt for both")).to_have_value("For both")
    expect(tab.page.get_by_role("region", name="Left").locator("summary")).to_contain_text(
        "mirostat2"
    )


@pytest.mark.long
@pytest.mark.parametrize(("choice", "count"), [("Use in this chat", 4), ("Discard", 0)])
def test_version_1s_last_settings_can_be_used_once_or_discarded(upgraded, choice, count):
    upgraded.button(choice).click()
    expect(in_force(upgraded)).to_have_count(count)
    upgraded.button("New chat").click()
    expect(in_force(upgraded)).to_have_count(0)
    wait_until_gone(upgraded, "Be brief.")


def test_a_system_text_and_drafts_go_with_the_last_conversation_that_has_them(upgraded):
    tab = upgraded
    tab.button("Squares in Python").click()
    tab.button("Settings").click()
    field(tab, "System text").fill("Be brief.")  # as in version 1's last settings
    other = tab.visitor.new_tab()
    other.button("Squares in Python").click()
    other.box.fill("Be brief. In a draft")
    other.button("New chat").click()
    delete(tab, "Squares in Python")
    for page in tab, other:
        wait_until_gone(page, "Be brief.")


def test_format_2_opens_whole_and_import_keeps_what_differs_in_anything(tab):
    export = read_sample("conversations-2.json")
    import_sample(tab)
    assert json.loads(tab.download("Export all")) == export
    tab.button(TRIP).click()
    expect_messages(tab, "Where should I go?", "Try Bergen.")
    tab.button(LEASE).click()
    expect(tab.questions).to_contain_text("lease.pdf")
    expect(tab.answers).to_contain_text("1 image left out")
    tab.button("Settings").click()
    assert "notes.md\n````\n```\nrent = 450\n```\n````" in tab.download("Save as Markdown").decode()
    differences = [
        ('"temperature": 0.5', '"temperature": 0.6'),
        ('"lo": 0.9', '"lo": 0.8'),
        ('"model": "smollm2", "system": ""', '"model": "other", "system": ""'),
        ('"chosen": ["1", "5"]', '"chosen": ["6"]'),
        ('"first_token_s": 0.25', '"first_token_s": 0.5'),
        ("1767000000000", "1767000000001"),
        ("900 euros", "800 euros"),
    ]
    variants = [json.loads(json.dumps(export).replace(*pair)) for pair in differences]
    together = export | {"conversations": [c for each in variants for c in each["conversations"]]}
    for sort_keys, note in (False, "7 conversations; 7"), (True, "0 conversations; 14"):
        tab.import_file(json.dumps(together, sort_keys=sort_keys).encode())
        expect(tab.page.get_by_text(f"Imported {note} already here.")).to_be_visible()


@pytest.mark.long
def test_preferences_of_version_2_are_used(tab):
    import_sample(tab)
    put_preferences(tab, "preferences-2.json")
    tab.page.reload()
    expect(open_title(tab)).to_have_text("Plans")
    expect(in_force(tab)).to_have_text(["Top p 0.5"])
    expect(tab.box).to_have_value("Half a thought")
    tab.button("New chat").click()
    expect(in_force(tab)).to_have_text(["System text: Be kind.", "Seed 7"])
    tab.button("The new lease").click()
    expect(field(tab, "Edited message")).to_have_value("What does this say?")


def test_a_bad_file_is_refused_whole_with_the_cause(tab, sample):
    second = Path(__file__).with_name("conversations-2.json").read_bytes()
    for content, cause in [
        (sample[:-9], "is not JSON"),
        (sample.decode().encode("cp1252"), "is not JSON in UTF-8"),
        (b"null", "holds no conversations"),
        (sample.replace(b'"version": 1', b'"version": 3'), "has format 3; upgrade Booster"),
        (sample.replace(b'"version": 1,', b""), "its version is missing"),
        (sample.replace(b'"It is"', b"[]"), "in conversation 2, “content” should be text"),
        (sample.replace(b'"user"', b'"User"'), "the role “User” is neither user nor assistant"),
        (sample.replace(b"data:image/", b"ui/"), "an image is not inside the file"),
        (second.replace(b'"parent": null', b'"parent": "2"'), "the “parent” of message 1 should"),
        (second.replace(b'"id": "7"', b'"id": "2"'), "message 7 has the id of an earlier one"),
        (second.replace(b'"lease.pdf"', b"7"), "in conversation 2, “name” should be text"),
    ]:
        tab.import_file(content)
        expect(tab.alert).to_contain_text(cause)
    expect(tab.titles).to_have_count(0)


def test_the_database_of_a_newer_page_is_left_alone(tab):
    expect(tab.box).to_be_visible()
    tab.page.evaluate("new Promise((done) => (indexedDB.open('booster', 3).onsuccess = done))")
    tab.page.reload()
    expect(tab.alert).to_contain_text("A newer Booster keeps its conversations here")
    tab.ask("Still?", "Yes")

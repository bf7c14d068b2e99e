"""What the page does with a server's keys, models and plugins, and the routes that tell it."""

import base64
import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.assets import picture, pull
from support.hub import write_projector
from support.server import Server
from support.tiny_models import write_tiny_model

PLUGIN = Path(__file__).parents[1]
USER, ADMIN = "key-of-a-plain-user", "key-of-an-administrator"
HTML = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def storage(tab):
    return tab.page.evaluate("[localStorage, sessionStorage].flatMap(Object.values).join()")


# The page


def test_it_asks_for_the_key_until_one_is_right(visit, guarded):
    tab = visit(guarded, "#models", fails=["/about"])
    expect(tab.page.get_by_label("API key")).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect(tab.alert).to_contain_text("This server needs an API key")
    tab.button("Try again").click()
    tab.give_key("wrong")
    expect(tab.alert).to_have_text("That key was refused.")
    tab.give_key(f" {USER} ")
    expect(tab.model_row("tiny")).to_be_visible()
    expect(tab.page.get_by_label("Model to pull")).to_be_hidden()
    tab.page.reload()
    expect(tab.model_row("tiny")).to_be_visible()


@pytest.mark.parametrize("is_away", [False, pytest.param(True, marks=pytest.mark.long)])
def test_forgetting_the_key_signs_out_every_tab(visit, guarded, is_away):
    other = visit(guarded, "#status")
    other.give_key(USER)
    expect(other.page.get_by_role("heading", name="Hardware")).to_be_visible()
    if is_away:  # the tab keeps its session storage, and hears nothing
        other.page.goto(f"{guarded.url}/health")
    tab = other.visitor.new_tab("#models")
    tab.page.get_by_label("Remember it in this browser").check()
    tab.give_key(ADMIN)
    expect(tab.page.get_by_label("Model to pull")).to_be_visible()
    assert ADMIN in storage(tab)
    tab.button("Your key").click()
    tab.button("Forget my key").click()
    expect(tab.page.get_by_label("API key")).to_be_visible()
    if is_away:
        other.page.go_back()
    expect(other.page.get_by_label("API key")).to_be_visible()
    assert "key-of" not in storage(tab) + storage(other)


@pytest.mark.long
def test_the_key_is_changed_from_any_view_and_a_wrong_one_costs_nothing(visit, guarded):
    tab = visit(guarded, "#models", fails=["/about"])
    tab.page.get_by_label("Remember it in this browser").check()
    tab.give_key(USER)
    expect(tab.page.get_by_text("takes an admin key")).to_be_visible()
    expect(tab.button("Remove large")).to_have_count(0)
    other = tab.visitor.new_tab("#status")
    expect(other.page.get_by_role("heading", name="Hardware")).to_be_visible()
    other.button("Your key").click()
    other.give_key("wrong", "New key")
    expect(other.alert).to_have_text("That key was refused.")
    assert USER in storage(other)
    other.give_key(ADMIN, "New key")
    expect(tab.button("Remove large")).to_be_visible()
    expect(tab.page.get_by_label("Model to pull")).to_be_visible()
    assert USER not in storage(tab)


def test_errors_are_in_the_pages_words_and_in_view_on_a_phone(visit, guarded):
    phone = {"viewport": {"width": 390, "height": 500}, "has_touch": True}
    tab = visit(guarded, fails=["/v1/chat/completions"], **phone)
    tab.give_key(ADMIN)
    refusals = [
        ({"top_p": 3}, "The setting “Top p” should be at most 1, not 3."),
        ({"top_k": 1.5}, "The setting “Top k” should be a whole number, not 1.5."),
        ({"sampler": "janus", "sampler_options": {"depth": -1}}, "“Depth” of the sampler janus"),
        ({"sampler": "zeus"}, "The sampler zeus is not installed. Choose another in the settings."),
    ]
    for tab.extra, words in refusals:
        tab.box.fill("Hi")
        tab.button("Send").click()
        expect(tab.alert).to_contain_text(words)
    tab.extra = {}
    tab.box.fill("long " * 300)
    tab.button("Send").click()
    expect(tab.alert).to_contain_text(re.compile(r"^This message is too long.* 1,5\d\d tokens"))

    tab.view("Compare")
    tab.extra = {"top_p": 3}
    tab.page.get_by_label("Prompt for both").fill("Hi")
    tab.button("Send").click()
    expect(tab.page.get_by_role("region", name="Right").get_by_role("alert")).to_be_in_viewport()

    tab.view("Models")
    tab.pull("me/absent")
    expect(tab.alert).to_have_text(re.compile("^me/absent was not found.*start the server with"))
    expect(tab.alert).to_be_in_viewport()
    expect(tab.page.get_by_label("Model to pull")).to_have_value("me/absent")
    tab.button("Dismiss me/absent").click()
    expect(tab.alert).to_have_count(0)


def test_reasoning_is_folded_and_its_model_can_be_unloaded(visit, guarded):
    tab = visit(guarded)
    tab.give_key(USER)
    model = tab.page.get_by_role("combobox", name="Model")
    expect(model.locator("option").first).to_have_text("<img src=x onerror=alert(1)>")
    likes_z = {3 + ord("z"): 100}
    tab.extra = {"guided_choice": ["Done"], "max_reasoning_tokens": 5, "logit_bias": likes_z}
    tab.ask("Think.")
    expect(tab.text).to_have_text("Done")
    expect(tab.answers.get_by_text("zzz")).to_be_hidden()
    tab.answers.get_by_text("Reasoning").click()
    expect(tab.answers.get_by_text("zzz")).to_be_visible()
    tab.view("Models")
    too_large = re.compile(r"Does not fit: it needs at least \d+\sMB of")
    expect(tab.model_row("large")).to_contain_text(too_large)
    expect(tab.model_row("tiny")).to_contain_text("Loaded")
    tab.button("Unload tiny").click()
    expect(tab.model_row("tiny")).to_contain_text("Fits with a context of 512 tokens: it needs")
    assert guarded.call("GET", "/loaded", headers=bearer(USER))[1]["models"] == []


def test_an_image_is_sent_to_a_model_that_sees_and_is_kept(visit, guarded, hub, tmp_path):
    weights = write_tiny_model(tmp_path / "seer.gguf", context=400).read_bytes()
    projector = write_projector(tmp_path / "projector.gguf")
    hub.publish("me/seer", {"seer-F32.gguf": weights, "mmproj-F16.gguf": projector})
    body = {"model": "hf.co/me/seer", "stream": False}
    assert guarded.call("POST", "/api/pull", body, bearer(ADMIN))[0] == 200
    tab = visit(guarded)
    tab.give_key(USER)
    model = tab.page.get_by_role("combobox", name="Model")
    model.select_option(model.get_by_text("seer").get_attribute("value"))

    def attach(name, content):
        with tab.page.expect_file_chooser() as chooser:
            tab.button("Attach files").click()
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": content})

    attach("notes.png", b"not a picture")
    expect(tab.alert).to_contain_text("notes.png is not an image")
    attach("really-a-bmp.png", picture("red", (4096, 64), "BMP"))
    expect(tab.page.get_by_alt_text("Image 1")).to_be_attached()
    tab.held = []  # the OpenAI API's own tests have a real model look at such a request
    tab.send("What colour?")
    tab.wait_for_held()
    image, text = tab.sent[0]["messages"][0]["content"]
    assert (image["type"], text) == ("image_url", {"type": "text", "text": "What colour?"})
    data = image["image_url"]["url"].removeprefix("data:image/jpeg;base64,")
    sent = Image.open(io.BytesIO(base64.b64decode(data)))
    assert (sent.format, sent.size) == ("JPEG", (2048, 32))
    assert sent.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=3)
    tab.wait_until_stored("What colour?")
    tab.page.reload()
    tab.button("Edit").click()
    expect(tab.questions.get_by_alt_text("Image 1")).to_have_js_property("naturalWidth", 2048)


def test_it_waits_for_a_server_that_is_loading(visit, guarded):
    tab = visit(guarded, fails=["/about"])
    tab.page.route("**/about", lambda route: route.fulfill(status=503))
    tab.give_key(USER)
    expect(tab.page.get_by_text("Waiting for the server to load")).to_be_visible()
    tab.page.unroute("**/about")
    expect(tab.box).to_be_visible()


@pytest.mark.long
def test_what_needs_a_missing_plugin_is_hidden(visit, tmp_path, monkeypatch):
    # A package of the same name and no entry point, earlier on the path, stands for its absence.
    for plugin in "api_openai", "api_ollama", "backend_llamacpp", "backend_opencl":
        name = f"booster_llm_{plugin}"
        (info := tmp_path / f"{name}-0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Server() as server:
        tab = visit(server, "#chat")
        expect(tab.page.get_by_role("navigation").get_by_role("link")).to_have_text(
            ["Models", "Status"]
        )
        expect(tab.alert).to_contain_text("booster install openai")
        expect(tab.page.get_by_text("There is no chat model yet.")).to_be_visible()
        expect(tab.page.get_by_label("Model to pull")).to_be_visible()
        expect(tab.page.get_by_text("Ollama")).to_have_count(0)
        pull(Path(os.environ["BOOSTER_HOME"]), write_tiny_model(tmp_path / "new.gguf"), "new")
        expect(tab.model_row("new")).to_contain_text(re.compile("Cannot run: .*booster install"))
        tab.page.close()


# Its files


@pytest.mark.parametrize("accept", [None, "*/*", "application/json"])
def test_ollamas_clients_still_get_their_greeting(guarded, accept):
    headers = bearer(USER) | ({"accept": accept} if accept else {})
    status, answer, body = guarded.fetch("GET", "/", headers=headers)
    assert (status, body, answer["vary"]) == (200, b"Ollama is running", "accept")
    assert guarded.fetch("HEAD", "/", headers=headers)[::2] == (200, b"")


def test_the_files_need_no_key_and_are_sent_once(guarded):
    for path, kind in ("/", "text/html"), ("/ui/main.js", "text/javascript"):
        status, headers, _ = guarded.fetch("GET", path, headers=HTML)
        assert (status, headers.get_content_type()) == (200, kind)
        assert headers["content-security-policy"].startswith("default-src 'none'")
        again = guarded.fetch("GET", path, headers=HTML | {"if-none-match": headers["etag"]})
        assert again[::2] == (304, b"")


@pytest.mark.parametrize(
    "name",
    [
        "../_frontend.py",
        "%2e%2e/_frontend.py",
        "..%2f_frontend.py",
        "..%5c_frontend.py",
        "vendor/../../_frontend.py",
        quote(str(PLUGIN / "booster_ui_web/_frontend.py")),
        "main.js%00",
        "vendor",
        "",
    ],
    ids=range(9),
)
def test_nothing_else_is_served(guarded, name):
    status, _, body = guarded.fetch("GET", f"/ui/{name}")
    assert (status, b"no such file" in body) == (404, True)


def test_the_wheel_holds_the_page_and_the_licences(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=PLUGIN, check=True, capture_output=True)
    files = (path for path in PLUGIN.glob("booster_ui_web/static/**/*") if path.is_file())
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {path.relative_to(PLUGIN).as_posix() for path in files} < set(wheel.namelist())
        licences = wheel.read("booster_ui_web/static/vendor/LICENSES.txt").decode()
    for words in "markdown-it", "Permission is hereby granted", "highlightjs", "BSD 3-Clause":
        assert words in licences


# The core's routes


@pytest.mark.parametrize("path", ["/about", "/stored", "/fit", "/suggestions", "/pulls"])
def test_the_routes_need_a_key(guarded, path):
    assert guarded.call("GET", path)[0] == 401


def test_about_says_what_is_installed_and_what_this_key_may_do(guarded):
    about = guarded.call("GET", "/about", headers=bearer(USER))[1]
    assert {"ui", "openai", "ollama"} <= set(about["frontends"])
    assert {"name": "ui_web", "version": about["version"], "problems": []} in about["plugins"]
    assert about["hardware"]["memory_bytes"] > 1 << 28
    [janus] = [sampler for sampler in about["samplers"] if sampler["name"] == "janus"]
    assert set(janus["options"]["properties"]) == {"depth", "scale", "hi", "lo"}
    assert ("temperature" in janus["honours"], "top_k" in janus["honours"]) == (True, False)
    assert about["may_change_models"] is False
    assert guarded.call("GET", "/about", headers=bearer(ADMIN))[1]["may_change_models"] is True


def test_only_an_admin_key_changes_models_and_only_stored_ones_are_removed(guarded):
    calls = [
        ("GET", "/pulls", None),
        ("POST", "/pulls", {"model": "me/named"}),
        ("POST", "/pulls/cancel", {"id": "large"}),
        ("POST", "/pulls/discard", {"id": "large"}),
        ("POST", "/remove", {"model": "large"}),
    ]
    assert [guarded.call(*call, bearer(USER))[0] for call in calls] == [403] * len(calls)
    assert guarded.call("POST", "/pulls/discard", {"id": "large"}, bearer(ADMIN))[0] == 404
    assert guarded.call("POST", "/remove", {"model": "tiny"}, bearer(ADMIN))[0] == 403
    models = guarded.call("GET", "/stored", headers=bearer(USER))[1]["models"]
    removable = {model["name"]: model["removable"] for model in models}
    assert (removable["tiny"], removable["large"]) == (False, True)


def test_stored_lists_the_default_first_and_says_what_is_loaded(guarded, server):
    tiny, *others = guarded.call("GET", "/stored", headers=bearer(USER))[1]["models"]
    assert (tiny["name"], tiny["task"], tiny["context"]) == ("tiny", "generate", 512)
    assert {model["name"]: model["loaded"] for model in others}["large"] is None
    smollm2, *_ = server.call("GET", "/stored")[1]["models"]
    assert smollm2["loaded"]["memory_bytes"] > smollm2["size_bytes"] > 0


def test_fit_judges_a_model_without_loading_it(guarded):
    def get(path):
        return guarded.call("GET", path, headers=bearer(USER))

    loaded = [model["name"] for model in get("/loaded")[1]["models"]]
    tiny, large = (get(f"/fit?model={name}")[1] for name in ("tiny", "large"))
    assert (tiny["fits"], tiny["gpu_layers"], tiny["problem"]) == (True, 0, None)
    assert 0 < tiny["needs_bytes"] < tiny["room_bytes"] <= 300 << 20 < large["needs_bytes"]
    assert (large["fits"], large["problem"]) == (False, None)
    assert get("/fit")[1]["needs_bytes"] == tiny["needs_bytes"]
    assert (get("/fit?model=absent")[0], get("/fit?modle=tiny")[0]) == (404, 400)
    assert [model["name"] for model in get("/loaded")[1]["models"]] == loaded

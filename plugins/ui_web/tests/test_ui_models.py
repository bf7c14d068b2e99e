"""The Models and Status views: pulls, removal, the first visit, what fits and what is running."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from booster_cmd_models.in_place import add_in_place
from booster_cmd_models.store import WritableStore
from booster_cmd_setup.probe import probe
from booster_cmd_setup.suggestions import suggestion_lines
from booster_core._hooks.registry import Plugins
from support.server import wait_until
from support.tiny_models import write_tiny_model

USER, ADMIN = "key-of-a-plain-user", "key-of-an-administrator"
AS_USER, AS_ADMIN = ({"authorization": f"Bearer {key}"} for key in (USER, ADMIN))
FIRST = "HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.fixture(scope="module")
def small_home(tmp_path_factory):
    return tmp_path_factory.mktemp("small")


@pytest.fixture(scope="module")
def _small_server(hermetic, small_home):
    with hermetic("--memory-mb", 370, home=small_home) as server:
        yield server


@pytest.fixture
def small(_small_server):
    """No keys, both backends, hardly the memory for SmolLM2, and an empty store for each test."""
    yield _small_server
    for pull in pulls_of(_small_server):
        _small_server.call("POST", "/pulls/discard", {"id": pull["id"]})
    for name in stored_names(_small_server):
        assert _small_server.call("POST", "/remove", {"model": name})[0] == 200


@pytest.fixture
def publish(hub, tmp_path):
    """Puts a tiny model on the hub. Each has other bytes, so that none is already in the store."""

    def publish(repository):
        template = f"{{# {repository} {tmp_path} #}}{{{{ messages[-1].content }}}}"
        content = write_tiny_model(tmp_path / "new.gguf", template=template).read_bytes()
        hub.publish(repository, {"new-F32.gguf": content})
        return content

    return publish


@contextmanager
def stalling(hub):
    """In the block, a download stops after 3 MB of a tiny model's 4."""
    hub.release.clear()
    hub.stall_after = 3_000_000
    try:
        yield
    finally:
        hub.stall_after = None
        hub.release.set()


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def list_in_place(home, path, name):
    add_in_place(str(path), WritableStore(home / "models", plugins=Plugins()), name)


def pulls_of(server, headers=None):
    return server.call("GET", "/pulls", headers=headers)[1]["pulls"]


def pull_to_its_end(server, reference):
    status, started = server.call("POST", "/pulls", {"model": reference})
    assert status == 200, started

    def ended():
        [pull] = [pull for pull in pulls_of(server) if pull["id"] == started["id"]]
        return pull if pull["state"] != "running" else None

    pull = wait_until(ended)
    assert server.call("POST", "/pulls/discard", {"id": pull["id"]})[0] == 200
    return pull


def stored_names(server):
    return [model["name"] for model in server.call("GET", "/stored")[1]["models"]]


# Pulling and removing


def test_a_first_visit_pulls_through_a_reload_and_leads_on_to_chat(visit, small, hub, publish):
    publish(FIRST)
    tab = visit(small)
    expect(tab.page.get_by_text("even this one may not fit")).to_be_visible()
    with stalling(hub):
        tab.page.get_by_role("button", name="SmolLM2-360M-Instruct 390 MB").click()
        progress = re.compile(r"[1-3]\sMB of 4\sMB, downloading new-F32.gguf")
        expect(tab.page.get_by_role("list", name="Pulls")).to_contain_text(progress)
        tab.view("Status")
        tab.page.reload()
        strip = tab.page.get_by_role("region", name="Unfinished pull")
        expect(strip).to_contain_text(progress)
        assert 0 < strip.get_by_role("progressbar").evaluate("bar => bar.position") < 1
        tab.view("Chat")
    expect(tab.page.get_by_role("combobox", name="Model")).to_contain_text("SmolLM2-360M-Instruct")
    expect(strip).to_have_count(0)
    tab.ask("Hello?", "Hello!")
    expect(tab.text).to_have_text("Hello!")

    name = f"{FIRST}:F32"
    tab.view("Models")
    tab.button(f"Remove {name}").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text(name)
    tab.page.keyboard.press("Enter")  # the focus is on Cancel
    expect(tab.page.get_by_role("dialog")).to_have_count(0)
    assert stored_names(small) == [name]
    tab.button(f"Remove {name}").click()
    tab.button("Remove").click()
    expect(tab.page.get_by_role("region", name="Suggested models")).to_be_visible()
    expect(tab.page.get_by_role("listitem").filter(has_text=name)).to_have_count(0)
    assert stored_names(small) == []


def test_the_page_is_offered_what_the_command_line_suggests(server):
    suggested = server.call("GET", "/suggestions")[1]
    commands = [line.split() for line in suggestion_lines(probe(), "pull") if "booster" in line]
    assert [model["reference"] for model in suggested["models"]] == [last for *_, last in commands]


@pytest.mark.long
def test_a_cancelled_pull_resumes_from_any_view_or_is_discarded(visit, small, hub, publish):
    tab = visit(small, "#models")
    listed = tab.page.get_by_role("list", name="Pulls")
    for repository in "me/kept", "me/dropped":
        publish(repository)
        with stalling(hub):
            tab.pull(repository)
            expect(listed).to_contain_text("3 MB of 4 MB")
            tab.button(f"Cancel {repository}:F32").click()
            expect(listed).to_contain_text("Stopping")
        expect(tab.button(f"Resume {repository}:F32")).to_be_visible()
    tab.button("Discard me/dropped:F32").click()
    tab.button("Discard").click()
    expect(tab.page.get_by_text("me/dropped")).to_have_count(0)

    tab.view("Status")
    tab.page.reload()
    strip = tab.page.get_by_role("region", name="Unfinished pull")
    expect(strip).to_contain_text("me/kept:F32 Paused, with 3 MB downloaded")
    tab.button("Resume").click()
    expect(strip).to_have_count(0)
    assert hub.downloads[-1].start == 3_000_000
    tab.view("Models")
    tab.button("Chat with it").click()
    expect(tab.page.get_by_role("combobox", name="Model")).to_have_value("me/kept:F32")
    assert [pull["state"] for pull in pulls_of(small)] == ["stored"]


def test_a_name_means_what_it_does_to_booster_pull(small, hub, registry, publish):
    content = publish("me/named")
    registry.publish("library/named:1b", model=content)
    registry.publish("me/named:latest", model=content)
    meanings = {
        " me/named ": "me/named:F32",
        "hf.co/me/named:f32": "me/named:F32",
        "https://huggingface.co/me/named/blob/main/new-F32.gguf?download=true": "me/named:F32",
        "named:1b": "named:1b",
        "ollama://me/named": "me/named:latest",
    }
    for reference, name in meanings.items():
        pull = pull_to_its_end(small, reference)
        assert (pull["state"], pull["name"]) == ("stored", name), pull


def test_a_pull_reads_no_local_file_and_no_other_hub(small, hub, tmp_path):
    path = write_tiny_model(tmp_path / "private.gguf")
    refusals = {
        str(path): "reads no local path",
        str(tmp_path / "absent.gguf"): "reads no local path",
        path.as_uri(): "is not the URL of a model",
        f"http://localhost:{hub.host.split(':')[1]}/me/named": "is not the URL of a model",
    }
    requests = len(hub.request_times)
    for reference, cause in refusals.items():
        assert cause in pull_to_its_end(small, reference)["error"]
    assert (stored_names(small), len(hub.request_times)) == ([], requests)


def test_discarding_an_update_keeps_the_stored_model(small, hub, publish, small_home):
    content = publish("me/updated")
    pull_to_its_end(small, "me/updated")
    hub.publish("me/updated", {"new-F32.gguf": content[:-1] + b"x"})
    with stalling(hub):
        started = small.call("POST", "/pulls", {"model": "me/updated"})[1]
        wait_until(lambda: pulls_of(small)[0]["done"])
        assert small.call("POST", "/pulls", {"model": "me/updated"})[1]["id"] == started["id"]
        assert small.call("POST", "/pulls/discard", {"id": started["id"]})[0] == 503
        hub.statuses = [403]  # for the request that follows the stall
    wait_until(lambda: pulls_of(small)[0]["state"] == "failed")
    assert pulls_of(small)[0]["partial_bytes"] > 2_000_000
    assert small.call("POST", "/pulls/discard", {"id": started["id"]})[0] == 200
    assert (pulls_of(small), list(small_home.glob("models/pulls/*"))) == ([], [])
    assert stored_names(small) == ["me/updated:F32"]


@pytest.mark.long
def test_a_pull_resumes_after_a_restart_and_only_for_its_own_key(visit, hermetic, hub, publish):
    publish("me/restarted")
    keys = ["--api-key", f"ann:{ADMIN}", "--api-key", f"bob:{USER}"]
    with stalling(hub), hermetic(*keys) as server:
        body = {"model": "hf.co/me/restarted?token=secret", "name": "mine"}
        started = server.call("POST", "/pulls", body, AS_ADMIN)[1]
        wait_until(lambda: pulls_of(server, AS_ADMIN)[0]["done"] == 3_000_000)
        assert pulls_of(server, AS_USER) == []
        assert server.call("POST", "/pulls/cancel", {"id": started["id"]}, AS_USER)[0] == 404
    with hermetic(*keys) as server:
        assert pulls_of(server, AS_ADMIN)[0]["reference"] == "hf.co/me/restarted"
        assert server.call("POST", "/pulls/discard", {"id": "mine"}, AS_USER)[0] == 404
        tab = visit(server)
        tab.give_key(ADMIN)
        tab.button("Resume mine").click()
        expect(tab.page.get_by_role("combobox", name="Model")).to_have_value("mine")
        assert hub.downloads[-1].start > 2_000_000
        tab.page.close()


@pytest.mark.long
def test_another_clients_pull_shows_and_resumes_under_its_name(visit, small, hub, publish):
    publish("me/theirs")
    with stalling(hub):
        connection = small.send("POST", "/api/pull", {"model": "hf.co/me/theirs"})
        tab = visit(small, "#models")
        listed = tab.page.get_by_role("list", name="Pulls")
        expect(listed).to_contain_text("Being pulled by another program or key, with 3 MB")
        connection.close()
        wait_until(lambda: re.search(r'/api/pull" status=499', small.log))
    tab.button("Resume hf.co/me/theirs:latest").click()
    expect(tab.model_row("hf.co/me/theirs:latest")).to_be_visible()


# What fits, and what is running


def test_fits_shows_the_context_that_the_model_then_loads_with(visit, small, small_home, smollm2):
    list_in_place(small_home, smollm2, "smol")
    tab = visit(small, "#models")
    expect(tab.model_row("smol")).to_contain_text("Fits with a context of only")
    shown = tab.model_row("smol").text_content()
    assert "8,192" not in shown
    assert small.call("POST", "/api/generate", {"model": "smol"})[0] == 200
    [loaded] = small.call("GET", "/loaded")[1]["models"]
    assert f"a context of only {loaded['context']:,} tokens" in shown
    assert small.call("GET", "/fit?model=smol")[1]["context"] == loaded["context"]
    tab.page.close()


@pytest.mark.long
@pytest.mark.parametrize("memory_mb", [355, 420, 900, 1000])
def test_fit_foresees_the_context_alone_and_beside_another_model(
    hermetic, smollm2, smollm2_home, minilm, memory_mb
):
    other = ["--model", minilm.path] if memory_mb == 1000 else []
    with hermetic("--memory-mb", memory_mb, *other, home=smollm2_home) as server:
        foreseen = server.call("GET", "/fit?model=smollm2")[1]["context"]
        assert server.call("POST", "/api/generate", {"model": "smollm2"})[0] == 200
        loaded = {model["name"]: model for model in server.call("GET", "/loaded")[1]["models"]}
        assert 0 < foreseen == loaded["smollm2"]["context"] < 8192


def test_status_shows_a_load_embeddings_and_a_server_that_hangs(visit, small, small_home, minilm):
    process = psutil.Process(small.process.pid)
    list_in_place(small_home, minilm.path, "mini")
    with ThreadPoolExecutor() as pool:
        wait_until(lambda: not process.children())
        tab = visit(small, "#status", fails=["/stats"])
        pods, queue, throughput = (
            tab.page.get_by_role("region", name=name)
            for name in ("Loaded models", "Queue", "Throughput")
        )
        body = {"model": "mini", "input": "One, two, three."}
        answer = pool.submit(small.call, "POST", "/v1/embeddings", body)
        with suspended(wait_until(process.children)[0]):
            expect(pods).to_contain_text("mini 1 request waiting for it to load")
            expect(queue).to_contain_text("1 waiting")
        tokens = answer.result()[1]["usage"]["prompt_tokens"]
        expect(pods).to_contain_text(f"{tokens} tokens embedded")
        heights = re.findall(r" ([\d.]+)h0", throughput.locator("path.series-1").get_attribute("d"))
        assert min(map(float, heights)) < 100

        with suspended(process):
            expect(tab.alert).to_contain_text("The server is not answering")
            expect(tab.page.locator(".legend strong")).to_have_text(["\N{EN DASH}"] * 6)
            expect(pods).not_to_contain_text("mini")
        tab.page.close()


@pytest.mark.long
def test_status_follows_a_frozen_model_a_recovery_and_a_death(visit, hermetic, tmp_path):
    with hermetic("--model", write_tiny_model(tmp_path / "tiny.gguf")) as server:
        tab = visit(server, "#status", fails=["/stats"])
        pods = tab.page.get_by_role("region", name="Loaded models")
        expect(pods).to_contain_text("tiny Idle")
        with suspended(psutil.Process(server.process.pid).children()[0]):
            expect(pods).to_contain_text("tiny Not responding")
        with suspended(psutil.Process(server.process.pid)):
            expect(tab.alert).to_contain_text("The server is not answering")
        expect(tab.alert).to_have_count(0)
        expect(pods).to_contain_text("tiny Idle")
        server.process.kill()
        expect(tab.alert).to_contain_text(re.compile("cannot be reached.*last heard at"))
        expect(tab.page.locator(".legend strong")).to_have_text(["\N{EN DASH}"] * 6)
        tab.page.close()

"""A model with a projector runs text on the quickest backend, and moves when an image arrives."""

import asyncio
import base64
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openai
import pytest
from click.testing import CliRunner

from booster_cmd_setup.commands import fit as fit_command
from booster_core import (
    BoosterError,
    Finished,
    GenerateRequest,
    Image,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    LocalEngine,
    Message,
    ModelSettings,
    Seeing,
    SyncEngine,
    Unavailable,
    load_backend,
)
from booster_core._engine import pod
from booster_core._hooks.registry import Plugins
from support.assets import picture
from support.core import read_model_file, start_backend
from support.gguf_edits import copy_gguf
from support.hub import write_projector
from support.moving_plugin import SEEING_MB
from support.plugins import install_plugin
from support.server import Server, wait_until
from support.tiny_models import write_tiny_model

RED = picture("red")
TEXT = GenerateRequest(prompt="a", max_tokens=3)
LONGER = GenerateRequest(prompt="a", max_tokens=3, context=8192)


def showing(data=RED, **more):
    message = Message(role="user", content="a", images=[Image(data=data)])
    return GenerateRequest(messages=[message], max_tokens=3, **more)


@pytest.fixture
def settings(tmp_path, monkeypatch, caplog):
    """Of a model with a projector, where only the two fake backends are installed."""
    caplog.set_level(logging.INFO, "booster_core")
    install_plugin(tmp_path, monkeypatch, "moving", module="support.moving_plugin")
    monkeypatch.setenv(
        "BOOSTER_DISABLE_PLUGINS", "backend_opencl,backend_llamacpp,backend_ctransformers"
    )
    write_projector(projector := tmp_path / "projector.gguf")
    model = write_tiny_model(tmp_path / "m.gguf", context=10**5)
    return ModelSettings(model=model, projector=projector, prefix_disk_mb=0)


@pytest.fixture
def fault(tmp_path):
    return tmp_path / "m.fault"


def loads(caplog):
    """The backend of each load so far."""
    return [message.split()[3] for message in caplog.messages if " is loaded: " in message]


def fit(settings):
    arguments = [settings.model, "--projector", str(settings.projector), "--json"]
    return json.loads(CliRunner().invoke(fit_command, arguments, obj=Plugins()).stdout)


@pytest.mark.parametrize(
    "call", ["answer", "count_tokens", pytest.param("check", marks=pytest.mark.long)]
)
def test_the_first_image_moves_the_model_once(settings, caplog, call):
    with SyncEngine(settings) as engine:
        engine.answer(TEXT)
        before = engine.model()
        getattr(engine, call)(showing())
        engine.answer(TEXT)
        assert (before.takes_images, before.loaded.image_backend) == (True, "seeing")
        assert engine.model().loaded.image_backend == ""
    assert loads(caplog) == ["blind", "seeing"]
    assert "m moves from blind to seeing, as a request has an image" in caplog.text


@pytest.mark.parametrize(
    "memory_mb", [None, pytest.param(SEEING_MB + 200, marks=pytest.mark.long)], ids=str
)
def test_running_and_waiting_requests_outlive_the_move(settings, caplog, memory_mb):
    """With memory for only one worker, the move waits for the old one's answers."""
    slow = GenerateRequest(prompt="a", max_tokens=150, n=2)
    one_at_a_time = settings.model_copy(update={"sequences": 1, "drafters": {}})
    with (
        SyncEngine(one_at_a_time, memory_mb=memory_mb) as engine,
        closing(engine.generate(slow)) as events,
        ThreadPoolExecutor(6) as pool,
    ):
        next(events)
        answers = list(pool.map(engine.answer, [showing(), TEXT] * 3))
        ends = [event.reason for event in events if isinstance(event, Finished)]
    assert ends == ["length"] * 2
    assert [len(answer.text) for answer in answers] == [3] * 6
    assert loads(caplog) == ["blind", "seeing"]
    assert (caplog.text.index("m is unloaded") < caplog.text.index("loaded: seeing")) == bool(
        memory_mb
    )


@pytest.mark.long
def test_it_stays_through_a_reload_and_a_crash_until_it_is_unloaded(settings, caplog):
    with SyncEngine(settings) as engine:
        engine.answer(showing())
        engine.answer(LONGER)
        with pytest.raises(Unavailable, match="ended unexpectedly"):
            engine.answer(GenerateRequest(prompt="!"))
        engine.answer(TEXT)
        engine.unload()
        engine.answer(TEXT)
    assert loads(caplog) == ["blind", "seeing", "seeing", "seeing", "blind"]


def test_an_unloaded_model_loads_once_for_an_image_and_not_for_junk(settings, caplog):
    with SyncEngine(settings) as engine:
        engine.unload()
        with pytest.raises(InvalidRequest, match=r"messages\.0\.images\.0: .*not a PNG"):
            engine.answer(showing(b"%PDF"))
        assert not engine.model().loaded
        engine.answer(showing())
    assert loads(caplog) == ["blind", "seeing"]


def test_an_image_that_cannot_be_used_moves_nothing(settings, caplog):
    refused = {
        "not a PNG": showing(b"%PDF"),
        "damaged": showing(RED[:70]),
        "kept as tokens": showing(return_tokens=True),
    }
    with SyncEngine(settings) as engine:
        for message, request in refused.items():
            with pytest.raises(InvalidRequest, match=rf"messages\.0\.images\.0: .*{message}"):
                engine.answer(request)
    assert loads(caplog) == ["blind"]


@pytest.mark.parametrize("cause", ["named", "alone"])
def test_with_nowhere_to_move_an_image_is_refused(settings, caplog, monkeypatch, cause):
    if cause == "named":
        settings = settings.model_copy(update={"backend": "blind"})
    else:
        monkeypatch.setenv("SEEING_RANK", "0")
    with SyncEngine(settings) as engine:
        with pytest.raises(InvalidRequest, match="this backend reads only text"):
            engine.answer(showing())
        assert len(engine.answer(TEXT).text) == 3
        assert engine.model().loaded.reason.endswith("; it takes no images")
    assert loads(caplog) == ["blind"]
    assert "blind runs only text" in caplog.text


def test_a_move_past_the_budget_leaves_the_worker_alone(settings, caplog):
    with SyncEngine(settings, memory_mb=SEEING_MB) as engine:
        with pytest.raises(InvalidSettings, match=r"for images: .*raise --memory-mb"):
            engine.answer(showing())
        assert len(engine.answer(TEXT).text) == 3
    assert loads(caplog) == ["blind"]


@pytest.mark.parametrize(
    ("how", "error"),
    [("refuse", InvalidModel), pytest.param("abort", Unavailable, marks=pytest.mark.long)],
)
def test_a_failed_move_brings_text_back_and_is_not_repeated(settings, caplog, fault, how, error):
    fault.write_text(how)
    with SyncEngine(settings) as engine:
        for _ in range(2):
            with pytest.raises(error, match=r"for images: .*(cracked|Abort)"):
                engine.answer(showing())
            wait_until(lambda: engine.model().loaded, 60)
        assert len(engine.answer(TEXT).text) == 3
    assert loads(caplog) == ["blind", "blind"]
    assert caplog.text.count("m moves from") == 1


@pytest.mark.long
def test_a_failed_move_fails_no_text_and_is_tried_again_later(settings, fault, monkeypatch):
    async def test():
        async with LocalEngine(settings) as engine:
            calls = (engine.answer(request) for request in (showing(), LONGER, TEXT))
            results = await asyncio.gather(*calls, return_exceptions=True)
            assert [isinstance(each, BoosterError) for each in results] == [True, False, False]
            fault.unlink()
            assert len((await engine.answer(showing())).text) == 3

    monkeypatch.setattr(pod, "_AVOID_S", 0)
    fault.write_text("refuse")
    asyncio.run(test())


@pytest.mark.long
def test_text_goes_on_if_the_seeing_backend_cannot_restart(settings, caplog, fault):
    with SyncEngine(settings) as engine:
        engine.answer(showing())
        fault.write_text("refuse")
        with pytest.raises(Unavailable):
            engine.answer(GenerateRequest(prompt="!"))
        assert len(engine.answer(TEXT).text) == 3
    assert loads(caplog) == ["blind", "seeing", "blind"]


@pytest.mark.long
def test_images_go_to_a_pod_that_can_take_them(settings, caplog, fault):
    pods = (settings.model_copy(update={"pod": name}) for name in "ab")
    with SyncEngine(*pods) as engine:
        with closing(engine.generate(GenerateRequest(prompt="a"))) as busy:
            next(busy)
            engine.answer(showing())  # the first pod is busy, so the second moves
        engine.answer(showing())
        assert loads(caplog) == ["blind", "blind", "seeing"]
        fault.write_text("refuse")
        with closing(engine.generate(showing().model_copy(update={"max_tokens": 4000}))) as busy:
            next(busy)
            with pytest.raises(InvalidModel, match="cracked"):
                engine.answer(showing())
            wait_until(lambda: len(loads(caplog)) == 4, 60)
            assert len(engine.answer(showing()).text) == 3


def test_fit_says_where_it_starts_and_where_it_moves(settings):
    plan = fit(settings)
    assert (plan["serve"]["backend"], plan["images"]["backend"]) == ("blind", "seeing")
    assert plan["serve"]["reason"].endswith("moves to seeing when the first image arrives")
    weights = [plan[key]["devices"][0]["weight_bytes"] for key in ("serve", "images")]
    assert weights[1] - weights[0] == settings.projector.stat().st_size
    arguments = [settings.model, "--projector", str(settings.projector)]
    output = CliRunner().invoke(fit_command, arguments, obj=Plugins()).stdout
    assert "For an image it would move to seeing:" in output


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SEEING_RANK", "2"), ("SEEING_RANK", "3"), ("BLIND_LACKS", "it takes no adapters")],
)
def test_a_seeing_backend_that_is_as_good_for_text_goes_first(
    settings, monkeypatch, variable, value
):
    monkeypatch.setenv(variable, value)
    plan = fit(settings)
    assert (plan["serve"]["backend"], plan["images"]) == ("seeing", None)


@pytest.mark.parametrize(
    ("keys", "doubt"),
    [
        ({"clip.has_vision_encoder": False}, "not seem to be for images"),
        ({"clip.has_vision_encoder": True, "clip.vision.projection_dim": 7}, "another width"),
    ],
)
def test_a_doubtful_projector_is_tried_at_the_start(settings, caplog, fault, keys, doubt):
    copy_gguf(Path(settings.model), settings.projector, keys, architecture="clip")
    assert doubt in fit(settings)["serve"]["reason"]
    fault.write_text("refuse")
    assert start_backend(Plugins(), read_model_file(settings.model), settings).name == "blind"
    assert "blind runs only text, as it takes no images; its projector is cracked" in caplog.text


def test_a_projector_that_is_cut_short_stops_the_start(settings):
    settings.projector.write_bytes(settings.projector.read_bytes()[:-100])
    with pytest.raises(InvalidModel, match=r"projector\.gguf"), SyncEngine(settings):
        pass


def test_a_backend_in_this_process_sees_if_a_projector_is_named(settings):
    assert isinstance(load_backend(settings), Seeing)


@pytest.mark.long
def test_a_real_model_reads_text_on_opencl_and_an_image_on_llama_cpp(smolvlm):
    url = f"data:image/png;base64,{base64.b64encode(RED).decode()}"
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What colour is this picture?"},
    ]
    flags = ["--model", smolvlm.path, "--projector", smolvlm.projector_path, "--context", 512]
    with (
        Server(*flags) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="-") as client,
    ):

        def ask(content):
            chunks = client.with_options(max_retries=0).chat.completions.create(
                model="default",
                messages=[{"role": "user", "content": content}],
                temperature=0,
                max_tokens=12,
                stream=True,
            )
            text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            return text.lower(), server.call("GET", "/loaded")[1]["models"][0]["backend"]

        text, backend = ask("What is the capital of France?")
        if "quicker than opencl" in server.log:
            pytest.skip("llama.cpp is the quicker for text on this machine")
        assert ("paris" in text, backend) == (True, "opencl")
        assert "the model moves to llamacpp when the first image arrives" in server.log
        shown = server.call("POST", "/api/show", {"model": "default"})[1]
        assert "vision" in shown["capabilities"]
        text, backend = ask(content)
        assert ("red" in text, backend) == (True, "llamacpp")
        assert "moves from opencl to llamacpp, as a request has an image" in server.log

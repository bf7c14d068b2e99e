"""`booster run`, which pulls a model if need be."""

import os
import re

import pexpect
import pytest

from booster_cmd_chat.pulling import pull_if_missing
from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings, ModelNotFound
from support.server import BOOSTER, booster

QUICK = ("--backend", "llamacpp", "--predict", "1", "--debug")


@pytest.fixture
def resolve(plugins):
    return lambda wanted, **flags: pull_if_missing(wanted, Deployment(flags, plugins))


def test_a_model_is_pulled_and_answers_a_prompt_about_piped_text(hub, tiny, store):
    hub.publish("acme/tiny", {"tiny-F32.gguf": tiny.read_bytes()})
    result = booster("run", "acme/tiny", "Sum", "it up", *QUICK, input="One\nTwo\n")
    (prompt,) = re.findall("prompt ['\"].*", result.stderr)
    assert r"One\nTwo\n\nSum it up" in prompt
    assert "acme/tiny is not stored. Pulling it." in result.stderr
    assert (result.returncode, "Stored" in result.stdout) == (0, False)
    assert [model.name for model in store.list()] == ["acme/tiny:F32"]


@pytest.mark.parametrize("name", ["acme/tiny", "tiny", "hf.co/acme/tiny", "TINY:q4_k_m"])
def test_a_stored_model_needs_no_network(resolve, pull, hub, weights, name):
    pull("acme/tiny")
    hub.request_times.clear()
    assert (resolve(name), hub.request_times) == (name, [])


def test_a_file_runs_in_place(resolve, tiny, store):
    assert (resolve(str(tiny)), store.list()) == (str(tiny), [])


def test_a_model_of_the_config_is_not_pulled(resolve, tmp_path, tiny):
    (tmp_path / "config.yaml").write_text(f"models:\n  mine:\n    path: {tiny}\n")
    assert resolve("mine") == "mine"


def test_a_link_to_a_file_runs_under_its_stored_name(resolve, hub, weights):
    assert resolve(f"{hub.url}/acme/tiny/blob/main/tiny-Q4_K_M.gguf") == "acme/tiny:Q4_K_M"


@pytest.fixture
def llama(catalog, pull, gguf):
    """The catalog publishes several names that are alike, and llama3.2:1b is stored."""
    for seed, name in enumerate(["llama3.2:1b", "llama3.2:3b", "llama3.1", "lama3.2"]):
        catalog.publish(name, gguf(seed=seed))
    pull("llama3.2:1b")


def test_a_typo_starts_no_download(resolve, llama, store):
    advice = r"did you mean llama3\.2:1b\? If not, run: booster pull lama3\.2"
    with pytest.raises(ModelNotFound, match=advice):
        resolve("lama3.2")
    assert len(store.list()) == 1


@pytest.mark.parametrize("name", ["llama3.2:3b", "llama3.1"])
def test_another_size_or_version_is_no_typo(resolve, llama, store, capsys, name):
    assert store.find(resolve(name)).name == name
    assert f"{name} is not stored" in capsys.readouterr().err


def test_a_bad_flag_is_refused_before_the_download(resolve, hub, weights):
    with pytest.raises(InvalidSettings, match="--threads"):
        resolve("acme/tiny", threads="0")
    assert hub.request_times == []


@pytest.mark.long
def test_piped_text_alone_is_one_message(tiny):
    result = booster("run", tiny, *QUICK, input="One\n/bye\nTwo\n")
    (prompt,) = re.findall("prompt ['\"].*", result.stderr)
    assert r"One\n/bye\nTwo" in prompt


@pytest.mark.long
def test_at_a_terminal_a_typo_is_asked_about_and_then_it_chats(hub, tiny, pull):
    for repository in ("acme/tiny", "acme/tinny"):
        hub.publish(repository, {"tiny-F32.gguf": tiny.read_bytes()})
    pull("acme/tiny")
    arguments = [*BOOSTER[1:], "run", "acme/tinny", *QUICK]
    environment = os.environ | {"PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}
    with pexpect.spawn(BOOSTER[0], arguments, encoding="utf-8", env=environment) as child:
        child.expect_exact("but acme/tiny:F32 is. Pull acme/tinny? [y/N]")
        child.sendline("y")
        child.expect(">>>")
        child.send('"""Dropped\r')
        child.expect_exact("...")
        child.sendintr()
        child.expect(">>>")
        child.send('"""One\r')
        child.expect_exact("...")
        child.send('Two"""\r')
        child.expect(r"prompt ['\"](.*One\\nTwo)")
        assert "Dropped" not in child.match[1]
        child.expect(">>>")
        child.send("/set parameter top_p 7\r")
        child.expect("Error: top_p")
        child.expect(">>>")
        child.send("/bye\r")
        child.expect(pexpect.EOF)
        assert child.wait() == 0

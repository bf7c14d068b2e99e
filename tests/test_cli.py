import socket

import pexpect
import pytest

from support.server import BOOSTER, Server, booster


def refusal(*arguments):
    """The one line with which a command fails."""
    result = booster(*arguments)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (None, "does not exist"),
        (lambda data: b"", "empty"),
        (lambda data: data[:500], "truncated"),
        (lambda data: data[:-1000], "truncated"),
        (lambda data: b"<!DOCTYPE html><html>Sign in</html>", "web page"),
        (lambda data: data.replace(b"llama", b"alpac"), "unknown model architecture: 'alpac'"),
    ],
)
def test_a_bad_model_file_gets_one_clear_line(tiny, tmp_path, damage, message):
    path = tmp_path / "m.gguf"
    if damage:
        path.write_bytes(damage(tiny.read_bytes()))
    assert message in refusal("serve", "--model", path, "--port", 0).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threads", "0"], "--threads: should be greater than or equal to 1"),
        (["--context", "lots"], "--context: should be a number of tokens, such as 8192 or 8K"),
        (["--context", "1K"], "more than the 512"),
        (["--context", "512", "--cache-tokens", "100"], "cannot hold one context"),
        (["--gpus", "80,80"], "add up to 160"),
        (["--backend", "lama"], "unknown backend 'lama'; installed: ctransformers, llamacpp"),
        (["-o", "cache_typ=q8_0"], "did you mean 'cache_type'"),
        (["-o", "cache_type=q9"], "not 'q9'"),
        (["-o", "cpu_moe"], "KEY=VALUE"),
        (["--chat-template", "missing.jinja"], "missing.jinja cannot be read"),
    ],
)
def test_a_bad_flag_gets_one_clear_line(tiny, flags, message):
    assert message in refusal("serve", "--model", tiny, "--port", 0, *flags)


def test_a_taken_port_gets_one_clear_line(tiny):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is taken" in refusal(
            "serve", "--model", tiny, "--port", port
        )


def test_with_no_model_it_says_how_to_get_one():
    assert "booster pull" in refusal()


def test_serve_names_a_file_by_its_stem_and_shows_how_to_call_it(tiny):
    flags = ["--backend", "llamacpp", "--threads", 1, "--context", 100, "--cache-tokens", 300]
    with Server("--model", tiny, *flags) as server:
        assert "tiny: llamacpp on CPU, 1 thread; context 100, cache 300 tokens" in server.log
        assert f"curl {server.url}/v1/chat/completions" in server.log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_file_reads_the_same_however_it_was_saved(tiny, tmp_path, encoding):
    path = tmp_path / "template.jinja"
    path.write_bytes("{{ raise_exception('é\r\n'|length) }}".encode(encoding))
    assert booster("--model", tiny, "--chat-template", path, input="hi\n").stderr.endswith(": 2\n")


def test_chat_remembers_the_conversation(smollm2, smollm2_home, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", str(smollm2_home))
    lines = "Reply in one short sentence. What is the capital of Japan?\nSay that again.\n"
    result = booster("--temp", 0, "--predict", 12, input=lines)
    assert [line for line in result.stdout.splitlines() if "Tokyo" in line][1:]


@pytest.fixture
def terminal(faults, tiny, monkeypatch):
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    monkeypatch.setenv("TERM", "xterm")
    arguments = [*BOOSTER[1:], "chat", "--model", str(tiny), "--backend", "slow"]
    with pexpect.spawn(BOOSTER[0], arguments, encoding="utf-8", timeout=60) as child:
        child.expect(">>>")
        yield child


def test_ctrl_c_stops_the_answer_and_not_the_program(terminal):
    for _ in range(2):
        terminal.send("hello\r")
        for _ in range(10):  # the answer that was stopped may still print one or two
            terminal.expect("stray line")
        terminal.sendintr()
        terminal.expect(r"\[stopped\]")
        terminal.expect(">>>")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_lines_can_be_edited_and_recalled(terminal):
    terminal.send("clear\x01/\r")  # Ctrl-A goes to the start
    terminal.expect("is cleared")
    terminal.expect(">>>")
    terminal.send("\x1b[A")
    terminal.expect("/clear")

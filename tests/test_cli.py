import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from support.server import BOOSTER, Server, booster

SECRET = "my PIN is 1234, " * 20 + "so"  # long enough for a saved prefix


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
    terminal.send("elp\x01/h\r")  # Ctrl-A goes to the start
    terminal.expect("starts anew")
    terminal.expect(">>>")
    terminal.send("\x1b[A")
    terminal.expect("/help")


def spawn(command):
    """A shell command on a terminal. `booster` in it is the one under test."""
    script = f'booster() {{ exec "{sys.executable}" -m booster_core "$@"; }}; {command}'
    environment = os.environ | {"PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}
    return pexpect.spawn("sh", ["-c", script], encoding="utf-8", timeout=60, env=environment)


def files_at_home():
    """Without empty ones, and without the note of where the prefixes are."""
    files = (path for path in Path(os.environ["BOOSTER_HOME"]).rglob("*") if path.is_file())
    return [path for path in files if path.stat().st_size and path.parent.name != "prefix-folders"]


def test_a_chat_leaves_nothing_on_disk_and_clear_leaves_nothing_in_memory(tiny):
    Path(os.environ["BOOSTER_HOME"], "chat-history").write_text("+from an earlier version\n")
    with spawn(f"booster -m {tiny} --backend llamacpp --predict 1 --debug") as child:

        def ask(keys):
            """The prompt, and how many of its tokens were cached."""
            child.expect(">>>")
            child.send(f"{keys}\r")
            child.expect(r"""(?s): prompt ['"](.*?)['"]\r.* prompt tokens \((\d+) cached""")
            return child.match[1], int(child.match[2])

        ask(SECRET)
        assert ask("more")[1] > 100
        child.expect(">>>")
        child.send("/clear\r")
        child.expect("is cleared")
        prompt, cached = ask(f"\x1b[A\x1b[A{SECRET}")  # the arrow keys bring nothing back
        assert (prompt.count(SECRET), "more" in prompt, cached) == (1, False, 0)
        child.expect(">>>")
        child.sendeof()
        child.expect(pexpect.EOF)
    assert files_at_home() == []


def test_piped_text_goes_with_the_prompt_whose_prefix_is_saved(tiny):
    flags = ("--backend", "llamacpp", "--predict", 1, "--debug")
    result = booster("-m", tiny, "--prompt", "Sum it up", *flags, input=f"{SECRET}\n/exit\n")
    (prompt,) = re.findall("prompt '.*", result.stderr)
    assert rf"{SECRET}\n/exit\n\nSum it up" in prompt
    assert [path for path in files_at_home() if path.suffix == ".prefix"]


def test_a_chat_about_piped_text_goes_on_at_the_keyboard(tiny):
    flags = "--backend llamacpp --predict 1 --debug --chat"
    with spawn(f"echo Notes | booster -m {tiny} --prompt Read {flags}") as child:
        child.expect_exact(r"Notes\n\nRead")
        child.expect(">>>")
        child.send("Typed\r")
        child.expect("prompt ['\"].*Notes.*Typed")  # repr() chooses the quotes
        child.expect(">>>")
        child.sendeof()
        child.expect(pexpect.EOF)


def test_a_message_stays_in_the_conversation_if_its_answer_ends_in_reasoning(tiny, tmp_path):
    template = tmp_path / "reasons.jinja"
    template.write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content.split('</think>')[-1] }};{% endfor %}"
        "{% if add_generation_prompt %}assistant: <think>{% endif %}"
    )
    flags = ("--backend", "llamacpp", "--predict", 1, "--chat-template", template, "--debug")
    result = booster("-m", tiny, *flags, input="One\nTwo\n")
    assert "prompt 'user: One;assistant: ;user: Two;assistant: <think>'" in result.stderr


# Loading a model for each kind of input would take too long.
ASK = [
    sys.executable,
    "-c",
    "from booster_core import with_piped_text; print(ascii(with_piped_text('Q')))",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_piped_text_reads_the_same_however_it_was_saved(encoding):
    result = subprocess.run(ASK, input=" a\r\né\rc\n".encode(encoding), capture_output=True)
    assert result.stdout.decode().strip() == ascii(" a\né\nc\n\nQ")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("café au lait".encode("cp1252"), "not UTF-8 or UTF-16 text"),
        (b"SQLite format 3\0", "not UTF-8 or UTF-16 text"),
        (b"y" * 16_000_001, "more than 16,000,000 characters"),
        ((b"y" * 999 + b"\n") * 16_001, "more than 16,000,000 characters"),
    ],
    ids=["cp1252", "binary", "long-line", "many-lines"],
)
def test_piped_input_that_is_no_message_is_refused(data, problem):
    assert problem in subprocess.run(ASK, input=data, capture_output=True).stderr.decode()


@pytest.mark.parametrize("redirect", ["</dev/null", "<&-", "0>/dev/null"])
def test_without_input_the_prompt_is_the_whole_message(redirect):
    result = subprocess.run(["sh", "-c", f'"$@" {redirect}', "sh", *ASK], capture_output=True)
    assert (result.stdout, result.stderr) == (b"'Q'\n", b"")


def test_a_slow_pipe_is_waited_for_with_a_note():
    source, sink = os.pipe()
    os.set_blocking(source, False)  # as some programs leave it
    with subprocess.Popen(
        ASK, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        os.close(source)
        with os.fdopen(sink, "w") as pipe:
            assert "< /dev/null" in process.stderr.readline()
            pipe.write("late")
        assert process.stdout.read().strip() == ascii("late\n\nQ")

"""The workload `busy`, and the life of its processes."""

import contextlib
import subprocess
import sys
import time

import psutil
import pytest

from booster_cmd_bench._bench import workloads
from booster_cmd_bench._bench.busy import busy_processes
from booster_cmd_bench._openai_client import OpenAIClient
from booster_cmd_bench._process import _is_alive


def burners(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    alive = filter(_is_alive, children)
    return [child for child in alive if "exit_when_input_closes" in " ".join(child.cmdline())]


@pytest.mark.parametrize(("cpus", "count"), [(1, 1), (4, 2)])
def test_half_of_the_cpus_are_busy_during_that_chat_alone(bench, mock, monkeypatch, cpus, count):
    seen, chat = [], OpenAIClient.chat

    def counting_chat(*arguments):
        seen.append(len(burners()))
        return chat(*arguments)

    monkeypatch.setattr(OpenAIClient, "chat", counting_chat)
    monkeypatch.setattr(workloads, "usable_cpus", lambda: cpus)
    result = bench(mock().url, "-w", "busy", "-w", "chat", "--output-tokens", 16)
    assert seen[-2:] == [count, 0]
    assert result.busy["samples"][0]["details"] == {"processes": count}
    assert f"beside {count} busy process" in result.busy["title"]


def test_a_note_gives_the_share_of_speed_that_is_kept(bench, mock, monkeypatch):
    rates = iter([80, 20])
    monkeypatch.setattr(workloads, "output_rate", lambda _: next(rates))
    result = bench(f"own={mock().url}", "-w", "chat", "-w", "busy", "--output-tokens", 16)
    assert "kept beside busy processes: own 25%." in result.text


def test_busy_processes_end_when_a_turn_fails():
    with contextlib.suppress(ConnectionError), busy_processes(1):
        (burner,) = burners()
        raise ConnectionError
    assert not burner.is_running()


def test_busy_processes_end_when_the_bench_is_killed():
    program = (
        "from booster_cmd_bench._bench.busy import busy_processes\n"
        "with busy_processes(1): input('running')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        assert parent.stdout.read(7) == b"running"
        (burner,) = burners(parent.pid)
        parent.kill()
    deadline = time.monotonic() + 30
    while _is_alive(burner):
        if time.monotonic() > deadline:
            burner.kill()
            pytest.fail("the busy process outlived the bench")
        time.sleep(0.01)

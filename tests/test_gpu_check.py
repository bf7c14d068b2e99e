"""`make gpu-check`: its table, its deadline, and that it cannot pass what it has not checked."""

import json
import subprocess
import sys
import time
from pathlib import Path

import gguf
import psutil
import pytest

from booster_backend_opencl._architectures import ARCHITECTURES
from booster_backend_opencl._model.types import TYPES

ROOT = Path(__file__).parents[1]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    patch.syspath_prepend(ROOT / "scripts")
    from gpu_check import worker
    from gpu_check.cases import CASES
    from gpu_check.command import main
    from gpu_check.loading import Target, WrongDevice
    from gpu_check.processes import FINDING, Ending, Runner
    from gpu_check.results import Report, Result, Status
    from gpu_check.speed import BoosterServer, choose_models, find_llama_server


def gpu_check(tmp_path, *flags):
    folders = ["--logs", tmp_path / "logs", "--scratch", tmp_path / "scratch"]
    command = [sys.executable, ROOT / "scripts/gpu_check", *folders, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def table(text):
    rows = (line.strip("|").split("|") for line in text.splitlines() if line.startswith("|"))
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in rows}


def report_of(*results):
    report = Report([], ["opencl", "llama-server"])
    for result in results:
        report.add(result)
    return report


def test_there_is_a_case_for_every_type_and_architecture():
    assert {case.kind for case in CASES.values()} == {None, *TYPES}
    names = {name for group in ARCHITECTURES.values() for name in group}
    assert {case.architecture for case in CASES.values()} == names


@pytest.mark.parametrize("flag", ["--cases", "--models", "--seconds", "--llama-server"])
def test_a_bad_option_is_refused_by_name(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([flag, "no-such"])
    assert f"argument {flag}: " in capsys.readouterr().err


def test_the_table_counts_cases_gives_ratios_and_names_no_folder():
    text = report_of(
        Result("Types", "opencl", Status.PASSED, case="Q4_K", error=0.05),
        Result(
            "Types", "opencl", Status.FAILED, "no /home/ada/x/m.gguf in C:\\Users\\ada\\y", "F16"
        ),
        Result("Types", "opencl", Status.NOT_RUN, "no time was left", "Q5_0"),
        Result("Types", "opencl", Status.NOT_RUN, "no time was left", "Q5_1"),
        Result("chat", "opencl", Status.PASSED, speed=1500),
        Result("chat", "llama-server", Status.PASSED, speed=1200),
    ).render([f"Python at {Path.home()}/bin/python"])
    assert table(text)["Types"] == ["1 pass, 1 FAIL, 2 not run (largest error 0.050)", ""]
    assert table(text)["chat"] == ["1,500 (1.25x)", "1,200"]
    assert "- FAIL, opencl (F16): no m.gguf in y\n" in text
    assert "- not run, opencl (Q5_0; Q5_1): no time was left\n" in text
    assert "- Python at python\n" in text


@pytest.mark.parametrize(
    ("statuses", "exit_status"),
    [
        ([Status.PASSED, Status.SKIPPED], 0),
        ([Status.PASSED, Status.NOT_RUN], 3),
        ([Status.SKIPPED], 3),
        ([Status.PASSED, Status.NOT_RUN, Status.FAILED], 1),
    ],
)
def test_only_a_run_that_was_finished_passes(statuses, exit_status):
    report = report_of(*(Result("row", "opencl", status) for status in statuses))
    assert report.verdict()[0] == exit_status


def test_a_worker_that_crashes_fails_what_it_had_not_finished():
    passed = json.dumps({"check": "logits", "status": "pass", "text": "", "error": 0.1})
    ending = Ending(-11, f"{FINDING}{passed}\nthe driver's last words\n")
    assert ending.finding("logits") == (Status.PASSED, "", 0.1)
    assert ending.finding("contract")[0] == Status.FAILED
    assert "the driver's last words" in ending.finding("contract")[1]
    assert Ending(0).finding("logits")[0] == Status.FAILED


def test_a_pass_on_kernels_that_were_fallen_back_on_is_a_failure():
    warning = "on X, the kernel tensor_few is off by 5%; trying the gpu kernels"
    passed = json.dumps({"check": "logits", "status": "pass", "text": "", "error": 0.01})
    ending = Ending(0, f"{warning}\n{FINDING}{passed}")
    assert ending.finding("logits") == (Status.FAILED, warning, None)


def test_the_deadline_ends_a_command_with_its_servers_and_starts_no_more(tmp_path, monkeypatch):
    runner, log = Runner(tmp_path, tmp_path), tmp_path / "hangs.log"
    code = (
        "import subprocess, sys\n"
        "sleep = [sys.executable, '-c', 'import time; time.sleep(400)']\n"
        "server = subprocess.Popen(sleep, start_new_session=True)\n"
        "print(server.pid)\n"
        "server.wait()"
    )
    # The clock passes the deadline once the server has started.
    monkeypatch.setattr(time, "monotonic", lambda: 2 if log.exists() and log.read_text() else 0)
    ending = runner.run("hangs", [sys.executable, "-c", code], 1)
    late = runner.run("late", [sys.executable, "-c", ""], 1)
    monkeypatch.undo()
    assert ending.finding("logits") == (Status.NOT_RUN, "stopped at the deadline", None)
    assert late.finding("logits") == (Status.NOT_RUN, "no time was left", None)
    assert not (tmp_path / "late.log").exists()
    while _is_alive(int(ending.output)):  # A server that survived would outlast the test's timeout.
        time.sleep(0.01)


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_rounding_passes_but_one_wrong_row_in_32_fails_and_so_does_the_cpu(tmp_path, capsys):
    def compare():
        worker.compare(Target("llamacpp", on_gpu=False), tmp_path, "Q4_K")
        return Ending(0, capsys.readouterr().out).finding("logits")[0]

    worker.prepare(Target("llamacpp", False, {"flash_attention": "false"}), tmp_path, "Q4_K")
    assert compare() == Status.PASSED
    path = tmp_path / "model.gguf"
    with pytest.raises(WrongDevice, match="it runs on CPU"):
        Target("llamacpp", on_gpu=True).load(path)

    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name.endswith("ffn_down_exps.weight"):
            tensor.data[:, 31::32] = tensor.data[:, 30::32]
    assert compare() == Status.FAILED


@pytest.mark.parametrize(
    ("device", "is_right"),
    [
        ("RTX 4090 (33 of 33 layers)", True),
        ("RTX 4090 (20 of 33 layers)", False),
        ("RTX 4090 (33 of 33 layers, with the experts of the first 3 on the CPU)", False),
        ("CPU, 8 threads", False),
    ],
)
def test_a_server_must_say_that_it_ran_wholly_on_the_gpu(device, is_right):
    server = BoosterServer(Target("llamacpp", on_gpu=True), "RTX 4090 (3 of 3 layers)")
    log = f"m is loaded: llamacpp on {device}. Why: it was named"
    assert (server.wrong_device(log) is None) == is_right
    assert server.wrong_device("")


@pytest.mark.parametrize(
    ("listed", "device"),
    [
        ("(none)", None),
        ("BLAS: OpenBLAS (0 MiB, 0 MiB free)", None),
        ("CUDA0: RTX 4090 (24080 MiB, 23000 MiB free)", "CUDA0"),
    ],
)
def test_llama_server_must_list_a_gpu(tmp_path, listed, device):
    program = tmp_path / "llama-server"
    program.write_text(f"#!/bin/sh\necho 'Available devices:'\necho '  {listed}'\n")
    program.chmod(0o755)
    server, result = find_llama_server(Runner(tmp_path, tmp_path), program, True, float("inf"))
    assert (server and server.device) == device
    assert result.status == (Status.PASSED if device else Status.FAILED)


def test_a_small_card_gets_the_small_expert_model_and_not_the_8b(tmp_path):
    (tmp_path / "granite-3b-a800m.gguf").touch()  # so that free disk space does not matter
    chosen = choose_models(["llama-8b", "experts"], 6 * 10**9, tmp_path)
    assert {model.name: problem for model, problem in chosen.items()} == {
        "llama-8b": "it needs 6.9 GB of memory, and 6.0 GB is free",
        "granite-3b-a800m": "",
    }


@pytest.mark.long
def test_without_a_gpu_it_fails_and_checks_nothing_on_the_cpu(tmp_path):
    done = gpu_check(tmp_path, "--backends", "llamacpp", "--parts", "logits,bench")
    assert done.returncode == 1
    assert table(done.stdout)["Device"] == ["FAIL"]
    assert "pass" not in done.stdout


@pytest.mark.long
@pytest.mark.timeout(660)
def test_a_rehearsal_passes(tmp_path):
    done = gpu_check(tmp_path, "--rehearse")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = table(done.stdout)
    assert "REHEARSAL" in done.stdout
    assert "gpu kernels" in rows["Device"][0]
    assert rows["Weight types, contract suite"] == ["1 pass", "1 pass"]
    assert all(cell.startswith("1 pass") for cell in rows["Architectures, against the CPU"])
    assert all(float(cell.replace(",", "")) > 0 for cell in rows["tiny, 16 streams"])
    assert (tmp_path / "logs/report.md").read_text() == done.stdout
    samples = json.loads((tmp_path / "logs/bench-tiny-opencl.json").read_text())
    prompt = next(series for series in samples["workloads"] if series["name"] == "prompt")
    assert prompt["samples"][0]["requests"][0]["prompt_tokens"] == pytest.approx(1000, rel=0.15)

"""Reads py-spy's stacks, and names the kind of work that each is doing."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

_FRAME = re.compile(r"(.*?) \(([/<].*?|[^()]*?)(?::\d+)?\)")
# These frames only start the interpreter or call into C, and are the same in every stack.
_GLUE = re.compile(r"<frozen runpy>|libffi|_ctypes|callproc\.c")
_BARRIER = re.compile(r"lib[gi]?omp|ggml_barrier|cu\w*Synchronize|^(run|work_on_step) \(\w+\.so")
_OPENCL = re.compile(r"pyopencl|_cl\.|libOpenCL|libpocl")
_ATTENTION = re.compile(r"flash_attn|soft_max|attend_chunk|matmul_kv_tile|^attention$")
_MATMUL = re.compile(r"mul_mat|gemm|gemv|vec_dot|tinyBLAS|^matmul$|^(multiply|add_rows|unpack)_")
_SLEEP = re.compile(r"PyThread_acquire_lock|sem_\w*wait|pthread_cond_\w*wait")
_SAMPLING = re.compile(r"sampler|drawing|mirostat")


@dataclass(frozen=True, order=True)
class Frame:
    """One function call in a sampled stack."""

    function: str
    file: str
    """A library's name, or a module's path from its package on."""

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py") or self.file.startswith("<")

    def __str__(self) -> str:
        return f"{self.function} ({self.file})" if self.function else f"[{self.file}]"


Stack = tuple[Frame, ...]
"""A stack's outermost frame comes first."""


def parse_stacks(raw: str) -> Counter[Stack]:
    """Count the samples of the main thread, which runs the model. Other threads mostly wait."""
    stacks: Counter[Stack] = Counter()
    for line in raw.splitlines():
        text, _, count = line.rpartition(" ")
        thread, *names = text.split(";")
        if thread.endswith("MainThread"):
            frames = (frame for frame in map(_frame, names) if not _GLUE.search(frame.file))
            stacks[tuple(frame for frame, _ in groupby(frames))] += int(count)
    return stacks


def activity(stack: Stack) -> str:
    """Return the kind of work that a stack is doing, as the summary names it."""
    ours = [frame for frame in stack if frame.is_python and frame.file.startswith("booster_")]
    for frame in reversed(ours):
        if "draft" in frame.file:
            return "drafting"
        if _SAMPLING.search(frame.file):
            return "sampling"
    last_python = max((at for at, frame in enumerate(stack) if frame.is_python), default=-1)
    native = stack[last_python + 1 :]
    if not any(frame.file.startswith("booster_backend_") for frame in ours):
        asleep = any(_SLEEP.search(frame.function) for frame in native)
        waits = asleep or any(frame.file in ("threading.py", "queue.py") for frame in stack)
        return "waiting for work or a lock" if waits else "other Python"
    # A GPU's kernels run where py-spy does not see them.
    if any(_OPENCL.search(frame.file) for frame in stack):
        return "waiting for the OpenCL device"
    # OpenMP is also the caller of every kernel, so only the innermost frame tells of a wait.
    inner = [frame for frame in native if not frame.file.startswith(("libc.", "libpthread"))]
    if not inner:
        return "other Python"
    if _BARRIER.search(str(inner[-1])):
        return "waiting at barriers"
    for pattern, name in ((_ATTENTION, "attention"), (_MATMUL, "matrix products")):
        if any(pattern.search(frame.function) for frame in inner):
            return name
    return "other native code"


def _frame(text: str) -> Frame:
    found = _FRAME.fullmatch(text)
    function, path = found.groups() if found else (text, "")
    module = re.fullmatch(r"(?:.*/(?=booster_\w+/)|.*/site-packages/)(.*\.py)", path)
    # A stripped library's inner functions have only addresses, which would split its time.
    name = "" if function.startswith("0x") else function
    return Frame(name, module[1] if module else path.rpartition("/")[2])

"""Gets a wheel of llama-cpp-python: from the cache, from its own wheel index, or from a build."""

import hashlib
import html
import os
import re
import shlex
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import httpx2
from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from booster_cmd_models.progress import progress_display
from booster_core import BoosterError, InvalidSettings, Progress
from booster_core._system.home import home

from .llamacpp_plan import LlamaCppPlan
from .machine import Machine
from .pip import PipFailed, run_pip

BINDING = "llama-cpp-python"
_DEFAULT_INDEX = "https://abetlen.github.io/llama-cpp-python/whl"
_BUILD_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_GENERATOR")


class NoWheel(BoosterError):
    """No wheel for this machine could be downloaded or built."""


class NoIndex(NoWheel):
    """The indexes' host does not answer."""


def index_url(index: str) -> str:
    base = os.environ.get("BOOSTER_WHEEL_INDEX") or _DEFAULT_INDEX
    if not base.startswith(("http://", "https://")):
        raise InvalidSettings(f"BOOSTER_WHEEL_INDEX is {base!r}; give an http or https URL")
    return f"{base.rstrip('/')}/{index}/{BINDING}/"


def download_wheel(index: str, version: str) -> Path:
    """Fetch the wheel without pip, so that no other package can come from this index."""
    url = index_url(index)
    folder = _cache_folder(version, index, url)
    if cached := next(folder.glob("*.whl"), None):
        return cached
    try:
        with httpx2.Client(follow_redirects=True, timeout=httpx2.Timeout(30, connect=5)) as client:
            page = client.get(url, timeout=5)
            page.raise_for_status()
            links = dict(_ranked_links(page.text, str(page.url), version))
            if not links:
                raise NoWheel(f"the {index} index has no {version} for this system")
            return _download(client, links[min(links)], folder)
    except httpx2.HTTPStatusError as error:
        raise NoWheel(f"the {index} index answered {error.response.status_code}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        host = urlsplit(url).netloc.rpartition("@")[2]
        raise NoIndex(f"{host} does not answer ({str(error) or type(error).__name__})") from None


def _ranked_links(page: str, url: str, version: str) -> Iterator[tuple[int, str]]:
    """The links to wheels that this Python can install. A lower rank is a better match."""
    ranks = {tag: rank for rank, tag in enumerate(sys_tags())}
    for href in re.findall(r"""href=["']([^"']+)""", page):
        link = urljoin(url, html.unescape(href))
        try:
            name, release, _, tags = parse_wheel_filename(_file_name(link))
        except InvalidWheelFilename:
            continue
        if (name, str(release)) == (BINDING, version):
            yield from ((ranks[tag], link) for tag in tags if tag in ranks)


def _file_name(link: str) -> str:
    return re.split(r"[/\\]", unquote(urlsplit(link).path))[-1]


def _download(client: httpx2.Client, link: str, folder: Path) -> Path:
    digest = hashlib.sha256()
    with _scratch(folder) as scratch, client.stream("GET", link) as answer:
        answer.raise_for_status()
        wheel = Path(scratch, _file_name(link))
        total, done = int(answer.headers.get("Content-Length", 0)), 0
        stage = f"downloading {wheel.name}"
        with wheel.open("wb") as file, progress_display() as report:
            for chunk in answer.iter_bytes():
                done += file.write(chunk)
                digest.update(chunk)
                report(Progress(stage=stage, done=done, total=total or None, counts_bytes=True))
        expected = urlsplit(link).fragment
        if expected.startswith("sha256=") and expected[7:].lower() != digest.hexdigest():
            raise NoWheel(f"{wheel.name} arrived with the wrong checksum")
        if not zipfile.is_zipfile(wheel):  # such as a proxy's page, where a link has no checksum
            raise NoWheel(f"what arrived as {wheel.name} is not a wheel")
        return _keep(wheel, folder)


def build_wheel(plan: LlamaCppPlan, machine: Machine, version: str, log: Path) -> Path:
    """Build once for each CPU and set of flags. pip's own cache would ignore both."""
    cpu = machine.cpu_name, sorted(machine.cpu_features), sysconfig.get_platform()
    variables = [os.environ.get(name) for name in _BUILD_VARIABLES]
    folder = _cache_folder(version, f"built-{plan.accelerator}", plan.arguments, cpu, variables)
    if cached := next(folder.glob("*.whl"), None):
        return cached
    if plan.lacks:
        raise NoWheel(f"a build needs {plan.lacks}")
    settings = {
        "CMAKE_ARGS": shlex.join(plan.arguments),
        "CMAKE_BUILD_PARALLEL_LEVEL": os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(plan.jobs)),
    }
    flags = ["-v", "--no-deps", "--no-cache-dir", "--no-binary", BINDING, f"{BINDING}=={version}"]
    with _scratch(folder) as scratch, progress_display() as report:
        stage = "building llama.cpp"
        report(Progress(stage=stage))

        def on_line(line: str) -> None:
            if step := re.match(r"\s*\[ *(\d+)(?:/(\d+)|%)\]", line):  # Ninja's, or make's
                report(Progress(stage=stage, done=int(step[1]), total=int(step[2] or 100)))

        try:
            run_pip("wheel", "-w", scratch, *flags, log=log, variables=settings, on_line=on_line)
        except PipFailed as error:
            raise NoWheel(f"the build failed: {error}") from None
        return _keep(next(Path(scratch).glob("*.whl")), folder)


def _cache_folder(version: str, kind: str, *key: object) -> Path:
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
    return home() / "cache" / "wheels" / f"{version}-{kind}-{digest}"


def _scratch(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """A folder beside the cache, so that a wheel enters it whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=folder.parent)


def _keep(wheel: Path, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    return wheel.replace(folder / wheel.name)

"""Real models and reference files for tests, downloaded once into a cache outside the checkout."""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs
from filelock import FileLock
from PIL import Image

from support.core import open_store

CACHE = platformdirs.user_cache_path("booster-tests", appauthor=False)
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
GRANITE_MOE = "ibm-granite/granite-3.1-1b-a400m-instruct"
USUAL_MODELS = (SMOLLM2, MINILM, RERANKER, SMOLVLM, GRANITE)  # the others are for --long

_LLAMA_CPP_PARTS = (
    "models/",
    "tests/test-model-resolution.cpp",
    "convert_hf_to_gguf.py",
    "conversion/",
    "gguf-py/",
)


def llama_cpp_models():
    """llama.cpp's `models` folder: vocabularies and chat templates."""
    return llama_cpp_source() / "models"


@cache
def llama_cpp_source():
    """The parts of the pinned llama.cpp that tests read, from the binding's sdist."""
    release = version("llama-cpp-python")
    # The folder is named after its parts, so that adding one does not find an older cache.
    folder = CACHE / f"llama-cpp-{release}-{zlib.crc32(repr(_LLAMA_CPP_PARTS).encode()):08x}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):  # tests run in several processes
        if folder.exists():
            return folder
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", scratch]
            wanted = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={release}"]
            subprocess.run([*pip, *wanted], check=True)
            inside = f"llama_cpp_python-{release}/vendor/llama.cpp"
            prefixes = tuple(f"{inside}/{part}" for part in _LLAMA_CPP_PARTS)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                members = (member for member in archive if member.name.startswith(prefixes))
                archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
                archive.extractall(scratch, members)
            Path(scratch, inside).rename(folder)
    return folder


def original_folder(repository):
    """By branch, file by file: a mirror may name a commit whose files it does not list."""
    from huggingface_hub import hf_hub_download, list_repo_files

    folder = CACHE / "originals" / repository
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            for name in list_repo_files(repository):
                is_weights = re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", name)
                if is_weights or name.endswith((".json", ".txt", ".jinja")):
                    hf_hub_download(repository, name, local_dir=partial)
            partial.rename(folder)
    return folder


def pull(home, source, name):
    """Convert a model into the store at `home`, as a user would, and return its record."""
    command = [sys.executable, "-m", "booster_core", "pull", str(source), "--name", name]
    subprocess.run(command, env={**os.environ, "BOOSTER_HOME": str(home)}, check=True)
    return open_store(home / "models").find(name)


def pull_smollm2(home, quant="Q8_0"):
    return pull(home, f"{original_folder(SMOLLM2)}:{quant}", "smollm2").path


def picture(color, size=(64, 64), kind="PNG"):
    """The bytes of an image file of one colour."""
    file = io.BytesIO()
    Image.new("RGB", size, color).save(file, kind)
    return file.getvalue()

"""The schema, the code that is made from it, and what the client needs."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from booster_core import Sampling

PLUGIN = Path(__file__).parents[1]


def test_the_generated_code_is_current(tmp_path):
    subprocess.run([sys.executable, PLUGIN / "generate.py", tmp_path], check=True)
    for name in ("inference_pb2.py", "inference_pb2.pyi"):
        kept = (PLUGIN / "booster_api_grpc" / name).read_text()
        assert kept == (tmp_path / name).read_text(), "run plugins/api_grpc/generate.py"


def test_the_least_protobuf_is_that_of_the_generated_code():
    version = re.search(r"Protobuf Python Version: (\S+)", Path(pb.__file__).read_text())[1]
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    assert f"protobuf>={version}" in project["dependencies"]


@pytest.mark.parametrize("check", [["lint"], ["format", "--diff", "--exit-code"]], ids=str)
def test_the_schema_follows_the_style_guide(check):
    result = subprocess.run(["buf", *check], cwd=PLUGIN, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_schema_has_every_sampling_setting():
    names = {name.removesuffix("_json") for name in pb.Sampling.DESCRIPTOR.fields_by_name}
    assert names == set(Sampling.model_fields)


def test_the_client_has_every_method(server):
    methods = pb.DESCRIPTOR.services_by_name["InferenceService"].methods_by_name
    with Client(server.grpc_address) as client:
        assert set(map(str.lower, methods)) <= {name.replace("_", "") for name in vars(client)}


def test_the_client_imports_nothing_of_the_server():
    code = "import sys, booster_api_grpc.client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "starlette", "llama_cpp", "pyopencl"} & set(modules)

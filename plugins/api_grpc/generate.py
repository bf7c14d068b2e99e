"""Writes the schema's Python code into the package, or into the folder that is named."""

import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).parent / "booster_api_grpc"


def generate(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--proto_path={PACKAGE / 'proto'}", f"--python_out={out}", f"--pyi_out={out}"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", *flags, "booster/v1/inference.proto"]
        subprocess.run(protoc, check=True)
        code = Path(out, "booster/v1/inference_pb2.py").read_text()
        stubs = Path(out, "booster/v1/inference_pb2.pyi").read_text()
    # The top-level name `booster` is another project's, and pickle imports a class's module.
    code = code.replace("booster.v1.inference_pb2", f"{PACKAGE.name}.inference_pb2")
    (folder / "inference_pb2.py").write_text(code)
    (folder / "inference_pb2.pyi").write_text(f'# mypy: disable-error-code="type-arg"\n{stubs}')


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if sys.argv[1:] else PACKAGE)

"""Soak a server on loopback in every protocol, while clients hang up and its worker is killed.

    python benchmarks/soak.py MODEL [-- FLAGS OF booster serve]

It needs the OpenAI, Anthropic, Ollama, jobs and gRPC plugins. The exit status is 1 after any fault.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.soak import soak


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a GGUF file or a stored model")
    parser.add_argument("flags", nargs="*", help="more flags for the server, after --")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--max-tokens", type=int, default=8, help="of the longest answer")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        report = soak(folder=folder, **vars(arguments))
    print(report)
    sys.exit(bool(report.faults))


if __name__ == "__main__":
    main()

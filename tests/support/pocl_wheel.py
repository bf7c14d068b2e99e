"""Whether pip's PoCL is too old for this CPU. As a script, it exits with 0 if so."""

import os
import subprocess
import sys
import tempfile

_COMPILE = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
cl.Program(context, "kernel void k(global int *a) { *a = 1; }").build()
"""


def is_too_old():
    with tempfile.TemporaryDirectory() as empty:
        alone = os.environ | {"OCL_ICD_VENDORS": empty, "POCL_CACHE_DIR": empty}
        result = subprocess.run([sys.executable, "-c", _COMPILE], env=alone, capture_output=True)
    return b"unknown target CPU" in result.stderr


if __name__ == "__main__":
    sys.exit(not is_too_old())

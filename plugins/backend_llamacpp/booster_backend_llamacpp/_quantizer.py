"""Offers llama.cpp's quantization types to `booster quantize`, `pull` and `create`."""

import os
import subprocess
import sys

from booster_core import Conversion, InvalidModel, Progress, Quantizer


class LlamaCppQuantizer(Quantizer):
    """Quantizes a GGUF file by running this module as a script."""

    quants = (
        *("Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K"),
        *("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "IQ4_XS"),
    )

    def quantize(self, conversion: Conversion) -> None:
        conversion.progress(Progress(stage=f"quantizing to {conversion.quant}"))
        # Ctrl-C can stop a child process in native code, and a native abort ends only the child.
        arguments = [conversion.source, conversion.target, conversion.quant]
        result = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise InvalidModel(
                f"llama.cpp cannot quantize this model to {conversion.quant}: {cause}"
            )


def _main(source: str, target: str, quant: str) -> None:
    from ._native import llama, take_error

    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), params):
        sys.exit(take_error())


if __name__ == "__main__":
    _main(*sys.argv[1:])

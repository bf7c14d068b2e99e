"""What this backend adds to the sum of a model's memory. It loads no driver."""

from booster_core import BackendSetup, Costs, InvalidModel

from ._graph.scratch import Scratch
from ._graph.steps import PAGE
from ._model.keys import unsupported
from ._model.model import Model


def costs(setup: BackendSetup) -> Costs:
    """Raises InvalidModel for what it cannot run."""
    file, settings = setup.file, setup.settings
    if file.format != "gguf":
        raise InvalidModel("the OpenCL backend reads only GGUF, and this is a legacy GGML file")
    if file.task != "generate":
        raise InvalidModel(
            f"the OpenCL backend only generates text, and this model is made to {file.task}; "
            "use --backend llamacpp"
        )
    if settings.adapters:
        raise unsupported("LoRA adapters")
    model = Model(file)
    number_bytes = 2 * model.head / model.head_values
    return Costs(
        process_bytes=25_000_000,
        tokenizer_bytes=500,
        key_bytes=number_bytes,
        value_bytes=number_bytes,
        padding_tokens=padding_tokens(setup),
        pass_bytes=Scratch(model, batch_rows(setup)).size_bytes(model.vocabulary),
        pages_weights=False,
        looks_up_on_cpu=False,
        gpu_layers=model.layers + 1 if setup.options.devices and settings.gpus is None else None,
        lacks="it takes no images" if settings.projector else None,
    )


def padding_tokens(setup: BackendSetup) -> int:
    """Each sequence may leave most of its last page empty."""
    return (setup.settings.sequences + 1) * PAGE


def batch_rows(setup: BackendSetup) -> int:
    settings = setup.settings
    return min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)

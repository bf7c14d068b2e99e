"""The model that another is made from."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from booster_core import Engine, ModelNotFound, Progress

from .names import pull_reference, without_defaults


async def pull_if_missing(engine: Engine, base: str) -> AsyncGenerator[Progress, None]:
    """After it, the Engine knows `without_defaults(base)`."""
    try:
        await engine.model(without_defaults(base))
    except ModelNotFound as error:
        if "fits several" in str(error):
            raise
        reference, name = pull_reference(base, insecure=False)
        async with aclosing(engine.library.pull(reference, name=name)) as steps:
            yield Progress(stage=f"pulling {name}")  # only now, so that a refusal has its status
            async for step in steps:
                yield step

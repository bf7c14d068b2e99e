"""Chooses the context of an agent's own server. A server's usual one can be too short."""

from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings, ModelSettings
from booster_core._models.backends import plan_load, survey_backends
from booster_core._models.locate import find_model
from booster_core._system.resources import free_memory_bytes

from .endpoint import AMPLE_CONTEXT, LEAST_CONTEXT

_STEP_TOKENS = 8192


def with_agent_context(pod: ModelSettings, deployment: Deployment) -> ModelSettings:
    """The pod with the longest context that fits, up to an ample one, unless the user chose one."""
    plugins = deployment.plugins
    name, files, settings = find_model(pod, plugins)
    if files.model.task != "generate":
        raise InvalidSettings(f"{name} is not a chat model", fix="name one with --model")
    if pod.context:
        return pod
    trained = files.model.trained_context or AMPLE_CONTEXT
    if trained < LEAST_CONTEXT:
        raise InvalidSettings(
            f"{name} has a context of {trained} tokens, and an agent needs {LEAST_CONTEXT}",
            fix=f"name another model with --model, or try it anyway with --context {trained}",
        )

    free_bytes = free_memory_bytes()
    if deployment.config.memory_mb:
        free_bytes = min(free_bytes, deployment.config.memory_mb << 20)
    gpus = plugins.adviser.useful_gpus()

    def fits(context: int) -> bool:
        trial = settings.model_copy(update={"context": context})
        survey = survey_backends(plugins, files, trial, free_bytes, assumed_gpus=gpus)
        return any(backend.memory.fits for backend in plan_load(survey, free_bytes).backends)

    # If not even the least context fits, the load explains why.
    context = min(trained, AMPLE_CONTEXT, pod.cache_tokens or AMPLE_CONTEXT)
    while context > LEAST_CONTEXT and not fits(context):
        context = max(context - _STEP_TOKENS, LEAST_CONTEXT)
    return pod.model_copy(update={"context": context})

"""Submits the pods to Ray Serve, and waits until they run or it is clear that they will not."""

import asyncio
import time
from contextlib import ExitStack, suppress

import ray
from ray import serve
from ray.serve.exceptions import RayServeException

from booster_core import InvalidSettings, ServerConfig, Unavailable

from . import apps
from ._replica import start_failure
from ._resources import check_resources, with_threads
from ._specs import DEPLOYMENT, app_name, pod_arguments, server_prefix

_UNPLACED = "to be scheduled"  # in Serve's message, once a replica has had no node for 30 s
_STALE_S = 35  # how long a redeployed pod may still show its predecessor's message


async def deploy(config: ServerConfig, wait_s: float, on_exit: ExitStack | None) -> None:
    """Deploy the config's pods and wait for them. Closing `on_exit` removes them again."""
    stale = await asyncio.to_thread(_submit, config, wait_s, on_exit)
    await await_deployed(config, wait_s, stale)


def _submit(config: ServerConfig, wait_s: float, on_exit: ExitStack | None) -> set[str]:
    """Submit the pods, and return the status messages of the deployments that came before."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    pods = with_threads(config.pods(), nodes)
    if not wait_s:
        check_resources(pods, nodes)
    by_name = {app_name(config.id, pod.name): pod for pod in pods}
    before = serve.status().applications
    if not before:
        serve.start(proxy_location="Disabled")
    if on_exit:  # only now, so that a refused config leaves the running pods alone
        on_exit.callback(_remove, config)
    _delete_all_but(config, set(by_name))
    targets = [
        serve.RunTarget(apps.pod(pod_arguments(config, pod)), name, route_prefix=None)
        for name, pod in by_name.items()
    ]
    serve.run_many(targets, wait_for_applications_running=False)
    return {state.message for app in before.values() for state in app.deployments.values()}


def _remove(config: ServerConfig) -> None:
    with suppress(RayServeException, ray.exceptions.RayError):  # Ray may have gone first
        _delete_all_but(config, set())


def _delete_all_but(config: ServerConfig, kept: set[str]) -> None:
    for name in serve.status().applications.keys() - kept:
        if name.startswith(server_prefix(config.id)):
            serve.delete(name, _blocking=False)


async def await_deployed(
    config: ServerConfig, wait_s: float, stale: set[str] | None = None
) -> None:
    """Wait for the config's pods, or raise with the reason why one cannot start.

    If this process deployed the pods, it passes the `stale` messages of their predecessors and
    waits for all initial replicas. An ingress that only attaches needs one replica of each pod.
    """
    began = time.monotonic()
    is_ours = stale is not None
    pending = {app_name(config.id, pod.name): pod.name for pod in config.pods()}
    while pending:
        applications = (await asyncio.to_thread(serve.status)).applications
        waited_s = time.monotonic() - began
        is_late = waited_s > wait_s
        for name, pod in list(pending.items()):
            application = applications.get(name)
            state = application.deployments.get(DEPLOYMENT) if application else None
            if not (application and state):
                if is_late and not (is_ours or application):
                    raise InvalidSettings(
                        f"this Ray has no pod {pod} of the server {config.id}; "
                        "deploy it first, with `booster cluster` and the same config"
                    )
                continue
            has_replica = state.replica_states.get("RUNNING")  # type: ignore[call-overload]
            cause = start_failure(state.message)
            if application.status == "RUNNING" or (has_replica and not is_ours):
                del pending[name]
            elif stale and state.message in stale and waited_s < _STALE_S:
                continue
            elif cause or state.status == "DEPLOY_FAILED":
                cause = cause or state.message.strip().rpartition("\n")[2]
                raise Unavailable(f"the pod {pod} cannot start: {cause}")
            elif is_late and _UNPLACED in state.message:
                raise InvalidSettings(
                    f"no node has room for a replica of {pod}; free some, add a node, or give "
                    f"--wait-for-nodes. Ray says: {state.message}"
                )
        await asyncio.sleep(0.2 if pending else 0)

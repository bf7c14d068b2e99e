"""`booster cluster status` combines Serve's state of each pod with its replicas' own reports."""

import asyncio
from dataclasses import asdict
from typing import Any

from ray import serve
from ray.serve.exceptions import DeploymentUnavailableError

from ._connection import join_ray
from ._pod import fetch_reports
from ._replica import start_failure
from ._specs import DEPLOYMENT, PREFIX

_REPORT_TIMEOUT_S = 10
_COLUMNS = ("REPLICA", "NODE", "MODEL", "RUNNING", "WAITING", "PROMPT", "CACHED", "OUTPUT")


def gather(address: str) -> list[dict[str, Any]]:
    with join_ray(address):
        return asyncio.run(_all_statuses(serve.status().applications))


async def _all_statuses(applications: dict[str, Any]) -> list[dict[str, Any]]:
    statuses = [
        _pod_status(name, application.deployments[DEPLOYMENT])
        for name, application in sorted(applications.items())
        if name.startswith(PREFIX) and DEPLOYMENT in application.deployments
    ]
    return await asyncio.gather(*statuses)


async def _pod_status(name: str, state: Any) -> dict[str, Any]:
    counts = {
        str(getattr(kind, "value", kind)).lower(): n for kind, n in state.replica_states.items()
    }
    message = start_failure(state.message) or state.message.strip()
    reports = []
    if counts.get("running"):
        try:
            handle = serve.get_deployment_handle(DEPLOYMENT, name)
            reports = await fetch_reports(handle, _REPORT_TIMEOUT_S)
        except (TimeoutError, DeploymentUnavailableError):
            message = f"not all of its replicas answer. {message}"
    replicas = [{"replica": r.replica, "node": r.node, **asdict(r.stats)} for r in reports]
    return {
        "application": name,
        "status": state.status.value.lower(),
        "message": message,
        "replica_states": counts,
        "replicas": replicas,
    }


def as_text(pods: list[dict[str, Any]]) -> str:
    lines = []
    for pod in pods:
        counts = ", ".join(f"{count} {kind}" for kind, count in pod["replica_states"].items())
        lines.append(f"{pod['application']}: {pod['status']}, {counts or 'no replica'}")
        lines += [f"  {line}" for line in pod["message"].splitlines()]
        rows = [_COLUMNS, *map(_row, pod["replicas"])] if pod["replicas"] else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    shown = ("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    return "\n".join(shown) or "This Ray runs no pod of Booster's."


def _row(replica: dict[str, Any]) -> tuple[str, ...]:
    running = f"{replica['running']}/{replica['sequences']}"
    return (
        *(replica[name] for name in ("replica", "node", "model")),
        "restarting" if replica["restarting"] else running,
        *(str(replica[n]) for n in ("waiting", "prompt_tokens", "cached_tokens", "output_tokens")),
    )

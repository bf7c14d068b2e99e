"""Connects this process to a running Ray cluster, or starts one on this machine alone."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from booster_core import InvalidSettings, Unauthorized, Unavailable

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_OBJECT_STORE_BYTES = 1 << 30  # enough for requests; Ray's default is 30% of the memory

# Serve warns of every replica that is slow to answer. It resets its log level, so use a filter.
logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)


def join_ray(address: str) -> AbstractContextManager[object]:
    """Connect now. The connection ends with the `with` block that is given the result."""
    advice = "run this on one of its nodes, and give the head's HOST:PORT, or `auto`"
    if "://" in address:
        raise InvalidSettings(f"--address: Ray Client and the dashboard cannot stream; {advice}")
    import ray

    host, _, port = address.rpartition(":")
    try:
        if address != "auto":  # fail fast, since Ray itself would retry for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        return ray.init(address, **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise Unauthorized(
            f"the Ray at {address!r} needs its token; run `ray get-auth-token` on its head, "
            "and set RAY_AUTH_TOKEN here"
        ) from None
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).partition(". ")[0]
        raise Unavailable(f"no Ray answers at {address!r} ({cause}); {advice}") from None


@contextmanager
def start_local_ray() -> Iterator[None]:
    # Despite its name, this variable keeps Ray on loopback. Serve's replicas still open a port on
    # every address, which only the token guards.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    home = str(Path.home())
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(_default_token_file())
    with tempfile.TemporaryDirectory(prefix="booster-ray-") as folder:
        # Even with usage statistics off, Ray queries the cloud providers' metadata addresses unless
        # $HOME has this file. So Ray gets a temporary home, and the replicas get the real one.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = folder
        try:
            session = ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                runtime_env={"env_vars": {"HOME": home}},
                **_QUIET,
            )
        finally:
            os.environ["HOME"] = home
        with session:
            yield


def _default_token_file() -> Path:
    """Create a token at Ray's default path, where `booster cluster status` will find it."""
    path = Path.home() / ".ray" / "auth_token"
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        if not path.stat().st_size:
            path.write_text(secrets.token_hex(32))
    except OSError as error:
        raise InvalidSettings(f"Ray's token cannot be kept: {error}; set RAY_AUTH_TOKEN") from None
    return path

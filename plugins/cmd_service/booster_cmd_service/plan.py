"""Works out what a service needs: its command, environment, files and devices."""

import ipaddress
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from booster_config_file.deployment import Deployment
from booster_config_file.flags import Flags
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._contracts.settings import ModelSettings, extra_files
from booster_core._contracts.validation import fold
from booster_core._hooks.registry import Plugins
from booster_core._models.locate import locate, names_file
from booster_core._models.store import Store
from booster_core._system.home import expand, home

assert sys.platform == "linux"

from .account import Account, find_account  # noqa: E402
from .sandbox import Sandbox, is_everyones, is_hidden, lies_in  # noqa: E402

logger = logging.getLogger(__name__)

DRAIN_S = 60
"""Unless the operator has set one. The usual drain suits Ctrl-C, and would cut most answers."""

_MODELS = ("model", "draft_model")
_MODEL_FILES = ("chat_template", "projector")
_KEY_FILES = ("api_key_file", "admin_key_file")
_SERVER_FILES = (*_KEY_FILES, "tls_cert", "tls_key", "log", "swap")
_CARRIED = (
    *("BOOSTER_GRPC_PORT", "BOOSTER_DISABLE_PLUGINS", "BOOSTER_OLLAMA_REGISTRY", "HF_ENDPOINT"),
    *("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
)
_CARRIED_PATHS = (
    *("PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH"),
    *("OLLAMA_MODELS", "OCL_ICD_VENDORS"),
)
_SECRET = ("HF_TOKEN", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_GPU_NODES = ("dri/renderD*", "nvidia*", "kfd", "dxg")
DEVICES = Path("/dev")


@dataclass(frozen=True, kw_only=True)
class Plan:
    account: Account
    command: list[str]
    environment: dict[str, str]
    folder: Path
    """Where it starts."""
    sandbox: Sandbox
    gpu_nodes: list[Path]
    has_low_port: bool
    drain_s: float
    connections: int


def plan_service(flags: Flags, plugins: Plugins, user: str | None) -> Plan:
    """Raises InvalidSettings for what `serve` would refuse, and for keys that would be lost."""
    deployment = Deployment(flags, plugins)
    config, limits = deployment.config, deployment.limits
    _check_keys(flags, deployment)
    deployment.tls()
    frontends = deployment.frontend_options().values()
    if config.models or config.pods or flags.values.keys() & {*_MODELS, *_MODEL_FILES}:
        pods = deployment.pods()
    else:  # all load on demand
        pods = []
        deployment.engine()
    gpu_nodes = sorted(node for pattern in _GPU_NODES for node in DEVICES.glob(pattern))
    account = find_account(user).with_groups_of(gpu_nodes)
    values = dict(flags.values)
    if deployment.file.path:
        values["config"] = deployment.file.path
    drain_s = limits.drain_s
    if "drains" not in map(fold, [*deployment.file.config.limits, *values.get("limits", ())]):
        drain_s, values["limits"] = DRAIN_S, {**values.get("limits", {}), "drain_s": DRAIN_S}
    arguments = list(_arguments(Flags(values, flags.spellings), deployment))
    environment = _environment()
    sandbox = _sandbox(deployment, flags, pods, Store(plugins=plugins), environment)
    folder = _start_folder(deployment, flags)
    needed = [*sandbox.readable(), *sandbox.writable()]
    if is_hidden(folder) and not any(path.is_relative_to(folder) for path in needed):
        sandbox.read.append(folder)
    own_home = expand("~")
    if own_home != account.home and any(path.is_relative_to(own_home) for path in needed):
        environment["HOME"] = str(own_home)  # so that `~` means what it does here
    ports = [config.port, *(getattr(options, "port", None) for options in frontends)]
    return Plan(
        account=account,
        # -P keeps the folder that it starts in from supplying modules.
        command=[sys.executable, "-P", "-m", "booster_core", "serve", *arguments],
        environment=environment,
        folder=folder,
        sandbox=sandbox,
        gpu_nodes=gpu_nodes,
        has_low_port=any(isinstance(port, int) and 0 < port < 1024 for port in ports),
        drain_s=drain_s,
        connections=limits.connections,
    )


def _check_keys(flags: Flags, deployment: Deployment) -> None:
    config = deployment.config
    for kind, file in ("api", config.api_key_file), ("admin", config.admin_key_file):
        fix = f"put the keys in a file, one on each line, and name it with --{kind}-key-file"
        if f"{kind}_keys" in flags.values:
            raise InvalidSettings(f"--{kind}-key: every user can read a unit; {fix}")
        if (variable := KEY_VARIABLES[kind]) in os.environ:
            if not file:
                raise InvalidSettings(f"{variable} is set, but would not reach the service; {fix}")
            logger.warning("%s does not reach the service, which uses only its file", variable)
    if not (deployment.keys().are_needed or _is_loopback(config.host)):
        logger.warning("THIS SERVER WILL BE OPEN to all who can reach it; set --api-key-file")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _arguments(flags: Flags, deployment: Deployment) -> Iterator[str]:
    for name, value in flags.values.items():
        flag = flags.spellings[name]
        if name == "projector" and value:
            value = _beside_config(value, deployment)
        elif name in (*_SERVER_FILES, "config", "chat_template") or (
            name in _MODELS and names_file(value)
        ):
            value = _absolute(value)
        elif isinstance(value, dict):
            value = tuple(f"{key}={each}" for key, each in value.items())
        if value is True:
            yield flag
        else:
            yield from (f"{flag}={v}" for v in (value if isinstance(value, tuple) else [value]))


def _environment() -> dict[str, str]:
    cache = home() / "cache"
    environment = {
        "BOOSTER_HOME": str(home()),
        # Drivers and the hub's client would write under ~, which the service cannot.
        "XDG_CACHE_HOME": str(cache),
        "CUDA_CACHE_PATH": str(cache / "cuda"),
    }
    for name in _CARRIED_PATHS:
        if paths := list(filter(None, os.environ.get(name, "").split(os.pathsep))):
            environment[name] = os.pathsep.join(str(_absolute(path)) for path in paths)
    for name in *_CARRIED, *_SECRET:
        if (value := os.environ.get(name)) is None:
            continue
        if name in _SECRET or "@" in value:  # a URL with a password
            logger.warning("%s may be secret and is left out; give it in an EnvironmentFile=", name)
        else:
            environment[name] = value
    return environment


def _sandbox(
    deployment: Deployment,
    flags: Flags,
    pods: list[ModelSettings],
    store: Store,
    environment: dict[str, str],
) -> Sandbox:
    config = deployment.config
    sandbox = Sandbox(programs=list(_install()), folders=[home(), deployment.folder])
    # Each may be a link to another disk, or have been made by another user.
    inner = [store.root, home() / "cache", deployment.folder / "prefixes"]
    sandbox.folders += filter(os.path.exists, inner)
    # Only their owner can read these, so they must be the account's own.
    sandbox.folders += filter(os.path.isdir, store.private_paths())
    sandbox.files += filter(os.path.isfile, store.private_paths())
    if deployment.file.path:
        sandbox.programs.append(deployment.file.path.absolute())
    if template := flags.values.get("chat_template"):
        sandbox.read.append(template.absolute())
    sandbox.read += map(_absolute, filter(None, [config.tls_cert, config.tls_key]))
    for file in map(_absolute, filter(None, [config.api_key_file, config.admin_key_file])):
        sandbox.read.append(file)
        # A file that is mounted alone keeps its old text when an editor replaces it.
        for folder in filter(is_hidden, {file.parent, file.resolve().parent}):
            if is_everyones(folder):
                raise InvalidSettings(
                    f"to see changes of {file}, the service would have to see all of {folder}; "
                    "move the file to a folder of its own, such as /etc/booster"
                )
            sandbox.read.append(folder)
    for pod in pods:
        names = filter(None, [pod.model, pod.drafters.get("model", {}).get("model")])
        sandbox.read += (part for name in names for part in locate(name, store)[1].parts)
        sandbox.read += extra_files(pod)
    for model in store.list():
        if not model.path.is_relative_to(store.root):
            files, top = model.path.parent, model.path.parent.parent
            # A catalog's index lies beside the folder of its files.
            sandbox.optional.append(files if is_everyones(top) else top)
    for name in environment.keys() & _CARRIED_PATHS:
        sandbox.optional += map(Path, environment[name].split(os.pathsep))
    if deployment.log:
        _add_log(deployment.log, sandbox)
    return sandbox


def _install() -> list[Path]:
    """The interpreter and all that it imports from. An editable install may lie anywhere."""
    roots = [sys.executable, sys.prefix, sys.base_prefix, *sys.path[not sys.flags.safe_path :]]
    paths = [Path(root).absolute() for root in filter(os.path.exists, roots)]
    for name, module in list(sys.modules.items()):
        file = "." not in name and name != "__main__" and getattr(module, "__file__", None)
        if file and not file.startswith(tuple(f"{root}/" for root in roots)):
            paths.append(Path(file).parent if hasattr(module, "__path__") else Path(file))
    return list(filter(os.path.exists, paths))


def _add_log(log: Path, sandbox: Sandbox) -> None:
    folder = log.parent
    if lies_in(folder, sandbox.folders):
        sandbox.files += filter(os.path.exists, [log])
    elif is_everyones(folder) or any(not p.name.startswith(log.stem) for p in folder.glob("*")):
        logger.warning("%s shares its folder, so rotate it only with copytruncate", log)
        sandbox.files.append(log)
    else:
        sandbox.folders.append(folder)


def _start_folder(deployment: Deployment, flags: Flags) -> Path:
    """This one only if the config has paths that start from it."""
    if not deployment.file.path:
        return Path("/")
    config = deployment.file.config
    paths = [getattr(config, key) for key in _SERVER_FILES if key not in flags.values]
    models = [path for model in config.models.values() for path in (model.path, model.projector)]
    for pod in config.pods.values():
        models += [pod.draft_model, (pod.drafters or {}).get("model", {}).get("model")]
    paths += filter(names_file, filter(None, models))
    if any(not str(path).startswith(("/", "~")) for path in paths if path):
        return Path.cwd()
    return Path(os.path.normpath(deployment.file.path.absolute().parent))


def _beside_config(path: str, deployment: Deployment) -> Path:
    if deployment.file.path and not names_file(path):
        return deployment.file.path.absolute().parent / path
    return _absolute(path)


def _absolute(path: str | Path) -> Path:
    """Without `..`, which could lead through a folder that the service does not see."""
    whole = expand(path).absolute()
    return whole.parent.resolve() / whole.name if ".." in whole.parts else whole

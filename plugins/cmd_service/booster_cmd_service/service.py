"""Works out what `booster serve` needs as a service: its command, environment, files and GPUs."""

import ipaddress
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from booster_config_file.deployment import Deployment
from booster_config_file.flags import Flags
from booster_core import BoosterError, InvalidSettings, ModelSettings
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._contracts.settings import extra_files
from booster_core._models.files import read_model_file
from booster_core._models.locate import locate, names_path
from booster_core._models.store import Store
from booster_core._system.home import expand, home

assert sys.platform == "linux"

from .sandbox import Sandbox, find_account, is_hidden, is_too_broad  # noqa: E402

logger = logging.getLogger(__name__)

_PATH_KEYS = ("api_key_file", "admin_key_file", "tls_cert", "tls_key", "log", "swap")
_VARIABLES = (
    *("BOOSTER_GRPC_PORT", "BOOSTER_DISABLE_PLUGINS", "BOOSTER_OLLAMA_REGISTRY", "HF_ENDPOINT"),
    *("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    "BOOSTER_REQUIRE_KEY",
)
_PATH_VARIABLES = (
    *("PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH"),
    *("OLLAMA_MODELS", "OCL_ICD_VENDORS"),
)
_SECRET_VARIABLES = ("HF_TOKEN", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_GPU_NODES = ("dri/renderD*", "nvidia*", "kfd", "dxg")
DEVICES = Path("/dev")


class Service:
    """All that a unit must say. Raises InvalidSettings for what could not run as a service."""

    def __init__(self, deployment: Deployment, user: str | None) -> None:
        _check_keys(deployment)
        deployment.tls()
        frontends = deployment.frontend_options().values()
        pods = deployment.startup_pods()
        if not pods:
            deployment.engine()  # checks the flags for models that load on demand
        ports = [deployment.config.port, *(getattr(each, "port", None) for each in frontends)]
        self.has_low_port = any(isinstance(port, int) and 0 < port < 1024 for port in ports)
        self.gpu_nodes = sorted(node for pattern in _GPU_NODES for node in DEVICES.glob(pattern))
        self.account = find_account(user).with_groups_of(self.gpu_nodes)

        flags = Flags(deployment.flags | {"config": deployment.file.path})
        self.limits = deployment.limits
        # -P keeps the working folder from supplying modules.
        self.command = [sys.executable, "-P", "-m", "booster_core", "serve"]
        self.command += _arguments(flags, deployment)

        self.environment = _environment()
        self.sandbox = _sandbox(deployment, pods, self.environment)
        self.working_folder = folder = _working_folder(deployment)
        mounted = self.sandbox.mounted()
        if is_hidden(folder) and not any(path.is_relative_to(folder) for path in mounted):
            self.sandbox.read.append(folder)
        own_home = expand("~")
        if own_home != self.account.home and any(path.is_relative_to(own_home) for path in mounted):
            self.environment["HOME"] = str(own_home)  # so that `~` means what it does here


def _check_keys(deployment: Deployment) -> None:
    config = deployment.config
    for kind, file in ("api", config.api_key_file), ("admin", config.admin_key_file):
        fix = f"put the keys in a file, one on each line, and name it with --{kind}-key-file"
        if f"{kind}_keys" in deployment.flags:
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
    """The flags as the words of a command again, with absolute paths."""
    store = Store(plugins=deployment.plugins)
    for key, value in flags.items():
        flag = flags.spelling(key)
        is_model_file = key in ("model", "draft_model") and names_path(value, store)
        if value is True:
            yield flag
        elif isinstance(value, dict):
            yield from (f"{flag}={name}={each}" for name, each in value.items())
        elif isinstance(value, tuple):
            yield from (f"{flag}={each}" for each in value)
        elif key in ("projector", "mtp_head") and value:
            yield f"{flag}={_absolute(deployment.file.beside(value))}"
        elif isinstance(value, Path) or key in _PATH_KEYS or is_model_file:
            yield f"{flag}={_absolute(value)}"
        else:
            yield f"{flag}={value}"


def _environment() -> dict[str, str]:
    environment = {
        "BOOSTER_HOME": str(home()),
        # Drivers and the hub's client would write under ~, which the service cannot.
        "XDG_CACHE_HOME": str(home() / "cache"),
        "CUDA_CACHE_PATH": str(home() / "cache" / "cuda"),
    }
    for name in _PATH_VARIABLES:
        if paths := [path for path in os.environ.get(name, "").split(os.pathsep) if path]:
            environment[name] = os.pathsep.join(str(_absolute(path)) for path in paths)
    for name in *_VARIABLES, *_SECRET_VARIABLES:
        if name not in os.environ:
            continue
        if name in _SECRET_VARIABLES or "@" in os.environ[name]:  # a URL with a password
            logger.warning("%s may be secret and is left out; give it in an EnvironmentFile=", name)
        else:
            environment[name] = os.environ[name]
    return environment


def _sandbox(
    deployment: Deployment, pods: list[ModelSettings], environment: dict[str, str]
) -> Sandbox:
    config, store = deployment.config, Store(plugins=deployment.plugins)
    sandbox = Sandbox(programs=_install_paths(), folders=[home(), deployment.folder])
    # Each inner folder may be a link to another disk, or have been made by another user.
    inner = [store.root, home() / "cache", deployment.folder / "prefixes"]
    sandbox.folders += filter(os.path.exists, inner)
    # Only their owner can read the store's private paths, so they must be the account's own.
    sandbox.folders += filter(os.path.isdir, store.private_paths())
    sandbox.files += filter(os.path.isfile, store.private_paths())
    if deployment.file.path:
        sandbox.programs.append(deployment.file.path.absolute())
    if template := deployment.flags.get("chat_template"):
        sandbox.read.append(template.absolute())
    sandbox.read += (_absolute(file) for file in (config.tls_cert, config.tls_key) if file)
    for file in config.api_key_file, config.admin_key_file:
        if file:
            sandbox.add_key_file(_absolute(file))
    for pod in pods:
        names = [pod.model, pod.drafters.get("model", {}).get("model")]
        for name in filter(None, names):
            model_file = locate(name, store)[1]
            sandbox.read += (model_file.path, *model_file.parts)
        sandbox.read += extra_files(pod)
        if pod.mtp_head and pod.mtp_head.exists():  # a model runs without one that is missing
            sandbox.read.append(pod.mtp_head)
    for model in store.list():
        if model.location:
            sandbox.optional.append(model.path)
            with suppress(BoosterError):  # its parts may lie beside it, or be links out of it
                sandbox.optional += read_model_file(model.path, store.plugins).parts
        elif not model.path.is_relative_to(store.root):
            # The model is another program's, whose index lies beside the folder of its files.
            folder = model.path.parent
            sandbox.optional.append(folder if is_too_broad(folder.parent) else folder.parent)
    for name in environment.keys() & _PATH_VARIABLES:
        sandbox.optional += map(Path, environment[name].split(os.pathsep))
    if deployment.log:
        sandbox.add_log(deployment.log)
    return sandbox


def _install_paths() -> list[Path]:
    """The interpreter and all that it imports from. An editable install may lie anywhere."""
    search_path = sys.path if sys.flags.safe_path else sys.path[1:]  # without the script's folder
    roots = [sys.executable, sys.prefix, sys.base_prefix, *search_path]
    paths = [Path(root).absolute() for root in filter(os.path.exists, roots)]
    for name, module in list(sys.modules.items()):
        is_top_level = "." not in name and name != "__main__"
        file = getattr(module, "__file__", None) if is_top_level else None
        if file and not file.startswith(tuple(f"{root}/" for root in roots)):
            paths.append(Path(file).parent if hasattr(module, "__path__") else Path(file))
    return list(filter(os.path.exists, paths))


def _working_folder(deployment: Deployment) -> Path:
    """The current folder if the config has paths that start there, and else the config's folder."""
    if not deployment.file.path:
        return Path("/")
    config = deployment.file.config
    paths = [getattr(config, key) for key in _PATH_KEYS if key not in deployment.flags]
    models: list[str | None] = []
    for entry in config.models.values():
        models += [entry.path, entry.projector, entry.mtp_head]
    for pod in config.pods.values():
        models += [pod.draft_model, (pod.drafters or {}).get("model", {}).get("model")]
    store = Store(plugins=deployment.plugins)
    paths += [model for model in models if model and names_path(model, store)]
    if any(not str(path).startswith(("/", "~")) for path in paths if path):
        return Path.cwd()
    return Path(os.path.normpath(deployment.file.path.absolute().parent))


def _absolute(path: str | Path) -> Path:
    """An absolute path without `..`, which could lead through a folder that the unit hides."""
    whole = expand(path).absolute()
    return whole.parent.resolve() / whole.name if ".." in whole.parts else whole

"""Ollama names a model `[host/][namespace/]model[:tag]`. This module parses such names."""

import re
from dataclasses import dataclass

from booster_core import InvalidRequest

DEFAULT_HOST = "registry.ollama.ai"
_DEFAULT_NAMESPACE = "library"
_HUB_HOSTS = ("hf.co", "huggingface.co")
# No part can be empty or begin with a dot, so none is `..` in a path or a URL.
_NAME = re.compile(
    r"(?:(?:(?P<host>\w[\w.-]{0,252}(?::\d{1,5})?)/)?(?P<namespace>\w[\w-]{0,79})/)?"
    r"(?P<model>\w[\w.-]{0,79})(?::(?P<tag>\w[\w.-]{0,79}))?",
    re.ASCII,
)
_DEFAULT_PREFIX = re.compile(
    rf"(?i)^(?:(?:https?://)?{re.escape(DEFAULT_HOST)}/)?(?:{_DEFAULT_NAMESPACE}/(?!.*/))?"
)


@dataclass(frozen=True)
class Name:
    """A model's name, with the defaults filled in."""

    model: str
    host: str = DEFAULT_HOST
    namespace: str = _DEFAULT_NAMESPACE
    tag: str = "latest"

    @property
    def has_default_host(self) -> bool:
        return self.host.lower() == DEFAULT_HOST

    def __str__(self) -> str:
        """The name as `ollama list` shows it."""
        short = f"{self.model}:{self.tag}"
        if not self.has_default_host:
            return f"{self.host}/{self.namespace}/{short}"
        is_official = self.namespace.lower() == _DEFAULT_NAMESPACE
        return short if is_official else f"{self.namespace}/{short}"


def parse_name(text: str) -> Name:
    if not (found := _NAME.fullmatch(text)):
        raise InvalidRequest(
            f"invalid model name {text[:100]!r}: write [HOST/][NAMESPACE/]MODEL[:TAG], each part "
            "of up to 80 letters, digits, '_', '-' and '.' (no '.' in a namespace), "
            "beginning with a letter or digit",
            "model",
        )
    return Name(**{part: given for part, given in found.groupdict().items() if given})


def canonical_name(name: str) -> str:
    """Return the name under which Ollama would list the model, or raise InvalidRequest."""
    return str(parse_name(name))


def short_name(name: str) -> str:
    """Strip the default registry and `library/` from a name, which need not be a valid one."""
    return _DEFAULT_PREFIX.sub("", name).removeprefix("https://")


def pull_reference(name: str, insecure: bool) -> tuple[str, str]:
    """Return the reference to give to `Library.pull`, and the name to store the model under."""
    if name.startswith("http://") and not insecure:
        raise InvalidRequest("a pull over http:// needs `insecure`; set it or use https", "model")
    parsed = parse_name(re.sub("^https?://", "", name))
    if parsed.host.lower() in _HUB_HOSTS:
        quant = "" if parsed.tag.lower() == "latest" else f":{parsed.tag}"
        return f"hf.co/{parsed.namespace}/{parsed.model}{quant}", str(parsed)
    scheme = "ollama+http" if insecure and not name.startswith("https://") else "ollama"
    return f"{scheme}://{parsed}", str(parsed)

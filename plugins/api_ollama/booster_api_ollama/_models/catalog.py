"""Ollama's models, on this machine and in registries, as a catalog of Booster's."""

from collections.abc import Sequence

from booster_core import Catalog, CatalogModel, InvalidRequest

from .folder import installed_models
from .names import parse_name


class OllamaCatalog(Catalog):
    def installed(self) -> Sequence[CatalogModel]:
        return installed_models()

    def look_up(self, reference: str) -> CatalogModel | None:
        scheme, _, rest = reference.partition("://")
        if scheme in ("ollama", "ollama+http") and scheme != reference:
            name = parse_name(rest)
        elif "/" in reference or reference.partition(":")[0].lower().endswith(".gguf"):
            return None  # OWNER/REPO is Hugging Face's
        else:
            try:
                name = parse_name(reference)
            except InvalidRequest:
                return None
        from .registry import published_model  # listings should not wait for an HTTP library

        return published_model(name, insecure=scheme == "ollama+http")

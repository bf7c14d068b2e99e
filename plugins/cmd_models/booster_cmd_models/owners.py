"""Who changes the store, and which names would take over another owner's model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from booster_core._contracts.errors import Forbidden
from booster_core._models.manifest import CREATED_FROM, StoredModel
from booster_core._models.names import fold_name, match_name, names_for, prefer_default_type


@dataclass(frozen=True)
class Writer:
    """The default is the operator: the command line, a Python program, or a server without keys."""

    owner: str = ""
    """The key name that owns what this writer stores."""
    only_own: bool = False
    """Whether it must leave other owners' models alone."""

    def may_change(self, owner: str) -> bool:
        return not self.only_own or owner == self.owner


def belongs_to_another(name: str) -> Forbidden:
    return Forbidden(
        f"{name} belongs to another key or to the server's operator, so this key cannot delete "
        "or replace it; ask its owner, or choose another name"
    )


def check_no_takeover(
    name: str, models: Sequence[StoredModel], writer: Writer, pulled_from: str = ""
) -> None:
    """Refuse a new name that would get the requests that reach another owner's model now.

    Requests use short names, so a new `tiny` would replace `acme/tiny:Q8_0` for those who call it
    `tiny`. A pull may add another tag of the same repository, whose publisher is the same.
    """
    if any(_is_update(model, name, pulled_from) for model in models):
        return
    before = [model.name for model in models if fold_name(model.name) != fold_name(name)]
    after = [*before, name]
    for model in models:
        is_sibling = bool(pulled_from) and _repository(model.name) == _repository(pulled_from)
        if writer.may_change(model.owner) or is_sibling:
            continue
        for wanted in names_for(model.name):
            if not match_name(wanted, [name]):  # most are ruled out here, which is cheap
                continue
            if model.name in _meaning(wanted, before) and _meaning(wanted, after) == [name]:
                raise Forbidden(
                    f"{name} would get the requests for {wanted}, which means {model.name}, a "
                    "model of another key or of the server's operator; choose another name"
                )


def _is_update(model: StoredModel, name: str, pulled_from: str) -> bool:
    """Whether `name` renews this model, and so keeps requests that it has a right to already.

    A pulled model may have them only for its publisher's sake, so other contents do not count.
    """
    if fold_name(model.name) != fold_name(name):
        return False
    return model.source.startswith(CREATED_FROM) or _repository(name) == _repository(pulled_from)


def _meaning(wanted: str, known: Sequence[str]) -> list[str]:
    return prefer_default_type(wanted, match_name(wanted, known))


def _repository(name: str) -> str:
    """A name without its tag, and without the hub's host."""
    return re.sub(r"^(hf|huggingface)\.co/|:[^:/]*$", "", name.casefold())

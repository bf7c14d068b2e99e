"""Keeps one API key from deleting, replacing or hiding the models of another."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from booster_core import Forbidden, match_name
from booster_core._models.manifest import StoredModel
from booster_core._models.names import fold_name, names_for, prefer_default_type

OPERATOR = ""
"""The owner of what the command line, a Python program or a server without keys stores."""
CREATED_FROM = "created from"
"""How the `source` of a model that was not pulled begins. This is part of the store's format."""


@dataclass(frozen=True)
class Writer:
    """Who changes the store: a key's name, and whether it may change only its own models."""

    owner: str = OPERATOR
    only_own: bool = False

    def may_change(self, owner: str) -> bool:
        return not self.only_own or owner == self.owner

    def check_may_change(self, name: str, owners: Iterable[str]) -> None:
        if not all(map(self.may_change, owners)):
            raise Forbidden(
                f"{name} belongs to another key or to the server's operator, so this key cannot "
                "delete or replace it; ask its owner, or choose another name"
            )

    def check_hides_nothing(
        self, name: str, models: Sequence[StoredModel], pulled_from: str
    ) -> None:
        """Refuse a new name that would get the requests that reach another owner's model now.

        Requests use short names, so a new `tiny` would replace `acme/tiny:Q8_0` for those who call
        it `tiny`. A pull may add another tag of the same repository, whose publisher is the same.
        """
        namesakes = [model for model in models if fold_name(model.name) == fold_name(name)]
        self.check_may_change(name, [model.owner for model in namesakes])  # such as a catalog's
        # An update keeps the requests that the name gets already. A pulled model may get them only
        # for its publisher's sake, so its update must come from the same repository.
        is_own_repository = _repository(name) == _repository(pulled_from)
        if any(is_own_repository or model.source.startswith(CREATED_FROM) for model in namesakes):
            return
        before = [model.name for model in models if fold_name(model.name) != fold_name(name)]
        after = [*before, name]
        for model in models:
            is_sibling = bool(pulled_from) and _repository(model.name) == _repository(pulled_from)
            if self.may_change(model.owner) or is_sibling:
                continue
            for wanted in names_for(model.name):
                if not match_name(wanted, [name]):  # most are ruled out here, which is cheap
                    continue
                if model.name in _meaning(wanted, before) and _meaning(wanted, after) == [name]:
                    raise Forbidden(
                        f"{name} would get the requests for {wanted}, which means {model.name}, a "
                        "model of another key or of the server's operator; choose another name"
                    )


def _meaning(wanted: str, known: Sequence[str]) -> list[str]:
    return prefer_default_type(wanted, match_name(wanted, known))


def _repository(name: str) -> str:
    """A name without its tag, and without the hub's host."""
    return re.sub(r"^(hf|huggingface)\.co/|:[^:/]*$", "", name.casefold())

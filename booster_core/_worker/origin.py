"""The labels of an Origin. They are hashes, because they become part of file names."""

import hashlib
from collections.abc import Set
from weakref import WeakSet

from .._contracts.prefix_store import Origin
from .._models.names import fold_name

RECORD_LABEL_START = "r"


def digest(*pieces: str | bytes) -> str:
    hashed = hashlib.blake2b(digest_size=16)
    for piece in pieces:
        data = piece.encode(errors="surrogatepass") if isinstance(piece, str) else piece
        hashed.update(len(data).to_bytes(8, "little") + data)
    return hashed.hexdigest()


def model_label(name: str) -> str:
    return digest("model", fold_name(name))[:16]


def record_label(record: str) -> str:
    return RECORD_LABEL_START + digest("record", record)[:16]


class LiveOrigins(WeakSet[Origin]):
    """The origins that a process still holds anywhere. Only one thread may use this set."""

    def mark_erased(self, labels: Set[str]) -> None:
        for origin in self:
            origin.erased |= origin.labels & labels

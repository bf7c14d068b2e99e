"""Recognises draft files, which repositories publish beside a model for speculative decoding.

A draft file holds a multi-token-prediction (MTP) head, or an EAGLE-3, DFlash or DSpark drafter. It
works on the hidden states of its model, so it cannot run alone. Its header shows that for certain,
but a pull has to choose among files before it has any header, and so goes by names and sizes.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from booster_core._contracts.errors import InvalidModel, ModelNotFound

from .header import read_header

_PREFIXES = ("mtp-", "eagle3-", "dflash-", "dspark-")
_DRAFTER_WORD = re.compile(r"(?i)(?<![a-z0-9])(eagle3|dflash\d*|dspark|draft)(?![a-z0-9])")
_MTP_WORD = re.compile(r"(?i)(?<![a-z0-9])mtp(?![a-z0-9])")
_ARCHITECTURES = ("eagle3", "dflash", "gemma4-assistant")

DRAFT_PROBLEM = (
    "it is a draft file, which only speeds up another model by speculative decoding. "
    "Pull that model instead"
)


def is_named_as_draft(path: str) -> bool:
    """Whether the file has the prefix that llama.cpp's converter gives to draft files."""
    return path.rpartition("/")[2].startswith(_PREFIXES)


def may_be_draft(path: str) -> bool:
    """Whether the path has a word that usually marks a draft file, but may be a model's own."""
    has_prefix_inside = any(prefix in path.rpartition("/")[2] for prefix in _PREFIXES)
    in_mtp_folder = "mtp" in path.lower().split("/")[:-1]
    return has_prefix_inside or in_mtp_folder or bool(_DRAFTER_WORD.search(path))


def mentions_mtp(path: str) -> bool:
    """A name such as `Model-MTP-Q8_0` is given both to a head alone and to a model with one."""
    return bool(_MTP_WORD.search(path))


def has_draft_header(metadata: Mapping[str, object], tensor_names: Collection[str]) -> bool:
    architecture = metadata.get("general.architecture")
    if architecture in _ARCHITECTURES:
        return True
    # An MTP head has its model's architecture, but only the layers that follow the model's own.
    has_mtp_layers = bool(metadata.get(f"{architecture}.nextn_predict_layers"))
    return has_mtp_layers and not any(name.startswith("blk.0.") for name in tensor_names)


def is_draft_file(path: Path) -> bool:
    """Whether the header of a file on this machine shows it to be a draft file."""
    try:
        header = read_header(path)
    except (InvalidModel, ModelNotFound):  # the damage is reported if this file is chosen
        return False
    # One part of a split model may well lack the first layer.
    return not header.is_split and has_draft_header(header.metadata, header.tensors)

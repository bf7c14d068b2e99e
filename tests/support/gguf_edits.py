"""Copies of GGUF files with other keys and tensors."""

import gguf
import numpy as np

from booster_format_gguf.header import read_header


def copy_gguf(source, target, keys=(), tensors=(), *, architecture=None, split=0):
    """`keys` and `tensors` are added or replaced by their full names, and None removes one.

    A new `architecture` also renames its keys. The source's tensors must be F32.
    """
    header = read_header(source, vocabulary=True)
    metadata = dict(header.metadata)
    old = metadata.pop("general.architecture")
    new = architecture or old
    metadata = {
        new + key.removeprefix(old) if key.startswith(f"{old}.") else key: value
        for key, value in metadata.items()
    }
    writer = gguf.GGUFWriter(target, new, split_max_tensors=split)
    for key, value in (metadata | dict(keys)).items():
        if isinstance(value, bytes):
            writer.add_array(key, value)
        elif type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    arrays = {
        name: np.fromfile(source, np.float32, info.size_bytes // 4, offset=info.offset).reshape(
            info.shape
        )
        for name, info in header.tensors.items()
    }
    for name, array in (arrays | dict(tensors)).items():
        if array is not None:
            writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return min(target.parent.glob(f"{target.stem}-0*")) if split else target

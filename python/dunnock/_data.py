"""The forms that data may take, as one of the library's data sets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dunnock import _core
from dunnock._arrays import Array, as_data, is_array
from dunnock._options import StrPath
from dunnock.errors import Error

if TYPE_CHECKING:
    from dunnock.reports import TensorInfo

Data: TypeAlias = StrPath | Iterable[Any] | Any
_PATHS = (str, os.PathLike)


def dataset_of(data: Data, inputs: Sequence[TensorInfo]) -> _core.Dataset:
    if isinstance(data, _PATHS):
        return _core.Dataset.open(data)
    if isinstance(data, list | tuple) and data and all(isinstance(item, _PATHS) for item in data):
        return _core.Dataset.unlabelled(data)
    if is_array(data) or isinstance(data, Mapping) or _is_columns(data, len(inputs)):
        return _core.Dataset.from_arrays(_named(data, inputs))
    return _core.Dataset.from_arrays(_joined(_batches(data, inputs)))


def _is_columns(data: object, input_count: int) -> bool:
    """Whether it is (x, y) rather than two batches. A DataLoader gives such pairs as lists."""
    if not isinstance(data, list | tuple) or len(data) not in (input_count, input_count + 1):
        return False
    if not is_array(data[0]):
        return False
    is_uniform = all(is_array(item) and item.shape[1:] == data[0].shape[1:] for item in data)
    return isinstance(data, tuple) or not is_uniform or input_count > 1


def _named(batch: Any, inputs: Sequence[TensorInfo]) -> dict[str, Array]:
    """By the names that an .npz would give them."""
    if isinstance(batch, Mapping):
        return {name: as_data(value) for name, value in batch.items()}
    names = ["x"] if len(inputs) == 1 else [info.name for info in inputs]
    columns = batch if isinstance(batch, list | tuple) else [batch]
    if len(columns) not in (len(names), len(names) + 1):
        raise Error(
            f"a batch holds {len(columns)} arrays, but the model takes {len(names)}, "
            "which labels may follow"
        )
    if len(columns) > len(names) and "y" in names:
        raise Error("labels go by the name 'y', which is one of the model's inputs; rename that")
    return {name: as_data(column) for name, column in zip([*names, "y"], columns, strict=False)}


def _batches(data: Any, inputs: Sequence[TensorInfo]) -> Iterator[dict[str, Array]]:
    if not hasattr(data, "__iter__"):
        if not hasattr(data, "__len__"):
            raise TypeError(f"data must be a path, arrays or a DataLoader, not {type(data)}")
        data = map(data.__getitem__, range(len(data)))
    for item in data:
        batch = _named(item, inputs)
        first = batch.get("x", batch.get(inputs[0].name))
        is_one_sample = first is not None and first.ndim < len(inputs[0].shape)
        yield {name: array[None] for name, array in batch.items()} if is_one_sample else batch


def _joined(batches: Iterable[dict[str, Array]]) -> dict[str, Array]:
    columns: dict[str, list[Array]] = {}
    elements = 0
    for batch in batches:
        elements += sum(array.size for array in batch.values())
        if elements > _core.MAX_ELEMENTS:
            raise Error(
                f"the batches hold more than {_core.MAX_ELEMENTS:,} values; take fewer with "
                "itertools.islice, or give the folder of the samples, which is read as needed"
            )
        for name, array in batch.items():
            # A generator may fill one buffer again and again.
            columns.setdefault(name, []).append(array.copy())
    if not columns:
        raise Error("the data holds no samples")
    for name, arrays in columns.items():
        if len(shapes := {array.shape[1:] for array in arrays}) > 1:
            raise Error(f"the samples of '{name}' differ in shape: {sorted(shapes)[:4]}")
    return {name: np.concatenate(columns.pop(name)) for name in list(columns)}

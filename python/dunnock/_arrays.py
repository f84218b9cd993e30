"""Arrays and tensors as the library reads them: dense, aligned, and copied only if they are not."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported PyTorch, which nobody else should have to wait for.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def as_numpy(value: Any) -> Array:
    if is_tensor(value):
        has_no_numpy_type = value.dtype is sys.modules["torch"].bfloat16
        value = (value.float() if has_no_numpy_type else value).numpy(force=True)
    return np.asarray(value)


def dense(array: Array, dtype: np.dtype[Any]) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype == dtype:
        return array
    return np.array(array, dtype, order="C")


def as_input(value: Any, dtype: np.dtype[Any]) -> Array:
    """Floats take the input's precision, and integers may widen. Other types stay for the library
    to refuse: pixels, say, are no input for a model that wants them normalized."""
    array = value if type(value) is np.ndarray else as_numpy(value)
    given = array.dtype
    if given == dtype or given.kind == dtype.kind == "f":
        return dense(array, dtype)
    if dtype.kind == "f" and given.kind == "i" and not is_array(value):
        return dense(array, dtype)
    if given.kind in "iu" and dtype.kind == "i" and np.can_cast(given, dtype):
        return dense(array, dtype)
    return as_data(array)


def as_data(value: Any) -> Array:
    """In the nearest type that the library has."""
    array = as_numpy(value)
    name = _NEAREST_TYPES.get(array.dtype.name)
    if name is None:
        raise TypeError(f"expected an array of numbers, but its type is {array.dtype}")
    return dense(array, np.dtype(name))


_NEAREST_TYPES = {
    name: name
    for name in ("float16", "float32", "int8", "uint8", "int16", "int32", "int64", "bool")
} | {"float64": "float32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}

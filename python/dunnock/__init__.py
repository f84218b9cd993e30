"""A compiler and runtime for small neural networks.

>>> model = dunnock.from_torch(module, example)  # or dunnock.load("model.onnx")
>>> small = model.quantize("int8", data=samples)
>>> y = small(x)
>>> small.save("small.onnx")
"""

import importlib
from typing import TYPE_CHECKING

from dunnock._core import VERSION as __version__
from dunnock._core import available_isas, target_names
from dunnock._model import Model, load
from dunnock._options import Preprocessing
from dunnock._stream import Stream
from dunnock._torch import from_torch
from dunnock.errors import BudgetError, CheckError, DivergenceError, Error

if TYPE_CHECKING:
    from dunnock import reports
else:

    def __getattr__(name: str) -> object:
        """Making the reports' classes takes longer than loading and running a small model."""
        if name != "reports":
            raise AttributeError(f"module 'dunnock' has no attribute {name!r}")
        return importlib.import_module("dunnock.reports")


__all__ = [
    "BudgetError",
    "CheckError",
    "DivergenceError",
    "Error",
    "Model",
    "Preprocessing",
    "Stream",
    "__version__",
    "available_isas",
    "from_torch",
    "load",
    "reports",
    "target_names",
]

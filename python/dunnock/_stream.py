"""A model's state, carried from call to call."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from dunnock import _core
from dunnock._arrays import Array

if TYPE_CHECKING:
    from dunnock._model import Model


class Stream:
    """One signal on its way through a model, from `Model.stream`. Call it as you would the model,
    with one frame at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._core = _core.Stream(model._core)
        # A run lets go of the interpreter's lock.
        self._lock = threading.Lock()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        with self._lock:
            return self.model._call(self._core.run, inputs, named)

    def reset(self) -> None:
        """Makes the next call the first."""
        with self._lock:
            self._core.reset()

    @property
    def state(self) -> dict[str, Array]:
        """A copy of what the next call starts from, by name."""
        with self._lock:
            arrays = self._core.state()
        return {info.name: array for info, array in zip(self.model.state, arrays, strict=True)}

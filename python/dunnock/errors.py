"""The exceptions that dunnock raises."""

import re
from typing import Any

_FLAG = re.compile(
    r"(?<![^\s(])--(add-classes|bgr|classes|columns|data|epochs|hop|input|label-column|layout|loss"
    r"|max-drop|mean|new-task|original|plan|ram|rate|raw|replay|resize-to|resize|sample-rate"
    r"|samples|shape|spare-classes|std|steps|target|to)(?![\w-])( (?=-?\d|[A-Z]{2}))?"
)
_SIZE_FLAGS = re.compile(r"with --shape .*")
_SHAPE = re.compile(r"--shape (.+?)=([\dN,]+)(?= --|, or|$)")


def _as_with_sizes(flags: re.Match[str]) -> str:
    found = _SHAPE.findall(flags[0])
    shapes = ", ".join(f"{name!r}: [{sizes.rstrip(',')}]" for name, sizes in found)
    return f"with model.with_sizes({{{shapes}}})"


def in_python_terms(message: str) -> str:
    """The library names settings by their flags, which are keywords here."""
    message = _SIZE_FLAGS.sub(_as_with_sizes, message)
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_") + "=", message)


class Error(ValueError):
    """Input that dunnock refuses. The message says what was found and what to do about it."""

    def __str__(self) -> str:
        return in_python_terms(str(self.args[0]))


class BudgetError(Error):
    """A model does not fit in the RAM that was given. `least_bytes` would do."""

    def __init__(self, message: str, least_bytes: int) -> None:
        super().__init__(message, least_bytes)
        self.least_bytes = least_bytes


class DivergenceError(Error):
    """In training, the loss grew instead of falling."""


class CheckError(Error):
    """The work was done but failed a check. `result` is what would have been returned."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message, result)
        self.result = result

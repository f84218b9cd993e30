"""Keywords that several of a model's methods take, as the library's options."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

from dunnock import _core
from dunnock._arrays import as_numpy
from dunnock.errors import Error

if TYPE_CHECKING:
    from dunnock.reports import TrainingPlan

StrPath: TypeAlias = str | os.PathLike[str]
#: Bytes, or text such as "64K".
Size: TypeAlias = int | str
InputMode: TypeAlias = Literal["whole", "rows"]
Loss: TypeAlias = Literal["cross-entropy", "mse", "reconstruct"]
#: Hears the name of a stage, how much of it is done, and its total.
Progress: TypeAlias = Callable[[str, int, int], object]


class Preprocessing(TypedDict, total=False):
    """How a sample becomes an input, and what the outputs are called. The keys are the command
    line's flags. Values become `(value - mean) / std`, where pixels are 0..255."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    resize: Literal["crop", "squash", "none"]
    resize_to: int
    bgr: bool
    layout: Literal["nchw", "nhwc"]
    raw: str
    hop: int
    sample_rate: int
    columns: Sequence[str | int]
    label_column: str | int
    classes: Sequence[str] | StrPath


def preprocessing_of(keywords: Mapping[str, Any]) -> _core.Preprocessing:
    settings: dict[str, str | list[str]] = {}
    for name, value in keywords.items():
        if name not in Preprocessing.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is not None:
            settings[name.replace("_", "-")] = _setting(name, value)
    return _core.Preprocessing(settings)


def _setting(name: str, value: Any) -> str | list[str]:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if name in ("classes", "columns"):
        return [str(item) for item in value]
    return ",".join(map(str, as_numpy(value).ravel().tolist()))


def stored_preprocessing(model: _core.Model) -> Preprocessing:
    def numbers(text: str) -> tuple[float, ...]:
        return tuple(map(float, text.split(",")))

    parsers: dict[str, Callable[[str], object]] = {
        "mean": numbers,
        "std": numbers,
        "resize_to": int,
        "hop": int,
        "sample_rate": int,
        "bgr": lambda text: text == "true",
    }
    settings = {name.replace("-", "_"): value for name, value in model.settings().items()}
    stored = {
        name: parsers[name](value) if name in parsers else value
        for name, value in settings.items()
        if name in Preprocessing.__annotations__
    }
    return cast(Preprocessing, stored)


def target_of(name: str, ram: Size | None, input: InputMode, for_host: str = "") -> _core.Target:
    if input not in ("whole", "rows"):
        raise Error(f"input is 'whole' or 'rows', but not {input!r}")
    name = for_host if name.lower() == "host" else name.lower()
    return _core.Target(name, None if ram is None else str(ram), input == "rows")


def target_unless_host(name: str | None, ram: Size | None, input: InputMode) -> _core.Target | None:
    if name is not None and name.lower() != "host":
        return target_of(name, ram, input)
    if ram is not None or input != "whole":
        raise Error("ram and input are for a microcontroller; name one, as in target='cortex-m7'")
    return None


def plan_of(plan: TrainingPlan | StrPath | None) -> _core.TrainingPlan | None:
    if plan is None:
        return None
    if isinstance(plan, str | os.PathLike):
        return _core.TrainingPlan.load(plan)
    if unknown := set(plan) - {"biases_from", "weights"}:
        raise Error(f"a plan has 'biases_from' and 'weights', but not {sorted(unknown)}")
    return _core.TrainingPlan(plan.get("biases_from") or "", plan.get("weights", {}))

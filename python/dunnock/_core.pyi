from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

from dunnock import reports
from dunnock._arrays import Array
from dunnock._options import Progress, StrPath

VERSION: str
MAX_ELEMENTS: int

def available_isas() -> tuple[str, ...]: ...
def target_names() -> tuple[str, ...]: ...

class RunOptions:
    def __init__(self, threads: int, isa: str | None, /) -> None: ...

class Preprocessing:
    def __init__(self, settings: dict[str, str | list[str]], /) -> None: ...

class Target:
    def __init__(self, name: str, ram: str | None, input_by_rows: bool, /) -> None: ...

class Model:
    @staticmethod
    def load(path: StrPath, options: RunOptions, /) -> Model: ...
    @staticmethod
    def from_bytes(contents: bytes, options: RunOptions, /) -> Model: ...
    def save(self, path: StrPath, /) -> None: ...
    def to_onnx(self) -> bytes: ...
    def input_types(self) -> tuple[str, ...]: ...
    def inputs(self) -> tuple[reports.TensorInfo, ...]: ...
    def outputs(self) -> tuple[reports.TensorInfo, ...]: ...
    def threads(self) -> int: ...
    def isa(self) -> str | None: ...
    def settings(self) -> dict[str, Any]: ...
    def with_options(self, options: RunOptions, /) -> Model: ...
    def with_overrides(self, overrides: Preprocessing, /) -> Model: ...
    def for_one_sample(self) -> Model: ...
    def run(self, inputs: list[Array], /) -> list[Array]: ...

class Dataset:
    @staticmethod
    def open(path: StrPath, /) -> Dataset: ...
    @staticmethod
    def unlabelled(paths: Sequence[StrPath], /) -> Dataset: ...
    @staticmethod
    def from_arrays(arrays: dict[str, Array], /) -> Dataset: ...

class Samples:
    def __init__(self, model: Model, data: Dataset, overrides: Preprocessing, /) -> None: ...
    def notes(self) -> tuple[str, ...]: ...
    def split(self, name: str, seed: int, /) -> Samples: ...
    def choose(self, count: int, seed: int, /) -> Samples: ...

def quantize(
    model: Model,
    to: str,
    data: Dataset | None,
    preprocessing: Preprocessing,
    samples: int,
    seed: int,
    counts_loss: bool,
    progress: Progress | None,
) -> tuple[Model, reports.QuantizeReport, float]: ...
def inspect(model: Model, /) -> reports.Inspection: ...
def profile(
    model: Model,
    data: Dataset | None,
    preprocessing: Preprocessing,
    original: Model | None,
    to: str | None,
    samples: int,
    target: Target | None,
    title: str,
    path: StrPath | None,
    progress: Progress | None,
) -> reports.Profile: ...
def bench(model: Model, batch: int, seconds: float, steps: bool, /) -> reports.BenchReport: ...
def evaluate(
    model: Model, samples: Samples, threads: int, progress: Progress | None
) -> reports.Evaluation: ...
def predict(
    model: Model, samples: Samples, threads: int, progress: Progress | None
) -> list[Array]: ...

class VerifyOptions:
    def __init__(
        self,
        data: Samples | None,
        samples: int,
        seed: int,
        target: Target | None,
        progress: Progress | None,
    ) -> None: ...

def verify(model: Model, options: VerifyOptions, /) -> reports.VerifyReport: ...
def quantization_error(
    model: Model, options: VerifyOptions, /
) -> tuple[reports.LayerError, ...]: ...
def dump_test_vectors(
    model: Model, folder: StrPath, options: VerifyOptions, /
) -> tuple[Path, ...]: ...
def operator_model(
    name: str, shapes: Sequence[Sequence[int]], attributes: dict[str, list[float]], seed: int, /
) -> Model: ...
def inspect_firmware(model: Model, target: Target, /) -> reports.FirmwareReport: ...
def bench_firmware(model: Model, target: Target, /) -> reports.FirmwareReport: ...
def export_firmware(
    model: Model, target: Target, folder: StrPath, name: str, /
) -> reports.Export: ...

class Job(Enum):
    NEW_TASK = 0
    ADD_CLASSES = 2

class TrainingPlan:
    def __init__(self, biases_from: str, weights: dict[str, float], /) -> None: ...
    @staticmethod
    def load(path: StrPath, /) -> TrainingPlan: ...

class TrainOptions:
    preprocessing: Preprocessing
    job: Job | None
    replay: Dataset | None
    plan: TrainingPlan | None
    target: Target
    epochs: int | None
    steps: int | None
    rate: float | None
    accumulation: int
    flips: bool
    uses_qas: bool
    emulates: bool
    seed: int
    def __init__(self, loss: str, /) -> None: ...

class TrainableOptions:
    def __init__(
        self, loss: str, plan: TrainingPlan | None, accumulation: int, spare_classes: int, /
    ) -> None: ...

def export_trainable(
    model: Model, target: Target, options: TrainableOptions, folder: StrPath, name: str, /
) -> reports.Export: ...
def merge_checkpoint(model: Model, checkpoint: StrPath, /) -> tuple[Model, reports.MergeReport]: ...
def with_new_classes(model: Model, classes: Sequence[str], /) -> Model: ...
def inspect_training(
    model: Model, target: Target, loss: str, plan: TrainingPlan | None, /
) -> tuple[reports.TrainingRam, ...]: ...
def train(
    model: Model,
    data: Dataset,
    options: TrainOptions,
    on_epoch: Callable[[reports.Epoch], object] | None,
    progress: Progress | None,
    /,
) -> tuple[Model, reports.TrainReport]: ...

class Operand:
    @staticmethod
    def activation(size: int, low: float, high: float, /) -> Operand: ...
    @staticmethod
    def weights(channels: int, size_of_channel: int, /) -> Operand: ...
    @staticmethod
    def bias(channels: int, /) -> Operand: ...

def check_kernel(
    operands: Sequence[Operand],
    function: Callable[[list[Array]], Array],
    is_binary32: bool,
    kernel: Callable[[list[tuple[Array, Array, int]], float, int], Array],
    seed: int,
    values: int,
    same_encoding: bool,
    output_scale: float,
    output_zero_point: int,
    /,
) -> tuple[int, int, int, str, str]: ...

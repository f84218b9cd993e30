"""The model, with a method for each thing that the command line does."""

from __future__ import annotations

import operator
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from dunnock import _core
from dunnock._arrays import Array, as_input, is_tensor
from dunnock._data import Data, dataset_of
from dunnock._options import (
    InputMode,
    Loss,
    Preprocessing,
    Progress,
    Size,
    StrPath,
    plan_of,
    preprocessing_of,
    stored_preprocessing,
    target_of,
    target_unless_host,
)
from dunnock._stream import Stream
from dunnock.errors import CheckError, Error, in_python_terms

if TYPE_CHECKING:
    from pathlib import Path

    from typing_extensions import Unpack

    from dunnock import reports
    from dunnock._summary import Summary

_LAYERS_SHOWN = 16
#: Training on the host counts the RAM of this one.
_TRAINING_TARGET = "cortex-m7"


def load(
    source: StrPath | bytes,
    threads: int = 1,
    isa: str | None = None,
    **preprocessing: Unpack[Preprocessing],
) -> Model:
    """Reads an ONNX or TFLite file, or its contents. One call uses at most `threads`."""
    options = _core.RunOptions(threads, isa)
    if isinstance(source, bytes):
        model = Model(_core.Model.from_bytes(source, options))
    else:
        model = Model(_core.Model.load(source, options))
    return model.with_preprocessing(**preprocessing) if preprocessing else model


class Model:
    """A network that never changes, from `load` or `from_torch`. Threads may share one.

    `data` is a path, a list of files, an array or tensor `x`, a pair `(x, y)`, a dictionary by
    input name, or a DataLoader or other iterable of any of the last three.
    """

    def __init__(
        self,
        core: _core.Model,
        report: reports.ModelReport | None = None,
    ) -> None:
        if not isinstance(core, _core.Model):
            raise TypeError("a model comes from dunnock.load or dunnock.from_torch")
        self._core = core
        #: What `quantize`, `train` or `merge` found in making this model.
        self.report = report
        self._input_types = [np.dtype(name) for name in core.input_types()]

    @cached_property
    def inputs(self) -> tuple[reports.TensorInfo, ...]:
        return self._core.inputs()

    @cached_property
    def outputs(self) -> tuple[reports.TensorInfo, ...]:
        return self._core.outputs()

    @cached_property
    def state(self) -> tuple[reports.TensorInfo, ...]:
        """What a `stream()` carries from call to call."""
        return _core.state_of(self._core)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """The output, or a tuple of them: tensors if the first input is one, and else arrays.

        Axis 0 holds the samples. No preprocessing is applied; `predict` does that. Each call starts
        from the first state; a `stream()` goes on from the last.
        """
        return self._call(self._core.run, inputs, named)

    def stream(self) -> Stream:
        """Something to call for each frame of one signal, which keeps the model's state."""
        return Stream(self)

    def with_state(self, outputs_by_input: Mapping[str, str] | None = None) -> Model:
        """The model with these inputs as state, which starts at zero and takes these outputs next.

        By default each input but the first is paired with an output of its type and shape.
        """
        return Model(_core.with_state(self._core, dict(outputs_by_input or {})), self.report)

    def without_state(self) -> Model:
        """A model that gives what calling this one gives, and keeps nothing."""
        return Model(_core.without_state(self._core), self.report)

    def _call(
        self,
        run: Callable[[list[Array]], list[Array]],
        inputs: tuple[Any, ...],
        named: dict[str, Any],
    ) -> Any:
        if named or len(inputs) != len(self._input_types):
            inputs = self._in_order(inputs, named)
        outputs = run(list(map(as_input, inputs, self._input_types)))
        if inputs and type(inputs[0]) is not np.ndarray and is_tensor(inputs[0]):
            outputs = list(map(sys.modules["torch"].from_numpy, outputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def predict(
        self,
        data: Data,
        *,
        threads: int = 0,
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> Array | tuple[Array, ...]:
        """The outputs for samples such as image files, preprocessed as the model says."""
        files = [data] if isinstance(data, str | os.PathLike) else data
        core, samples = self._samples(files, preprocessing, _core.Model.with_sizes_to_run)
        outputs = _core.predict(core, samples, threads, progress)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def quantize(
        self,
        to: Literal["int8", "fp16", "int4"] = "int8",
        data: Data | None = None,
        *,
        samples: int = 256,
        seed: int = 0,
        max_drop: float | None = None,
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> Model:
        """A smaller model, whose `report` says what that cost.

        int8 calibrates on at most `samples` of the data; without data only its weights shrink.
        `max_drop` keeps the most sensitive layers in higher precision, to lose at most that many
        points, and raises CheckError if more are lost all the same.
        """
        if not isinstance(to, str):
            raise TypeError("the type comes first, as in quantize('int8', data=samples)")
        dataset = None if data is None else dataset_of(data, self.inputs)
        overrides = preprocessing_of(preprocessing)
        core, report, lost = _core.quantize(
            self._core, to, dataset, overrides, samples, seed, max_drop, progress
        )
        _warn(report.notes)
        result = Model(core, report)
        if report.misses_budget:
            raise CheckError(f"{lost:.2f} points were lost, and max_drop allows {max_drop}", result)
        return result

    def evaluate(
        self,
        data: Data,
        *,
        split: Literal["test", "all", "train", "held-out"] = "test",
        limit: int = sys.maxsize,
        seed: int = 0,
        threads: int = 0,
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> reports.Evaluation:
        """Scores a classifier on the test split, or on everything if there is only one split.

        Raises CheckError if another order of the classes would score far better.
        """
        model = self if self.has_free_sizes else Model(self._core.for_one_sample())
        core, samples = model._samples(data, preprocessing)
        result = _core.evaluate(
            core, samples.split(split, seed).choose(limit, seed), threads, progress
        )
        if result.better_order:
            raise CheckError(
                f"the classes seem to be in the wrong order: they score {result.accuracy:.1f}%, "
                f"and classes={list(result.better_order)} would score "
                f"{result.better_accuracy:.1f}%",
                result,
            )
        return result

    def verify(
        self,
        data: Data | None = None,
        *,
        samples: int = 4,
        seed: int = 0,
        target: str | None = None,
        ram: Size | None = None,
        input: InputMode = "whole",
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> reports.VerifyReport:
        """Compares every operator with the reference, on each instruction set of this machine or
        on an emulated `target`. Without data, inputs are generated."""
        core, chosen = self._test_samples(data, preprocessing)
        board = target_unless_host(target, ram, input)
        return _core.verify(core, _core.VerifyOptions(chosen, samples, seed, board, progress))

    def quantization_error(
        self, data: Data, *, samples: int = 4, seed: int = 0, **preprocessing: Unpack[Preprocessing]
    ) -> tuple[reports.LayerError, ...]:
        """What rounding the activations costs in each int8 layer."""
        core, chosen = self._test_samples(data, preprocessing)
        options = _core.VerifyOptions(chosen, samples, seed, None, None)
        return _core.quantization_error(core, options)

    def dump_test_vectors(
        self,
        folder: StrPath,
        data: Data | None = None,
        *,
        seed: int = 0,
        **preprocessing: Unpack[Preprocessing],
    ) -> tuple[Path, ...]:
        """Writes each int8 operator's operands and expected output, as .npz and as C."""
        core, chosen = self._test_samples(data, preprocessing)
        options = _core.VerifyOptions(chosen, 1, seed, None, None)
        return _core.dump_test_vectors(core, folder, options)

    def train(
        self,
        data: Data,
        *,
        ram: Size | None = None,
        plan: reports.TrainingPlan | StrPath | None = None,
        target: str = "cortex-m7",
        input: InputMode = "whole",
        loss: Loss = "cross-entropy",
        new_task: bool = False,
        add_classes: bool = False,
        replay: Data | None = None,
        epochs: int | None = None,
        steps: int | None = None,
        rate: float | None = None,
        accumulate: int = 1,
        flips: bool = True,
        qas: bool = True,
        emulate: bool = False,
        seed: int = 0,
        on_epoch: Callable[[reports.Epoch], object] | None = None,
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> Model:
        """An int8 model, fine-tuned in the arithmetic of `target` and within its `ram`.

        A float model is quantized first. Training stops early if `on_epoch` returns true.
        """
        if new_task and add_classes:
            raise Error("give new_task or add_classes, not both")
        options = _core.TrainOptions(loss)
        options.preprocessing = preprocessing_of(preprocessing)
        options.target = target_of(target, ram, input, for_host=_TRAINING_TARGET)
        options.plan = plan_of(plan)
        if new_task or add_classes:
            options.job = _core.Job.NEW_TASK if new_task else _core.Job.ADD_CLASSES
        options.replay = None if replay is None else dataset_of(replay, self.inputs)
        options.epochs, options.steps, options.rate, options.seed = epochs, steps, rate, seed
        options.accumulation, options.flips, options.uses_qas = accumulate, flips, qas
        options.emulates = emulate
        dataset = dataset_of(data, self.inputs)
        core, report = _core.train(self._core, dataset, options, on_epoch, progress)
        _warn(report.notes)
        return Model(core, report)

    def save(self, path: StrPath) -> None:
        """Writes one standard ONNX file, with the preprocessing and the classes."""
        if not os.fspath(path).lower().endswith(".onnx"):
            raise Error(f"{path}: models are saved as ONNX, so end the name in .onnx")
        self._core.save(path)

    def to_onnx(self) -> bytes:
        """The bytes that `save` writes."""
        return self._core.to_onnx()

    def export(
        self,
        folder: StrPath,
        target: str,
        *,
        ram: Size | None = None,
        input: InputMode = "whole",
        name: str = "model",
        trainable: bool = False,
        plan: reports.TrainingPlan | StrPath | None = None,
        loss: Loss = "cross-entropy",
        accumulate: int = 1,
        spare_classes: int = 0,
    ) -> reports.Export:
        """Writes the model as sources for a microcontroller, with `name` for their prefix.

        With `trainable`, the firmware also learns, as the keywords after that say.
        """
        board = target_of(target, ram, input, for_host="portable")
        if trainable:
            options = _core.TrainableOptions(loss, plan_of(plan), accumulate, spare_classes)
            return _core.export_trainable(self._core, board, options, folder, name)
        if (plan, loss, accumulate, spare_classes) != (None, "cross-entropy", 1, 0):
            raise Error("plan, loss, accumulate and spare_classes go with trainable=True")
        result = _core.export_firmware(self._core, board, folder, name)
        _warn(result.notes)
        return result

    def merge(self, checkpoint: StrPath) -> Model:
        """This exported model with what a device has learned, from a copy of its flash."""
        return Model(*_core.merge_checkpoint(self._core, checkpoint))

    @overload
    def inspect(self) -> reports.Inspection: ...
    @overload
    def inspect(
        self, target: str, *, ram: Size | None = None, input: InputMode = "whole"
    ) -> reports.FirmwareReport: ...
    def inspect(
        self, target: str | None = None, *, ram: Size | None = None, input: InputMode = "whole"
    ) -> reports.Inspection | reports.FirmwareReport:
        """The layers with their work and memory, here or on a microcontroller."""
        board = target_unless_host(target, ram, input)
        return _core.inspect_firmware(self._core, board) if board else _core.inspect(self._core)

    def profile(
        self,
        data: Data | None = None,
        *,
        html: StrPath | None = None,
        title: str = "Model",
        original: Model | None = None,
        to: Literal["int8", "fp16", "int4"] | None = None,
        samples: int = 32,
        target: str | None = None,
        ram: Size | None = None,
        input: InputMode = "whole",
        progress: Progress | None = None,
        **preprocessing: Unpack[Preprocessing],
    ) -> reports.Profile:
        """Each layer's time, size, RAM and error, and a page of charts, which `html` gets.

        Errors need data. They are against the float `original` or, for a float model, those that
        quantizing it `to` a type would bring.
        """
        return _core.profile(
            self._core,
            None if data is None else dataset_of(data, self.inputs),
            preprocessing_of(preprocessing),
            None if original is None else original._core,
            to,
            samples,
            target_unless_host(target, ram, input),
            title,
            html,
            progress,
        )

    def inspect_training(
        self,
        target: str = "cortex-m7",
        *,
        plan: reports.TrainingPlan | StrPath | None = None,
        new_classes: int = 0,
        loss: Loss = "cross-entropy",
        input: InputMode = "whole",
    ) -> tuple[reports.TrainingRam, ...]:
        """The RAM of a training step after each way of saving it. The firmware needs the last."""
        board = target_of(target, None, input, for_host=_TRAINING_TARGET)
        return _core.inspect_training(self._core, board, loss, plan_of(plan), new_classes)

    @overload
    def bench(
        self, *, batch: int = 0, seconds: float = 1, steps: bool = False
    ) -> reports.BenchReport: ...
    @overload
    def bench(
        self, target: str, *, ram: Size | None = None, input: InputMode = "whole"
    ) -> reports.FirmwareReport: ...
    def bench(
        self,
        target: str | None = None,
        *,
        ram: Size | None = None,
        input: InputMode = "whole",
        batch: int = 0,
        seconds: float = 1,
        steps: bool = False,
    ) -> reports.BenchReport | reports.FirmwareReport:
        """Times a run, and with `steps` each kernel call. On an emulated `target`, it counts the
        instructions of a run and measures RAM and flash."""
        if board := target_unless_host(target, ram, input):
            if batch > 1:
                raise Error(f"batch is for the host, and not for {target}")
            return _core.bench_firmware(self._core, board)
        return _core.bench(self._core, batch, seconds, steps)

    @property
    def preprocessing(self) -> Preprocessing:
        """What the model stores."""
        return stored_preprocessing(self._core)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of a classifier's outputs, if the model stores them."""
        return tuple(self._core.settings().get("classes", ()))

    def with_preprocessing(self, **preprocessing: Unpack[Preprocessing]) -> Model:
        """The model with these settings stored over its own."""
        return Model(self._core.with_overrides(preprocessing_of(preprocessing)), self.report)

    @property
    def has_free_sizes(self) -> bool:
        """Whether an input has a size of -1. A call takes such sizes from its inputs."""
        return self._core.has_free_sizes()

    def with_sizes(
        self,
        shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        dim: Mapping[str, int] | None = None,
    ) -> Model:
        """The model with free sizes fixed: by the `shape` of its input, or of each input by name,
        or by the names that the file gives the sizes."""
        by_name = shape if isinstance(shape, Mapping) else {} if shape is None else {"": shape}
        shapes = {name: list(map(operator.index, sizes)) for name, sizes in by_name.items()}
        dims = {name: operator.index(size) for name, size in (dim or {}).items()}
        return Model(self._core.with_sizes(shapes, dims), self.report)

    def with_options(self, *, threads: int | None = None, isa: str | None = None) -> Model:
        """The model with other threads, or on another of `available_isas()`."""
        threads = self._core.threads() if threads is None else threads
        options = _core.RunOptions(threads, isa or self._core.isa())
        return Model(self._core.with_options(options), self.report)

    def summary(self) -> Summary:
        """What the model itself shows, with every layer."""
        return self._summary()

    def __repr__(self) -> str:
        if self.has_free_sizes:
            shapes = ", ".join(f"{info.name}{list(info.shape)}" for info in self.inputs)
            return f"<dunnock.Model with free sizes: {shapes}>"
        return repr(self._summary(_LAYERS_SHOWN))

    def _repr_html_(self) -> str | None:
        return None if self.has_free_sizes else self._summary(_LAYERS_SHOWN)._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_onnx(), self._core.threads()), {"report": self.report}

    def _summary(self, *layers_shown: int) -> Summary:
        # Like the reports that it needs, it is slow to import.
        from dunnock._summary import Summary

        return Summary(self, *layers_shown)

    def _in_order(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = [info.name for info in self.inputs]
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            raise Error(
                f"the model's inputs are {names}, but it was given {len(inputs)} by position and "
                f"{list(named) or 'none'} by name"
            )
        return (*inputs, *(named[name] for name in names[len(inputs) :]))

    def _samples(
        self,
        data: Data,
        preprocessing: Preprocessing,
        sized: Callable[[_core.Model, _core.Dataset], _core.Model] = _core.Model.with_sizes_of,
    ) -> tuple[_core.Model, _core.Samples]:
        """The model at the sizes of the data, and the samples for it."""
        overrides = preprocessing_of(preprocessing)
        dataset = dataset_of(data, self.inputs)
        core = sized(self._core, dataset)
        samples = _core.Samples(core, dataset, overrides)
        _warn(samples.notes())
        return core, samples

    def _test_samples(
        self, data: Data | None, preprocessing: Preprocessing
    ) -> tuple[_core.Model, _core.Samples | None]:
        if data is None:
            return self._core, None
        core, samples = self._samples(data, preprocessing)
        return core, samples.split("test", 0)


def _warn(notes: tuple[str, ...]) -> None:
    """At the user's own line."""
    depth = 1
    while sys._getframe(depth - 1).f_globals is globals():
        depth += 1
    for note in notes:
        warnings.warn(in_python_terms(note), stacklevel=depth)

"""Captures a PyTorch module through PyTorch's ONNX exporter."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dunnock._model import Model, load
from dunnock._options import Preprocessing, preprocessing_of
from dunnock.errors import Error

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack


def from_torch(
    module: torch.nn.Module,
    example: Any,
    *,
    threads: int = 1,
    isa: str | None = None,
    **preprocessing: Unpack[Preprocessing],
) -> Model:
    """The module as it computes in evaluation mode, for any batch size. The module is unchanged.

    `example` is an input with its batch axis, or a tuple of them. Only its shapes and types count.
    """
    for package in ("torch", "onnxscript"):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"from_torch needs {package}: pip install 'dunnock[torch]'")
    import torch

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(module)}")
    # A mistake in these should not wait for the exporter.
    preprocessing_of(preprocessing)
    several = example if isinstance(example, tuple | list) else [example]
    inputs = tuple(torch.as_tensor(value).detach() for value in several)
    with _evaluating(module):
        _try_example(module, inputs)
        contents = _exported(module, inputs)
    return load(contents, threads=threads, isa=isa, **preprocessing)


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, is_training in modes:
            part.training = is_training


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own insides, and of optional packages that it lacks."""
    import logging  # PyTorch has by now, and nobody else should wait for it.

    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _try_example(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """PyTorch's own message is far clearer than what its exporter makes of it. The run also gives
    lazy modules their weights."""
    import torch

    try:
        with torch.no_grad():
            module(*(value.clone() for value in inputs))
    except Exception as error:
        raise Error(f"the module does not run on the example: {error}") from error


def _has_time_on_axis_0(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> bool:
    """A recurrent layer without `batch_first` takes the steps there, unless the module turns its
    input. Copies of one sample would give as many equal outputs."""
    import torch

    layers = [part for part in module.modules() if isinstance(part, torch.nn.RNNBase)]
    if all(layer.batch_first for layer in layers):
        return False
    for count in (2, 3):
        with torch.no_grad():
            output = module(*(torch.cat([x[:1]] * count) if x.ndim else x for x in inputs))
        while isinstance(output, tuple | list):
            output = output[0]
        if not torch.is_tensor(output) or output.shape[:1] != (count,):
            return True
        if not torch.allclose(output[0], output[-1], atol=1e-6):
            return True
    return False


def _exported(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> bytes:
    import torch

    # The exporter takes a size of 1 for a constant.
    pairs = tuple(torch.cat([value[:1], value[:1]]) if value.ndim else value for value in inputs)
    batch = torch.export.Dim("batch")
    shapes = torch.export.ShapesCollection()
    for value in pairs:
        if value.ndim:
            shapes[value] = {0: batch}
    try:
        _try_example(module, pairs)
        is_free = not _has_time_on_axis_0(module, inputs)
    except Error:
        # It has its batch size built in, as by view(1, -1).
        is_free = False
    arguments = pairs if is_free else inputs
    free_axes = shapes.dynamic_shapes(module, pairs) if is_free else None

    try:
        with _quiet():
            program = torch.onnx.export(
                module, arguments, dynamo=True, dynamic_shapes=free_axes, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Error(f"PyTorch cannot export the module: {reason}") from error
    outputs = program.model.graph.outputs
    for number, output in enumerate(outputs):
        if not output.is_graph_input():
            output.name = "output" if len(outputs) == 1 else f"output{number}"
    return bytes(program.model_proto.SerializeToString())

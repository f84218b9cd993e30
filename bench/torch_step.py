"""A PyTorch training step of a model that dunnock saved. Needs `pip install torch`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx_forms import inputs_of, shape_of
from torch.nn import functional

Function = Callable[..., Any]


def version() -> str:
    return str(torch.__version__).split("+")[0]


def function_of(node: onnx.NodeProto, constants: dict[str, Any]) -> Function:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Conv":
        pads = attributes.get("pads", [0] * 4)
        if pads[:2] != pads[2:]:
            raise SystemExit(f"{node.name}: this benchmark takes only symmetric padding")
        stride, groups = attributes.get("strides", 1), attributes.get("group", 1)
        return partial(functional.conv2d, stride=stride, padding=pads[:2], groups=groups)
    if node.op_type == "QuantizeLinear":
        # Codes that start at zero stand for a ReLU6.
        zero = constants[node.input[2]]
        if zero == np.iinfo(zero.dtype).min:
            return partial(functional.relu6, inplace=True)
    if node.op_type in ("QuantizeLinear", "DequantizeLinear", "Identity", "Softmax"):
        return lambda x: x
    functions: dict[str, Function] = {
        "Add": torch.add,
        "Gemm": functional.linear,
        "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
        "Reshape": lambda x: x.flatten(1),
    }
    if node.op_type not in functions:
        raise SystemExit(f"{node.name}: this benchmark has no PyTorch form of {node.op_type}")
    return functions[node.op_type]


class TorchStep:
    """Eager float32 with no batch norm, channels last, and fused SGD. Frozen layers need no
    gradient. Where a plan trains a share of a layer's weights, this trains all of them."""

    def __init__(self, path: Path, biases_from: int, weights: set[int]) -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.graph = onnx.load(path).graph
        self.input = inputs_of(self.graph)[0]
        constants = {each.name: numpy_helper.to_array(each) for each in self.graph.initializer}
        self.tensors: dict[str, Any] = {}
        self.steps: list[tuple[Function, list[str], str]] = []
        for node in self.graph.node:
            if node.op_type == "DequantizeLinear" and node.input[0] in constants:
                codes, scales = constants[node.input[0]], constants[node.input[1]]
                tensor = torch.from_numpy((codes.T * scales).T.astype(np.float32, order="C"))
                self.tensors[node.output[0]] = self.channels_last(tensor)
            else:
                inputs = [name for name in node.input if name not in constants]
                self.steps.append((function_of(node, constants), inputs, node.output[0]))

        layers = [node for node in self.graph.node if node.op_type in ("Conv", "Gemm")]
        weights = weights | {len(layers) - 1}
        names = [layers[i].input[1] for i in weights]
        names += [
            each.input[2] for i, each in enumerate(layers) if i >= biases_from or i in weights
        ]
        trained = [self.tensors[name].requires_grad_() for name in names]
        self.optimizer = torch.optim.SGD(trained, lr=1e-5, fused=True)

    @staticmethod
    def channels_last(tensor: Any) -> Any:
        return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor

    def forward(self, x: Any) -> Any:
        values = {**self.tensors, self.input.name: x}
        for function, inputs, output in self.steps:
            values[output] = function(*(values[name] for name in inputs))
        return values[self.graph.output[0].name]

    def microseconds(self, batch: int) -> float:
        """The fastest of some steps."""
        x = self.channels_last(torch.randn(batch, *shape_of(self.input)[1:]))
        labels = torch.zeros(batch, dtype=torch.long)
        times = []
        for _ in range(5 + 64 // batch):
            start = time.perf_counter()
            self.optimizer.zero_grad()
            functional.cross_entropy(self.forward(x), labels).backward()
            self.optimizer.step()
            times.append(time.perf_counter() - start)
        return 1e6 * min(times)

"""Rewrites of an ONNX model that keep its results and let a runtime run it faster."""

import copy
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]


def constants_of(graph: onnx.GraphProto) -> dict[str, Array]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old opsets list the weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    return [size.dim_value for size in value.type.tensor_type.shape.dim]


def with_static_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Sets each free size of the inputs to 1, and infers every other shape from them."""
    model = copy.deepcopy(model)
    for value in inputs_of(model.graph):
        for size in value.type.tensor_type.shape.dim:
            size.dim_value = max(size.dim_value, 1)
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def flip_sign_bit(codes: Array) -> Array:
    """int8 codes as the uint8 codes 128 above them, and back."""
    flipped: Array = codes.view(np.uint8) ^ np.uint8(0x80)
    return flipped if codes.dtype == np.int8 else flipped.view(np.int8)


def with_uint8_activations(model: onnx.ModelProto) -> onnx.ModelProto:
    """Moves int8 activations, inputs and outputs included, up by 128. Weights stay int8."""
    model = copy.deepcopy(model)
    graph = model.graph
    constants = constants_of(graph)
    moved = {}
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and len(node.input) == 3:
            codes, _, zero_point = node.input
            if codes not in constants and constants[zero_point].dtype == np.int8:
                node.input[2] = f"{zero_point}/uint8"
                moved[node.input[2]] = flip_sign_bit(constants[zero_point])
    for name, zero in moved.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(zero), name))
    for value in (*inputs_of(graph), *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == onnx.TensorProto.INT8:
            value.type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return model

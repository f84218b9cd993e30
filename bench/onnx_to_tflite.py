"""Writes a convolutional network or MLP, float or 8-bit QDQ, as the TFLite file of the same graph.

It comes out as LiteRT's converter would leave it: channels last, inputs and outputs included, with
clamps fused and quantization folded into the operators.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx_forms import Array, constants_of, flip_sign_bit, inputs_of, shape_of
from tflite_writer import Encoding, Tensor, Writer

CHANNELS_LAST = (0, 2, 3, 1)
CHANNELS_FIRST = (0, 3, 1, 2)
CLAMPS = {(0, np.inf): "RELU", (0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}
GATE = Encoding((1 / 256,), (-128,))
UNARY = {"Tanh": "TANH", "HardSwish": "HARD_SWISH"}
# Operators whose output has their input's encoding where the model gives it no other.
MOVES = ("Flatten", "Reshape", "MaxPool")


def require(condition: object, node: onnx.NodeProto) -> None:
    if not condition:
        raise NotImplementedError(f"no TFLite form for this {node.op_type}")


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (onnx.helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def channels_last(shape: list[int]) -> list[int]:
    return [shape[axis] for axis in CHANNELS_LAST] if len(shape) == 4 else shape


def signed(codes: Array) -> Array:
    return flip_sign_bit(codes) if codes.dtype == np.uint8 else codes


class Converter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.writer = Writer()
        self.constants = constants_of(graph)
        self.encodings: dict[str, Encoding] = {}  # Of the constants.
        self.tensors: dict[str, Tensor] = {}
        values = (*graph.input, *graph.value_info, *graph.output)
        self.shapes = {value.name: shape_of(value) for value in values}
        self.readers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)

    def encoding(self, node: onnx.NodeProto) -> Encoding:
        scales = self.constants[node.input[1]].ravel()
        require(len(node.input) > 2 or node.op_type == "DequantizeLinear", node)
        zero_points = signed(self.constants[node.input[2]]) if len(node.input) > 2 else 0 * scales
        return Encoding(tuple(scales.tolist()), tuple(map(int, zero_points.ravel())))

    def only_reader(self, name: str, *op_types: str) -> onnx.NodeProto | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and readers[0].op_type in op_types else None

    def clamp(self, node: onnx.NodeProto) -> str:
        bounds = [attribute(node, "min", 0 if node.op_type == "Relu" else -np.inf)]
        bounds.append(attribute(node, "max", np.inf))
        for index, name in enumerate(node.input[1:]):
            bounds[index] = self.constants[name].item() if name else bounds[index]
        require(tuple(bounds) in CLAMPS, node)
        return CLAMPS[bounds[0], bounds[1]]

    def emit(self, node: onnx.NodeProto, name: str, inputs: list[Tensor], options: Any) -> None:
        """Adds the operator, with the clamp and the quantization that follow the node."""
        result = node.output[0]
        clamp = self.only_reader(result, "Relu", "Clip")
        if clamp and hasattr(options, "fusedActivationFunction"):
            options.fusedActivationFunction = getattr(
                schema.ActivationFunctionType, self.clamp(clamp)
            )
            result = clamp.output[0]
        encoding = inputs[0].encoding
        if encoding and node.op_type not in MOVES:
            quantize = self.only_reader(result, "QuantizeLinear")
            require(quantize, node)
            encoding = quantize and self.encoding(quantize)
        self.tensors[result] = self.writer.activation(channels_last(self.shapes[result]), encoding)
        self.writer.operator(name, inputs, self.tensors[result], options)

    def recode(self, source: Tensor, encoding: Encoding | None) -> Tensor:
        if encoding == source.encoding:
            return source
        output = self.writer.activation(source.shape, encoding)
        self.writer.operator("QUANTIZE" if encoding else "DEQUANTIZE", [source], output)
        return output

    def window(self, node: onnx.NodeProto, kernel: list[int], options: Any) -> Tensor:
        """Sets the options' strides and padding. Pads the input itself if TFLite has no name for
        the padding: XNNPACK fuses that into a convolution."""
        source = self.tensors[node.input[0]]
        require(len(kernel) == 2 and set(attribute(node, "dilations", [1])) == {1}, node)
        require(attribute(node, "auto_pad", b"NOTSET") != b"SAME_LOWER", node)
        options.strideH, options.strideW = strides = attribute(node, "strides", [1, 1])
        size = np.array(source.shape[1:3])
        total = np.maximum((size - 1) // strides * strides + kernel - size, 0)
        same = [*(total // 2), *(total - total // 2)]
        is_same = attribute(node, "auto_pad") == b"SAME_UPPER"
        top, left, bottom, right = pads = same if is_same else attribute(node, "pads", [0] * 4)
        rounds = np.any((size + pads[:2] + pads[2:] - kernel) % strides)
        require(not (rounds and attribute(node, "ceil_mode")), node)
        options.padding = schema.Padding.SAME if pads == same else schema.Padding.VALID
        if pads == same or not any(pads):
            return source
        margins = np.array([[0, 0], [top, bottom], [left, right], [0, 0]])
        padded = self.writer.activation((source.shape + margins.sum(1)).tolist(), source.encoding)
        self.writer.operator("PAD", [source, self.writer.integers(margins)], padded)
        return padded

    def parameters(self, node: onnx.NodeProto, weights: Array, axis: int) -> list[Tensor]:
        """The weights, whose output channels lie along `axis`, and the bias."""
        source, encoding = self.tensors[node.input[0]].encoding, self.encodings.get(node.input[1])
        require(bool(source) == bool(encoding), node)
        bias = np.zeros(weights.shape[axis], np.int32 if encoding else np.float32)
        if len(node.input) > 2:
            require(self.constants[node.input[2]].dtype == bias.dtype, node)
            bias += self.constants[node.input[2]].ravel()
        sums = None
        if source and encoding:
            scales = tuple(source.scales[0] * scale for scale in encoding.scales)
            sums = Encoding(scales, (0,) * len(scales))
        return [self.writer.constant(weights, encoding, axis), self.writer.constant(bias, sums)]

    def conv(self, node: onnx.NodeProto) -> None:
        weights, groups = self.constants[node.input[1]], attribute(node, "group", 1)
        is_depthwise = groups > 1 and weights.shape[1] == 1
        options = schema.Conv2DOptionsT()
        if is_depthwise:
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=len(weights) // groups)
        source = self.window(node, list(weights.shape[2:]), options)
        weights = weights.transpose((1, 2, 3, 0) if is_depthwise else CHANNELS_LAST)
        inputs = [source, *self.parameters(node, weights, 3 if is_depthwise else 0)]
        self.emit(node, "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D", inputs, options)

    def dense(self, node: onnx.NodeProto) -> None:
        weights = self.constants[node.input[1]]
        weights = weights if attribute(node, "transB") else weights.T
        inputs = [self.tensors[node.input[0]], *self.parameters(node, weights, 0)]
        self.emit(node, "FULLY_CONNECTED", inputs, schema.FullyConnectedOptionsT(keepNumDims=True))

    def pool(self, node: onnx.NodeProto) -> None:
        kernel, options = attribute(node, "kernel_shape"), schema.Pool2DOptionsT()
        source = self.window(node, kernel, options)
        options.filterHeight, options.filterWidth = kernel
        name = "MAX_POOL_2D" if node.op_type == "MaxPool" else "AVERAGE_POOL_2D"
        self.emit(node, name, [source], options)

    def global_mean(self, node: onnx.NodeProto) -> None:
        source, shape = self.tensors[node.input[0]], self.shapes[node.output[0]]
        require(len(source.shape) == 4 and np.prod(shape[1:]) == shape[1] == source.shape[3], node)
        options = schema.ReducerOptionsT(keepDims=len(shape) == 4)
        self.emit(node, "MEAN", [source, self.writer.integers([1, 2])], options)

    def reshape(self, node: onnx.NodeProto) -> None:
        source, shape = self.tensors[node.input[0]], self.shapes[node.output[0]]
        require(len(shape) != 4 or shape[1] == 1 or shape[2:] == [1, 1], node)
        if len(source.shape) == 4 and source.shape[1:3] != [1, 1]:
            planes = self.writer.activation(self.shapes[node.input[0]], source.encoding)
            self.writer.operator(
                "TRANSPOSE", [source, self.writer.integers(CHANNELS_FIRST)], planes
            )
            source = planes
        self.emit(node, "RESHAPE", [source, self.writer.integers(channels_last(shape))], None)

    def gate(self, node: onnx.NodeProto) -> None:
        """In int8, TFLite's sigmoid has one encoding, and its hard sigmoid is two operators."""
        source = self.tensors[node.input[0]]
        result = self.writer.activation(source.shape, source.encoding and GATE)
        self.tensors[node.output[0]] = result
        if node.op_type == "Sigmoid":
            self.writer.operator("LOGISTIC", [source], result)
            return
        require(np.isclose(attribute(node, "alpha", 0), 1 / 6), node)

        def scalar(value: float) -> Tensor:
            if source.encoding:
                return self.writer.constant(
                    np.array([127], np.int8), Encoding((value / 127,), (0,))
                )
            return self.writer.constant(np.array([value], np.float32), None)

        up_to_6 = source.encoding and Encoding((6 / 255,), (-128,))
        shifted = self.writer.activation(source.shape, up_to_6)
        clamp = schema.AddOptionsT(schema.ActivationFunctionType.RELU6)
        self.writer.operator("ADD", [source, scalar(3)], shifted, clamp)
        self.writer.operator("MUL", [shifted, scalar(1 / 6)], result, schema.MulOptionsT())

    def operand(self, name: str, rank: int) -> Tensor:
        if name not in self.constants:
            return self.tensors[name]
        values = np.array(self.constants[name], ndmin=rank)
        values = values.transpose(CHANNELS_LAST) if rank == 4 else values
        return self.writer.constant(values, self.encodings.get(name))

    def convert(self, node: onnx.NodeProto) -> None:
        result = node.output[0]
        if result in self.tensors or result in self.constants:
            return
        rank = len(self.shapes.get(result, []))
        match node.op_type:
            case "DequantizeLinear" if node.input[0] in self.constants:
                self.constants[result] = signed(self.constants[node.input[0]])
                self.encodings[result] = self.encoding(node)
            case "DequantizeLinear":
                self.tensors[result] = self.tensors[node.input[0]]
            case "QuantizeLinear":
                self.tensors[result] = self.recode(self.tensors[node.input[0]], self.encoding(node))
            case "Identity" if node.input[0] in self.constants:
                self.constants[result] = self.constants[node.input[0]]
            case "Sigmoid" | "HardSigmoid":
                self.gate(node)
            case "Conv":
                self.conv(node)
            case "Gemm" | "MatMul" if node.input[1] in self.constants:
                self.dense(node)
            case "MaxPool" | "AveragePool":
                self.pool(node)
            case "GlobalAveragePool" | "ReduceMean":
                self.global_mean(node)
            case "Reshape" if node.input[0] in self.constants:
                self.constants[result] = self.constants[node.input[0]].reshape(self.shapes[result])
            case "Flatten" | "Reshape":
                self.reshape(node)
            case "Add" | "Sub" | "Mul":
                options = getattr(schema, f"{node.op_type}OptionsT")()
                inputs = [self.operand(name, rank) for name in node.input]
                self.emit(node, node.op_type.upper(), inputs, options)
            case "Concat":
                axis = attribute(node, "axis")
                options = schema.ConcatenationOptionsT(CHANNELS_FIRST[axis] if rank == 4 else axis)
                inputs = [self.operand(name, rank) for name in node.input]
                self.emit(node, "CONCATENATION", inputs, options)
            case "Softmax" if rank == 2:
                self.emit(node, "SOFTMAX", [self.tensors[node.input[0]]], schema.SoftmaxOptionsT(1))
            case "Relu" | "Clip":
                self.emit(node, self.clamp(node), [self.tensors[node.input[0]]], None)
            case _:
                require(node.op_type in UNARY, node)
                self.emit(node, UNARY[node.op_type], [self.tensors[node.input[0]]], None)


def onnx_to_tflite(model: onnx.ModelProto) -> bytes:
    """The model has static shapes, and float inputs and outputs. Raises NotImplementedError for an
    operator that is not covered."""
    converter = Converter(model.graph)
    inputs = {
        value.name: converter.writer.activation(channels_last(shape_of(value)), None)
        for value in inputs_of(model.graph)
    }
    converter.tensors |= inputs
    for node in model.graph.node:
        converter.convert(node)
    outputs = {
        value.name: converter.recode(converter.tensors[value.name], None)
        for value in model.graph.output
    }
    return converter.writer.finish(inputs, outputs)

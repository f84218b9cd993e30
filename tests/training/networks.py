"""Small float networks with random weights, written a layer at a time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Network:
    def __init__(self, shape, seed=0):
        self.shape = shape
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.constants = []

    def constant(self, value, dtype=np.float32):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, kind, *inputs, **attributes):
        name = f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def layer(self, kind, x, shape, **attributes):
        weights = self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        bias = self.random.normal(0, 0.1, shape[0])
        return self.op(kind, x, self.constant(weights), self.constant(bias), **attributes)

    def conv(self, x, inputs, outputs, size=1, group=1, **attributes):
        window = [size] * (len(self.shape) - 2)
        attributes.setdefault("pads", [size // 2] * 2 * len(window))
        return self.layer("Conv", x, [outputs, inputs // group, *window], group=group, **attributes)

    def dense(self, x, inputs, outputs):
        return self.layer("Gemm", x, [outputs, inputs], transB=1)

    def relu6(self, x):
        return self.op("Clip", x, self.constant(0), self.constant(6))

    def pooled(self, x):
        return self.op("Flatten", self.op("GlobalAveragePool", x))

    def save(self, path, outputs):
        """The last node gives the output, which is [1, outputs]."""
        self.nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, outputs])
        graph = helper.make_graph(self.nodes, "test", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)]), path)
        return path

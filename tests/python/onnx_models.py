"""Small ONNX models, made without PyTorch."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def onnx_bytes(nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` give float32 shapes by name."""

    def declared(shapes):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]

    tensors = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declared(inputs), declared(outputs), tensors)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


class Mlp:
    """Two dense layers. Calling it computes them in NumPy."""

    def __init__(self, inputs=8, hidden=16, outputs=3):
        random = np.random.default_rng(0)
        shapes = {
            "w0": (inputs, hidden),
            "b0": (hidden,),
            "w1": (hidden, outputs),
            "b1": (outputs,),
        }
        self.constants = {
            name: (random.normal(size=shape) / shape[0] ** 0.5).astype(np.float32)
            for name, shape in shapes.items()
        }

    def __call__(self, x):
        w0, b0, w1, b1 = self.constants.values()
        return np.maximum(x @ w0 + b0, 0) @ w1 + b1

    def onnx(self, batch="batch"):
        nodes = [
            helper.make_node("Gemm", ["features", "w0", "b0"], ["sums"]),
            helper.make_node("Relu", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w1", "b1"], ["scores"]),
        ]
        inputs = {"features": [batch, len(self.constants["w0"])]}
        outputs = {"scores": [batch, len(self.constants["b1"])]}
        return onnx_bytes(nodes, inputs, outputs, self.constants)


def subtractor():
    nodes = [
        helper.make_node("Sub", ["a", "b"], ["difference"]),
        helper.make_node("Relu", ["difference"], ["rectified"]),
    ]
    rows = ["batch", 2]
    return onnx_bytes(nodes, {"a": rows, "b": rows}, {"difference": rows, "rectified": rows})


def rows(count, width=8, seed=1):
    return np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)

"""Models small enough that a test can tell what they must answer."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map names to (dtype, shape)."""

    def declare(tensors):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in tensors.items()
        ]

    weights = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def echo(folder, shape, dtype=np.float32):
    """Its output is its input, which shows what a sample became."""
    node = helper.make_node("Identity", ["in"], ["out"])
    return save(folder / "echo.onnx", [node], {"in": (dtype, shape)}, {"out": (dtype, shape)})


def dense(folder, weights):
    nodes = [helper.make_node("MatMul", ["in", "w"], ["out"])]
    inputs = {"in": (np.float32, ["N", weights.shape[0]])}
    outputs = {"out": (np.float32, ["N", weights.shape[1]])}
    return save(folder / "dense.onnx", nodes, inputs, outputs, {"w": weights.astype(np.float32)})


def colour_classifier(folder, batch="N"):
    """Scores an 8x8 image as red, green or blue."""
    nodes = [
        helper.make_node("Conv", ["in", "w"], ["mixed"]),
        helper.make_node("GlobalAveragePool", ["mixed"], ["means"]),
        helper.make_node("Flatten", ["means"], ["out"]),
    ]
    inputs, outputs = {"in": (np.float32, [batch, 3, 8, 8])}, {"out": (np.float32, [batch, 3])}
    weights = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    return save(folder / "colours.onnx", nodes, inputs, outputs, {"w": weights})


def output_of(dunnock, model, *arguments):
    path = model.parent / "result.npz"
    dunnock("run", model, *arguments, "-o", path)
    return np.load(path)["out"]

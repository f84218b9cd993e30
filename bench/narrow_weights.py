"""Times MLPs at batch 1 with each type of weights, beside ONNX Runtime's MatMulNBits.

PYTHONPATH=build/python python bench/narrow_weights.py
"""

import itertools
import os
import statistics
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import dunnock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

SIZES = [(784, 512, 512, 128), (768, 3072, 768), (2048, 2048, 2048, 2048)]
BLOCK = 32
RANDOM = np.random.default_rng(0)


def mlp(sizes: tuple[int, ...], accuracy_level: int | None = None) -> bytes:
    """With an accuracy level, its products are MatMulNBits. Level 4 rounds activations to int8."""
    nodes, constants = [], {}
    for i, (depth, width) in enumerate(itertools.pairwise(sizes)):
        if accuracy_level is None:
            constants[f"w{i}"] = RANDOM.standard_normal((depth, width), np.float32) / depth**0.5
            nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"sums{i}"]))
        else:
            blocks = -(-depth // BLOCK)
            constants[f"w{i}"] = RANDOM.integers(256, size=(width, blocks, BLOCK // 2), dtype="u1")
            constants[f"s{i}"] = np.full(width * blocks, 0.01, np.float32)
            product = helper.make_node(
                "MatMulNBits",
                [f"x{i}", f"w{i}", f"s{i}"],
                [f"sums{i}"],
                domain="com.microsoft",
                K=depth,
                N=width,
                block_size=BLOCK,
                accuracy_level=accuracy_level,
            )
            nodes.append(product)
        nodes.append(helper.make_node("Relu", [f"sums{i}"], [f"x{i + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, sizes[i]])
        for i in (0, len(sizes) - 1)
    )
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "mlp", [first], [last], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def median_us(run: Callable[[], object]) -> str:
    return f"{statistics.median(timeit.repeat(run, number=1, repeat=200)) * 1e6:.1f}"


def main() -> None:
    warnings.simplefilter("ignore")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print("layers | fp32 | fp16 | int8 weights | int4 | MatMulNBits | at accuracy_level 4")
    for sizes in SIZES:
        x = RANDOM.standard_normal((1, sizes[0]), np.float32)
        model = dunnock.load(mlp(sizes))
        models = [model, model.quantize("fp16"), model.quantize("int8"), model.quantize("int4")]
        peers = [onnxruntime.InferenceSession(mlp(sizes, level), options) for level in (0, 4)]
        runs = [partial(each, x) for each in models]
        runs += [partial(peer.run, None, {"x0": x}) for peer in peers]
        print("-".join(map(str, sizes)), *map(median_us, runs), sep=" | ")


if __name__ == "__main__":
    main()

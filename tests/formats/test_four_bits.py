"""Weights of four bits and in blocks: read, computed and saved as other runtimes do."""

import flatbuffers
import numpy as np
import onnx
import onnx.reference
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper
from peer_runtimes import LiteRt, OnnxRuntime, assert_close, noise, run_dunnock

RANGES = {TensorProto.INT4: (-8, 7), TensorProto.UINT4: (0, 15), TensorProto.INT8: (-128, 127)}


def codes(shape, kind, seed=0):
    return np.random.default_rng(seed).integers(*RANGES[kind], shape, endpoint=True)


def packed(values, bits=4):
    """Along the last axis, with the lowest bits first."""
    each = 8 // bits
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)]
    fields = np.pad(values & (1 << bits) - 1, padding).reshape(*values.shape[:-1], -1, each)
    return (fields << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def code_tensor(name, shape, kind, seed=0):
    stored = packed(codes(shape, kind, seed).ravel(), 8 if kind == TensorProto.INT8 else 4)
    return helper.make_tensor(name, kind, shape, stored.tobytes(), raw=True)


def save(path, nodes, input_shape, constants):
    tensors = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(value, name)
        for name, value in constants.items()
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", [x], [y], tensors)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def assert_runs_and_saves(dunnock, path, inputs, expected):
    """Returns the saved file."""
    assert_close(run_dunnock(dunnock, path, inputs, path.parent), expected, 1e-5)
    assert dunnock.json("verify", path)["mismatches"] == 0
    saved = path.with_name("saved.onnx")
    dunnock("convert", path, "-o", saved)
    onnx.checker.check_model(saved, full_check=True)
    assert_close(OnnxRuntime(saved).run(inputs), expected, 1e-5)
    assert_close(run_dunnock(dunnock, saved, inputs, path.parent), expected, 1e-5)
    return saved


def kernels(dunnock, path):
    steps = dunnock.json("bench", path, "--layers", "--seconds", 0)["steps"]
    return {step["kernel"] for step in steps}


@pytest.mark.parametrize(
    ("operator", "input_shape", "shape", "axis", "block", "kind", "has_zeros"),
    [
        ("MatMul", [1, 77], [77, 83], 0, 32, TensorProto.INT4, True),
        ("MatMul", [2, 3, 128], [128, 5], 0, 64, TensorProto.UINT4, True),
        ("MatMul", [1, 64], [64, 9], 0, 16, TensorProto.UINT4, False),
        ("MatMul", [1, 20], [20, 70], 1, 32, TensorProto.INT4, False),
        ("MatMul", [1, 40], [40, 7], 0, 8, TensorProto.INT8, True),
        ("Conv", [1, 40, 1, 2], [24, 40, 1, 1], 1, 32, TensorProto.INT4, True),
        ("Conv", [1, 40, 5, 4], [6, 40, 3, 2], 1, 32, TensorProto.INT4, True),
        ("ConvTranspose", [1, 6, 3, 3], [6, 4, 2, 2], 0, 4, TensorProto.INT4, True),
        ("Add", [5, 7], [5, 7], 1, 2, TensorProto.INT4, True),
    ],
)
def test_blocks(dunnock, tmp_path, operator, input_shape, shape, axis, block, kind, has_zeros):
    blocks = [-(-size // block) if i == axis else size for i, size in enumerate(shape)]
    # Files have scales of either sign, and of 0 for blocks that are.
    scales = noise(blocks)
    scales.flat[1] = 0
    constants = {"codes": code_tensor("codes", shape, kind), "scales": scales}
    if has_zeros:
        constants["zeros"] = code_tensor("zeros", blocks, kind, seed=1)
    nodes = [
        helper.make_node("DequantizeLinear", list(constants), ["w"], axis=axis, block_size=block),
        helper.make_node(operator, ["x", "w"], ["y"]),
    ]
    path = save(tmp_path / "model.onnx", nodes, input_shape, constants)
    inputs = {"x": noise(input_shape)}
    # ONNX Runtime would fuse some of these, and round their activations to int8.
    (y,) = onnx.reference.ReferenceEvaluator(str(path)).run(None, inputs)
    assert_runs_and_saves(dunnock, path, inputs, {"y": y})


@pytest.mark.parametrize(
    ("bits", "depth", "block", "zeros"),
    [(4, 96, 32, "packed"), (4, 200, 128, None), (4, 64, 16, "real"), (8, 70, 32, "packed")],
)
def test_matmul_nbits(dunnock, tmp_path, bits, depth, block, zeros):
    rows, blocks = 37, -(-depth // block)
    constants = {
        "codes": noise([rows, blocks, block * bits // 8], np.uint8),
        "scales": noise([rows * blocks]),
    }
    if zeros == "packed":
        constants["zeros"] = packed(noise([rows, blocks], np.uint8, 1), bits).ravel()
    if zeros == "real":
        constants["zeros"] = 8 + noise([rows * blocks], seed=1)
    node = helper.make_node("MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft")
    sizes = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    node.attribute.extend(helper.make_attribute(*item) for item in sizes.items())
    path = save(tmp_path / "model.onnx", [node], [1, 2, depth], constants)
    inputs = {"x": noise([1, 2, depth])}
    assert_runs_and_saves(dunnock, path, inputs, OnnxRuntime(path).run(inputs))


def test_scales_that_do_not_fit_their_blocks(dunnock, tmp_path):
    constants = {"codes": code_tensor("codes", [8, 4], TensorProto.INT4), "scales": noise([4, 2])}
    nodes = [
        helper.make_node("DequantizeLinear", list(constants), ["w"], axis=0, block_size=4),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    path = save(tmp_path / "model.onnx", nodes, [1, 8], constants)
    assert "takes [2,4]" in dunnock.refusal("inspect", path)


def tflite_dense(path, weights, quantization, edge, extra=()):
    """`edge` has the fields of the input and the output, and `extra` is float16 tensor 3."""
    rows, depth = weights.shape
    tensors = [
        schema.TensorT(name="x", shape=[1, depth], **edge),
        schema.TensorT(name="w", shape=[rows, depth], buffer=1, type=schema.TensorType.INT4),
        schema.TensorT(name="y", shape=[1, rows], **edge),
    ]
    tensors[1].quantization = quantization
    buffers = [schema.BufferT(), schema.BufferT(data=packed(weights.ravel()))]
    for values in extra:
        half = schema.TensorType.FLOAT16
        tensors.append(schema.TensorT(name="s", shape=list(values.shape), buffer=2, type=half))
        buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))
    dense = schema.OperatorT(inputs=[0, 1, -1], outputs=[2])
    graph = schema.SubGraphT(tensors=tensors, operators=[dense], inputs=[0], outputs=[2])
    code = schema.BuiltinOperator.FULLY_CONNECTED
    operators = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)]
    model = schema.ModelT(version=3, operatorCodes=operators, subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def test_tflite_int4_between_int8_activations(dunnock, tmp_path):
    steps = schema.QuantizationParametersT(scale=[0.1], zeroPoint=[3])
    scales = schema.QuantizationParametersT(scale=[0.02, 0.01, 0.03, 0.04], zeroPoint=[0] * 4)
    edge = {"type": schema.TensorType.INT8, "quantization": steps}
    path = tflite_dense(tmp_path / "model.tflite", codes([4, 10], TensorProto.INT4), scales, edge)
    inputs = {"x": noise([1, 10], np.int8)}
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), LiteRt(path).run(inputs))
    assert dunnock.json("inspect", path)["is_quantized"]


def test_tflite_blocks(dunnock, tmp_path):
    weights, scales = codes([6, 64], TensorProto.INT4), noise([6, 2], np.float16)
    blocks = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales=3, zeroPoints=-1, blockSize=32),
    )
    path = tflite_dense(tmp_path / "model.tflite", weights, blocks, {}, [scales])
    x = noise([1, 64])
    y = x @ (weights * scales.astype(float).repeat(32, 1)).T
    assert_runs_and_saves(dunnock, path, {"x": x}, {"y": y.astype(np.float32)})


@pytest.fixture
def mlp(tmp_path):
    """Its samples lie near a few directions, as real ones do, and far from 0."""
    sizes = {"w0": [250, 256], "w1": [256, 200], "w2": [200, 10]}
    constants = {name: noise(shape, seed=shape[0]) / 8 for name, shape in sizes.items()}
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MatMul", ["b", "w1"], ["c"]),
        helper.make_node("Tanh", ["c"], ["d"]),
        helper.make_node("MatMul", ["d", "w2"], ["y"]),
    ]
    samples = noise([300, 12]) @ noise([12, 250], seed=1) / 2 + noise([300, 250], seed=2) / 20 + 1
    np.savez(tmp_path / "data.npz", x=samples)
    return save(tmp_path / "mlp.onnx", nodes, ["batch", 250], constants), samples


def test_quantizing_to_int4(dunnock, tmp_path, mlp):
    path, samples = mlp
    inputs = {"x": samples[::10]}
    wanted = OnnxRuntime(path).run(inputs)["y"]
    errors = []
    for flags in ([], ["--data", tmp_path / "data.npz"]):
        small = tmp_path / "small.onnx"
        report = dunnock.json("quantize", path, "--to", "int4", *flags, "-o", small)
        assert report["bytes_after"] == small.stat().st_size < report["bytes_before"] / 6.5
        results = OnnxRuntime(small).run(inputs)
        saved = assert_runs_and_saves(dunnock, small, inputs, results)
        assert_close(OnnxRuntime(saved).run(inputs), results, share=0)
        errors.append(np.linalg.norm(results["y"] - wanted) / np.linalg.norm(wanted))
    assert errors[0] < 0.2
    assert errors[1] < errors[0] / 2

    layers = dunnock.json("inspect", small)["layers"]
    kinds = [layer["description"].split("=")[-1] for layer in layers if layer["macs"]]
    assert kinds == ["int4", "int4", "int8"]
    exported = dunnock("export", small, "--target", "portable", "-o", tmp_path / "firmware")
    assert "as float32" in exported.stderr


@pytest.mark.parametrize(
    ("to", "kernel"), [("int4", "int4"), ("int8", "compact"), ("fp16", "compact")]
)
def test_weights_are_read_as_stored(dunnock, tmp_path, mlp, to, kernel):
    small = tmp_path / "small.onnx"
    dunnock("quantize", mlp[0], "--to", to, "-o", small)
    assert dunnock.json("verify", small)["mismatches"] == 0
    if dunnock.json("bench", small, "--seconds", 0)["isa"] != "portable":
        assert kernel in kernels(dunnock, small)
    for size in (1e-20, 1, 1e20):
        inputs = {"x": mlp[1][:1] * np.float32(size)}
        assert_close(run_dunnock(dunnock, small, inputs, tmp_path), OnnxRuntime(small).run(inputs))


def test_a_layer_after_a_depthwise_one_needs_data(dunnock, tmp_path):
    constants = {"taps": noise([64, 1, 3, 3]), "w": noise([32, 64, 2, 2])}
    nodes = [
        helper.make_node("Conv", ["x", "taps"], ["a"], group=64),
        helper.make_node("Conv", ["a", "w"], ["y"], pads=[1, 0, 0, 1]),
    ]
    path, small = save(tmp_path / "a.onnx", nodes, [1, 64, 6, 6], constants), tmp_path / "b.onnx"
    np.savez(tmp_path / "data.npz", x=noise([40, 64, 6, 6]))
    for flags, kind in (([], "int8"), (["--data", tmp_path / "data.npz"], "int4")):
        dunnock("quantize", path, "--to", "int4", *flags, "-o", small)
        layers = [layer for layer in dunnock.json("inspect", small)["layers"] if layer["macs"]]
        assert [layer["description"].split("=")[-1] for layer in layers] == ["int8", kind]
    inputs = {"x": noise([1, 64, 6, 6], seed=1)}
    assert_close(run_dunnock(dunnock, small, inputs, tmp_path), OnnxRuntime(path).run(inputs), 0.1)

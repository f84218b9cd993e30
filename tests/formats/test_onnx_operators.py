"""Operators on masks, indices, volumes and signals, and ONNX Runtime's fused forms. Each model is
compared with ONNX Runtime as it is, and again as dunnock saves it."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from peer_runtimes import OnnxRuntime, assert_close, noise, run_dunnock
from test_onnx_import import Net, f, w

ORT = {"domain": "com.microsoft"}
ROWS = [2, 5, 6]
VOLUME = [2, 4, 5, 6, 7]
SIGNAL = [2, 40, 1]
IMAGE = [1, 2, 9, 8]


def ids(n, count):
    """Integers from -count to count - 1, in the shape of the input."""
    return n.Cast(n.Floor(n.Mul("x", f(count))), to=TensorProto.INT64)


def mask(n):
    return n.Greater("x", f(-0.5))


def grid(*cells):
    """The indices that PyTorch writes for an assignment to these cells of the first axes."""
    return np.stack(np.meshgrid(*cells, indexing="ij"), axis=-1)


def unpool(n):
    values, places = n.MaxPool(
        "x", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], outputs=2
    )
    return n.MaxUnpool(
        values, places, IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]
    )


def embed(n):
    tokens = n.Cast(n.Abs(n.ReduceMax(ids(n, 3), [2], keepdims=0)), to=TensorProto.INT32)
    segments = n.Mod(tokens, np.int32(2))
    tables = w(4, 8), w(7, 8), w(2, 8)
    return n.EmbedLayerNormalization(tokens, segments, *tables, w(8), -w(8), outputs=2, **ORT)[0]


def skip_layer_norm(n):
    return n.SkipLayerNormalization("x", n.Neg(n.Abs("x")), w(6), -w(6), w(6) / 2, **ORT)


KEYS = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 0]])
HEADS = {"q_num_heads": 3, "kv_num_heads": 1}
WINDOW_3D = {"strides": [2, 1, 2], "pads": [1, 0, 1, 1, 1, 0]}

CASES = {
    "where": (ROWS, lambda n: n.Softmax(n.Where(n.Less("x", f(0.6)), "x", f(-np.inf)))),
    "logic": (ROWS, lambda n: n.Xor(n.Not(mask(n)), n.And(mask(n), n.Less("x", w(6))))),
    "any": (ROWS, lambda n: n.ReduceMax(n.Greater("x", f(0.7)), [1])),
    "integer_arithmetic": (ROWS, lambda n: n.Mod(n.Div(n.Mul(ids(n, 900), 99991), -7), 1000)),
    "wrapping_cast": (ROWS, lambda n: n.Cast(ids(n, 900), to=TensorProto.INT8)),
    "position_ids": (ROWS, lambda n: n.CumSum(n.Cast(mask(n), to=TensorProto.INT32), 1)),
    "product": (ROWS, lambda n: n.ReduceProd("x", [1])),
    "embedding": (ROWS, lambda n: n.Gather(w(9, 4), ids(n, 9))),
    "gather_from_activation": (ROWS, lambda n: n.Gather("x", ids(n, 5), axis=1)),
    "gather_elements": (ROWS, lambda n: n.GatherElements("x", ids(n, 5), axis=1)),
    "gather_nd": (
        ROWS,
        lambda n: n.GatherND("x", n.Slice(ids(n, 5), [0], [2], [2]), batch_dims=1),
    ),
    "assign_slice": (ROWS, lambda n: n.ScatterND("x", grid([0, 1], [1, 2, 3]), w(2, 3, 6))),
    "assign_steps": (ROWS, lambda n: n.ScatterND("x", grid([1], [4, 0], [1, 3]), w(1, 2, 2))),
    "assign_points": (ROWS, lambda n: n.ScatterND("x", [[0, 1], [1, -1], [0, 3]], w(3, 6))),
    "scatter_add": (
        ROWS,
        lambda n: n.ScatterElements("x", ids(n, 6), "x", axis=2, reduction="add"),
    ),
    "arg_max": (IMAGE, lambda n: n.ArgMax(n.Conv("x", w(5, 2, 3, 3)), axis=1, keepdims=0)),
    "top_k": (ROWS, lambda n: n.TopK("x", [3], axis=1, largest=0, outputs=2)),
    "one_hot": (ROWS, lambda n: n.OneHot(ids(n, 4), 4, f(-1, 2), axis=1)),
    "triangle": (ROWS, lambda n: n.Trilu("x", 1)),
    "einsum": (ROWS, lambda n: n.Einsum("x", "x", w(3, 5), equation="...id, ...jd, kj -> ...ki")),
    "conv_3d": (VOLUME, lambda n: n.Conv("x", w(6, 2, 3, 2, 3), w(6), group=2, **WINDOW_3D)),
    "conv_transpose_3d": (
        VOLUME,
        lambda n: n.ConvTranspose("x", w(4, 3, 3, 2, 3), w(6), group=2, **WINDOW_3D),
    ),
    "pool_3d": (VOLUME, lambda n: n.AveragePool("x", kernel_shape=[3, 2, 2], **WINDOW_3D)),
    "unpool": (IMAGE, unpool),
    "cubic": (IMAGE, lambda n: n.Resize("x", "", f(1, 1, 2, 1.5), mode="cubic")),
    "antialias": (
        IMAGE,
        lambda n: n.Resize("x", "", "", [1, 2, 4, 3], mode="linear", antialias=1),
    ),
    "grid_sample": (IMAGE, lambda n: n.GridSample("x", n.AffineGrid(w(1, 2, 3), [1, 2, 5, 7]))),
    "reflected_grid": (
        IMAGE,
        lambda n: n.GridSample("x", 4 * w(1, 3, 5, 2), padding_mode="reflection", align_corners=1),
    ),
    "fold": ([1, 12, 6], lambda n: n.Col2Im("x", [5, 5], [3, 2], strides=[2, 2], pads=[1, 0] * 2)),
    "dft": (SIGNAL, lambda n: n.DFT(n.DFT("x", 32, 1), "", 1, inverse=1)),
    "stft": (SIGNAL, lambda n: n.STFT("x", 6, n.HannWindow(16), 16)),
    "attention": (
        ROWS,
        lambda n: n.Attention("x", w(2, 5, 2), w(2, 5, 4), is_causal=1, softcap=2.0, **HEADS),
    ),
    "rotary": (
        ROWS,
        lambda n: n.RotaryEmbedding(
            "x", w(7, 2), -w(7, 2), KEYS.astype(np.int64), num_heads=1, rotary_embedding_dim=4
        ),
    ),
    "fused_conv": (
        IMAGE,
        lambda n: n.FusedConv(
            "x", w(2, 2, 1, 1), w(2), activation="Clip", activation_params=[-0.2, 0.4], **ORT
        ),
    ),
    "fused_gemm": (
        [3, 6],
        lambda n: n.FusedGemm(
            "x", w(6, 2), w(2), activation="LeakyRelu", activation_alpha=0.3, **ORT
        ),
    ),
    "fused_matmul": (ROWS, lambda n: n.FusedMatMul("x", "x", transA=1, alpha=0.3, **ORT)),
    "gelus": (
        ROWS,
        lambda n: n.QuickGelu(n.FastGelu(n.BiasGelu("x", w(6), **ORT), w(6), **ORT), **ORT),
    ),
    "skip_layer_norm": (ROWS, skip_layer_norm),
    "embed_layer_norm": (ROWS, lambda n: n.Identity(embed(n))),
    "packed_attention": (
        ROWS,
        lambda n: n.Attention("x", w(6, 12), w(12), KEYS, num_heads=2, **ORT),
    ),
    "multi_head_attention": (
        ROWS,
        lambda n: n.MultiHeadAttention("x", "x", "x", w(18), KEYS, num_heads=2, **ORT),
    ),
}


def expect_same_as_given_and_saved(dunnock, path, inputs=None, share=1e-4):
    peer = OnnxRuntime(path)
    inputs = inputs or peer.noise()
    expected = peer.run(inputs)
    assert_close(run_dunnock(dunnock, path, inputs, path.parent), expected, share, steps=0)
    saved = path.with_name("saved.onnx")
    dunnock("convert", path, "-o", saved)
    onnx.checker.check_model(saved, full_check=True)
    assert_close(OnnxRuntime(saved).run(inputs), expected, share, steps=0)
    assert_close(run_dunnock(dunnock, saved, inputs, path.parent), expected, share, steps=0)
    return {node.op_type for node in onnx.load(saved).graph.node}


@pytest.mark.parametrize("name", CASES)
def test_operator(dunnock, tmp_path, name):
    shape, build = CASES[name]
    net = Net(shape, opset=23)
    build(net)
    types = expect_same_as_given_and_saved(dunnock, net.save(tmp_path))
    if name == "assign_slice":
        assert types == {"Slice", "Concat"}


def test_any_of_no_bools_is_false(dunnock, tmp_path):
    net = Net(ROWS)
    net.And(mask(net), net.ReduceMax(np.zeros((0, 6), bool), [0]))
    [y] = run_dunnock(dunnock, net.save(tmp_path), {"x": noise(ROWS)}, tmp_path).values()
    assert not y.any()


def test_fused_dynamic_quantization(dunnock, tmp_path):
    net = Net(ROWS)
    weights = noise((6, 6), np.uint8), np.abs(w(6)) / 100, np.full(6, 128, np.uint8)
    codes, scale, zero = net.DynamicQuantizeLinear(
        net.DynamicQuantizeMatMul("x", *weights, w(6), **ORT), outputs=3
    )
    net.MatMulIntegerToFloat(codes, weights[0], scale, weights[1], zero, weights[2], **ORT)
    expect_same_as_given_and_saved(dunnock, net.save(tmp_path), share=0.02)


@pytest.mark.parametrize("zero", [np.int16(5), np.uint16(30000)])
def test_16_bit_activations(dunnock, tmp_path, zero):
    net = Net(ROWS, opset=21)
    x = net.DequantizeLinear(net.QuantizeLinear("x", f(2e-5), zero), f(2e-5), zero)
    net.MatMul(x, w(6, 3))
    expect_same_as_given_and_saved(dunnock, net.save(tmp_path))


def test_float64_is_computed_in_float32(dunnock, tmp_path):
    net = Net(ROWS, input_type=TensorProto.DOUBLE)
    net.MatMul("x", w(6, 3).astype(np.float64))
    x = noise(ROWS, np.float64)
    [y] = run_dunnock(dunnock, net.save(tmp_path), {"x": x}, tmp_path).values()
    np.testing.assert_allclose(y, x @ w(6, 3), atol=1e-6)


def test_bfloat16_weights(dunnock, tmp_path):
    net = Net(ROWS)
    net.initializers.append(helper.make_tensor("b", TensorProto.BFLOAT16, [6], w(6)))
    net.Mul("x", net.Cast("b", to=TensorProto.FLOAT))
    expect_same_as_given_and_saved(dunnock, net.save(tmp_path))


def with_functions(body_of_outer):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20, "lab": 1]>
        net (float[2, 6] x) => (float[2, 6] y) {{
            t = lab.Outer <slope = 0.5> (x)
            y = lab.Inner (t)
        }}
        <domain: "lab", opset_import: ["": 20, "lab": 1]>
        Outer <slope> (a) => (b) {{ {body_of_outer} }}
        <domain: "lab", opset_import: ["": 20]>
        Inner <alpha: float = 0.1> (a) => (b) {{
            t = Neg (a)
            b = LeakyRelu <alpha: float = @alpha> (t)
        }}""")


def test_functions_are_inlined(dunnock, tmp_path):
    body = "t = lab.Inner <alpha: float = @slope> (a)  b = Add (t, a)"
    onnx.save(with_functions(body), tmp_path / "model.onnx")
    x = noise((2, 6))
    t = x + np.where(x > 0, -0.5 * x, -x)
    y = run_dunnock(dunnock, tmp_path / "model.onnx", {"x": x}, tmp_path)["y"]
    np.testing.assert_allclose(y, np.where(t > 0, -0.1 * t, -t), atol=1e-6)


def test_a_function_that_calls_itself(dunnock, tmp_path):
    onnx.save(with_functions("b = lab.Outer (a)"), tmp_path / "model.onnx")
    assert "more than 64 deep" in dunnock.refusal("inspect", tmp_path / "model.onnx")


@pytest.fixture
def text_model(tmp_path):
    net = Net(["batch", 7], input_type=TensorProto.INT64)
    tokens = net.Gather(w(500, 32), "x", name="words")
    net.MatMul(net.ReduceMean(tokens, [1], keepdims=0), w(32, 3))
    return net.save(tmp_path)


def test_an_index_out_of_range(dunnock, text_model, tmp_path):
    np.save(tmp_path / "x.npy", [[1, 2, 3, 500, 4, 5, 6]])
    message = dunnock.refusal("run", text_model, tmp_path / "x.npy")
    assert "node 'words': the index 500 is out of range for an axis of size 500" in message


@pytest.mark.parametrize(("to", "most_bytes"), [("int8", 22_000), ("fp16", 34_000)])
def test_an_embedding_table_shrinks(dunnock, text_model, tmp_path, to, most_bytes):
    inputs = {"x": np.random.default_rng(0).integers(0, 500, (40, 7))}
    np.savez(tmp_path / "data.npz", x_train=inputs["x"], x_test=inputs["x"][:4] // 2)
    small = tmp_path / "small.onnx"
    dunnock("quantize", text_model, "--to", to, "--data", tmp_path / "data.npz", "-o", small)
    assert small.stat().st_size < most_bytes
    assert dunnock.json("verify", small)["mismatches"] == 0
    expected = OnnxRuntime(text_model).run(inputs)
    assert_close(run_dunnock(dunnock, small, inputs, tmp_path), expected, 0.03)
    assert_close(OnnxRuntime(small).run(inputs), expected, 0.03)


def test_quantizing_keeps_the_quiet_parts_of_a_spectrogram(dunnock, tmp_path):
    net = Net(["batch", 64, 1])
    power = net.ReduceSumSquare(net.STFT("x", 8, net.HannWindow(16), 16), [3], keepdims=0)
    levels = net.Log(net.Add(net.MatMul(power, np.abs(w(9, 4))), f(1e-9)))
    net.MatMul(levels, w(4, 3))
    path, small = net.save(tmp_path), tmp_path / "small.onnx"
    inputs = {"x": noise((40, 64, 1)) * np.logspace(-3, 0, 40, dtype="f")[:, None, None]}
    np.savez(tmp_path / "data.npz", **inputs)
    dunnock("quantize", path, "--data", tmp_path / "data.npz", "-o", small)
    assert_close(run_dunnock(dunnock, small, inputs, tmp_path), OnnxRuntime(path).run(inputs), 0.05)

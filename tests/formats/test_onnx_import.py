"""Small ONNX models: results against ONNX Runtime, and the messages for bad ones."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from peer_runtimes import OnnxRuntime, assert_close, noise, run_dunnock


class Net:
    """Builds a graph on the input "x". An operator is a method, and an array an initializer."""

    def __init__(self, shape, opset=20, input_type=TensorProto.FLOAT):
        self.input = helper.make_tensor_value_info("x", input_type, shape)
        self.opset = opset
        self.nodes = []
        self.initializers = []

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __getattr__(self, operator):
        def add(*operands, name=None, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}.{i}" for i in range(outputs)]
            inputs = [self.name_of(operand) for operand in operands]
            self.nodes.append(helper.make_node(operator, inputs, names, name, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def model(self):
        """Its outputs are those of the last node."""
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", [self.input], outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, folder, **options):
        onnx.save(self.model(), folder / "model.onnx", **options)
        return folder / "model.onnx"


def w(*shape):
    return noise(shape, seed=sum(shape))


def f(*values):
    return np.squeeze(np.array(values, np.float32))


IMAGE = ["N", 4, 9, 8]
SERIES = ["N", 4, 11]
ROWS = ["N", 5, 6]


def flatten_by_shape(n):
    batch = n.Unsqueeze(n.Gather(n.Shape("x"), 0), [0])
    return n.Reshape("x", n.Concat(batch, [-1], axis=0))


def shuffle_channels(n):
    size = n.Shape("x")
    groups = n.Div(n.Slice(size, [1], [2]), [2])
    split = n.Concat(n.Slice(size, [0], [1]), [2], groups, n.Shape("x", start=2), axis=0)
    return n.Reshape(n.Transpose(n.Reshape("x", split), perm=[0, 2, 1, 3, 4]), size)


def prepend_token(n):
    wanted = n.Concat(n.Shape("x", end=1), [-1, -1], axis=0)
    shape = n.Where(n.Equal(wanted, -1), n.ConstantOfShape([3], value=ONE), wanted)
    return n.Concat(n.Expand(w(1, 1, 6), shape), "x", axis=1)


def attention(n):
    scores = n.MatMul(n.MatMul("x", w(6, 6)), n.Transpose("x", perm=[0, 2, 1]))
    mask = np.triu(np.full((5, 5), -np.inf, np.float32), 1)
    return n.MatMul(n.Softmax(n.Add(scores, mask)), "x")


def masked_fill(n):
    mask = n.Cast(n.Trilu(n.ConstantOfShape([5, 6], value=ONE), 1), to=TensorProto.BOOL)
    return n.Softmax(n.Where(mask, f(-np.inf), n.Where(n.Not(mask), "x", n.Neg("x"))))


def squeeze_if_one(n):
    def branch(operator, *inputs):
        node = helper.make_node(operator, inputs, [operator])
        return helper.make_graph([node], operator, [], [onnx.ValueInfoProto(name=operator)])

    x = n.ReduceMean("x", axes=[2])
    is_one = n.Equal(n.Gather(n.Shape(x), [2]), [1])
    squeeze = branch("Squeeze", x, n.name_of([2]))
    return n.If(is_one, then_branch=squeeze, else_branch=branch("Identity", x))


ONE = numpy_helper.from_array(np.array([1]))

# Each has the input's shape, the opset and the graph.
FLOAT_CASES = {
    "conv_groups": (
        IMAGE,
        11,
        lambda n: n.Conv(
            "x", w(6, 2, 3, 2), w(6), group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1]
        ),
    ),
    "conv_same_lower": (
        IMAGE,
        7,
        lambda n: n.Conv("x", w(8, 1, 2, 3), group=4, strides=[2, 2], auto_pad="SAME_LOWER"),
    ),
    "conv_1d": (SERIES, 13, lambda n: n.Conv("x", w(3, 4, 3), w(3), dilations=[2], pads=[4, 0])),
    "conv_transpose": (
        IMAGE,
        13,
        lambda n: n.ConvTranspose(
            "x",
            w(4, 3, 3, 4),
            w(6),
            group=2,
            strides=[2, 3],
            pads=[1, 1, 0, 2],
            output_padding=[1, 0],
        ),
    ),
    "conv_transpose_sparse": (
        IMAGE,
        13,
        lambda n: n.ConvTranspose("x", w(4, 2, 1, 2), w(2), strides=[3, 2], dilations=[1, 3]),
    ),
    "conv_transpose_same": (
        SERIES,
        13,
        lambda n: n.ConvTranspose("x", w(4, 2, 5), strides=[2], auto_pad="SAME_UPPER"),
    ),
    "pool_ceil": (
        IMAGE,
        12,
        lambda n: n.MaxPool(
            "x", kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1
        ),
    ),
    "pool_counts_padding": (
        IMAGE,
        19,
        lambda n: n.AveragePool(
            "x",
            kernel_shape=[3, 3],
            strides=[2, 2],
            pads=[1, 1, 1, 1],
            ceil_mode=1,
            count_include_pad=1,
        ),
    ),
    "pool_dilated": (
        SERIES,
        19,
        lambda n: n.AveragePool("x", kernel_shape=[3], dilations=[2], pads=[1, 2]),
    ),
    "mean_with_axes_input": (IMAGE, 18, lambda n: n.ReduceMean("x", [-1, -2], keepdims=0)),
    "gemm_scaled": (["N", 6], 9, lambda n: n.Gemm("x", w(6, 3), w(1, 3), alpha=0.5, beta=2.0)),
    "matmul_vector": (ROWS, 13, lambda n: n.MatMul("x", w(6))),
    "matmul_constant_left": (ROWS, 13, lambda n: n.MatMul(w(2, 5), "x")),
    "old_softmax": (IMAGE, 11, lambda n: n.Softmax("x", axis=2)),
    "old_clip_and_pad": (
        IMAGE,
        9,
        lambda n: n.Pad(n.Clip("x", max=0.5), pads=[0, 0, 1, -2, 0, 0, 0, 3], value=2.0),
    ),
    "old_upsample": (
        IMAGE,
        7,
        lambda n: n.Upsample("x", scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    ),
    "pad_axes": (IMAGE, 19, lambda n: n.Pad("x", [2, 1, 3, 0], "", [-1, 2], mode="wrap")),
    "batch_norm": (
        SERIES,
        9,
        lambda n: n.BatchNormalization("x", w(4), w(4) + 1, w(4) / 2, w(4) + 2),
    ),
    "resize_nearest": (IMAGE, 13, lambda n: n.Resize("x", "", f(1, 1, 2, 0.75))),
    "resize_linear": (
        IMAGE,
        18,
        lambda n: n.Resize(
            "x",
            "",
            "",
            [13, 5],
            axes=[2, 3],
            mode="linear",
            coordinate_transformation_mode="pytorch_half_pixel",
        ),
    ),
    "split_uneven": (SERIES, 18, lambda n: n.Split("x", axis=2, num_outputs=3, outputs=3)),
    "activations": (ROWS, 24, lambda n: n.Mish(n.Swish(n.Gelu(n.Gelu("x"), approximate="tanh")))),
    "norms": (
        ROWS,
        23,
        lambda n: n.LpNormalization(
            n.RMSNormalization(n.LayerNormalization("x", w(6), w(6)), w(6))
        ),
    ),
    "flatten_by_shape": (IMAGE, 13, flatten_by_shape),
    "shuffle_channels": (IMAGE, 15, shuffle_channels),
    "prepend_token": (ROWS, 15, prepend_token),
    "attention": (ROWS, 13, attention),
    "squeeze_if_one": (ROWS, 13, squeeze_if_one),
    "masked_fill": (ROWS, 14, masked_fill),
}


def float_case(name):
    shape, opset, build = FLOAT_CASES[name]
    net = Net(shape, opset)
    build(net)
    return net


def expect_like_onnx_runtime(dunnock, path, **tolerances):
    peer = OnnxRuntime(path)
    inputs = peer.noise(batch=3)
    assert_close(run_dunnock(dunnock, path, inputs, path.parent), peer.run(inputs), **tolerances)


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_float_operator(dunnock, tmp_path, name):
    expect_like_onnx_runtime(dunnock, float_case(name).save(tmp_path))


@pytest.mark.parametrize(
    "name",
    [
        "flatten_by_shape",
        "shuffle_channels",
        "masked_fill",
        "attention",
        "squeeze_if_one",
        "prepend_token",
    ],
)
def test_free_batch_stays_free(dunnock, tmp_path, name):
    original = float_case(name).save(tmp_path)
    dunnock("convert", original, "-o", tmp_path / "saved.onnx")
    inputs = OnnxRuntime(original).noise(batch=5)
    assert_close(
        OnnxRuntime(tmp_path / "saved.onnx").run(inputs), OnnxRuntime(original).run(inputs)
    )
    assert "Shape" not in {node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node}


def test_nodes_may_come_in_any_order(dunnock, tmp_path):
    net = float_case("attention")
    net.nodes[:-1] = reversed(net.nodes[:-1])
    expect_like_onnx_runtime(dunnock, net.save(tmp_path))


@pytest.mark.parametrize("operator", ["Gemm", "MatMul"])
def test_per_channel_scales_far_apart(dunnock, tmp_path, operator):
    net = Net(["N", 6], input_type=TensorProto.INT8)
    x = net.DequantizeLinear("x", f(0.01), np.int8(3))
    scales, zeros = f(0.0001, 0.01, 0.001), np.zeros(3, np.int8)
    weights = net.DequantizeLinear(noise((3, 6), np.int8), scales, zeros, axis=0)
    y = getattr(net, operator)(x, net.Transpose(weights))
    net.QuantizeLinear(y, f(0.02), np.int8(-5))
    expect_like_onnx_runtime(dunnock, net.save(tmp_path))


def test_operators_on_codes(dunnock, tmp_path):
    net = Net(IMAGE, input_type=TensorProto.UINT8)
    a, b, c = (f(0.02), np.uint8(120)), (f(0.05), np.uint8(100)), (f(0.01), np.int8(0))
    ort = {"domain": "com.microsoft"}
    x = net.QLinearConv("x", *a, noise((4, 4, 1, 1), np.int8), *c, *b, np.int32([900, 0, -70, 5]))
    x = net.Pad(net.Clip(x, np.uint8(60), np.uint8(200)), [0, 0, 1, 0, 0, 0, 0, 1], np.uint8(7))
    x = net.QLinearConcat(*b, x, *b, net.QLinearSigmoid(x, *b, *a, **ort), *a, axis=1, **ort)
    x = net.Resize(x, "", f(1, 1, 2, 2), mode="linear")
    x = net.Flatten(net.QLinearGlobalAveragePool(x, *b, *a, **ort))
    net.QGemm(x, *a, noise((3, 8), np.int8), *c, np.int32([9, 800, 0]), *b, transB=1, **ort)
    expect_like_onnx_runtime(dunnock, net.save(tmp_path))


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(dunnock, tmp_path, per_channel):
    net = Net(IMAGE)
    x = net.Relu(net.Conv("x", w(3, 4, 3, 3), w(3)))
    net.Add(net.MatMul(x, w(6, 5)), w(5))
    model = net.model()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("v3.0", TensorProto.FLOAT, None))
    path = tmp_path / "dynamic.onnx"
    quantize_dynamic(model, path, per_channel=per_channel, weight_type=QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger"} < {node.op_type for node in onnx.load(path).graph.node}
    expect_like_onnx_runtime(dunnock, path, share=0.02)


def test_codes_read_with_another_scale(dunnock, tmp_path):
    net = Net(ROWS)
    net.DequantizeLinear(net.QuantizeLinear("x", f(0.01), np.int8(4)), f(3), np.int8(-9))
    expect_like_onnx_runtime(dunnock, net.save(tmp_path))


def test_one_message_names_every_node_at_fault(dunnock, tmp_path):
    net = Net(IMAGE)
    x = net.Relu(net.Det("x", name="first"), name="innocent")
    x = net.Unique(x, name="second")
    x = net.Mystery(x, name="third", domain="my.lab")
    net.Add(x, net.Conv("x", w(2, 3, 1, 1), name="fourth"), name="bystander")
    message = dunnock.refusal("inspect", net.save(tmp_path))
    assert "model.onnx: 4 nodes" in message
    for part in ["'first' (Det)", "'second' (Unique)", "'third' (my.lab.Mystery)", "'fourth'"]:
        assert part in message
    assert "innocent" not in message
    assert "bystander" not in message


def test_declared_shapes_reveal_faults_behind_a_fault(dunnock, tmp_path):
    net = Net(IMAGE)
    net.Conv(net.Unique("x", name="first"), w(2, 3, 1, 1), name="second")
    onnx.save(onnx.shape_inference.infer_shapes(net.model()), tmp_path / "model.onnx")
    assert "'second' (Conv)" in dunnock.refusal("inspect", tmp_path / "model.onnx")


BAD_CASES = {
    "holds NaN": (IMAGE, 13, lambda n: n.Conv("x", w(2, 4, 1, 1) * np.nan)),
    "holds an infinity": (["N", 6], 13, lambda n: n.Gemm("x", w(6, 2), f(0, np.inf))),
    "a scale is nan": (ROWS, 13, lambda n: n.QuantizeLinear("x", f(np.nan))),
    "a scale is 0": (ROWS, 13, lambda n: n.QuantizeLinear("x", f(0))),
    "oldest supported is 7": (ROWS, 6, lambda n: n.Relu("x")),
    "must be a constant": (IMAGE, 13, lambda n: n.Conv("x", "x")),
    "nothing gives 'ghost'": (ROWS, 13, lambda n: n.Add("x", "ghost")),
    "nothing gives 'v0.0'": (ROWS, 13, lambda n: n.Add("x", "v0.0")),
    "training mode": (ROWS, 13, lambda n: n.Dropout("x", f(0.5), True)),
    "the limit is": (ROWS, 13, lambda n: n.ConstantOfShape([20000, 20000])),
}


@pytest.mark.parametrize("reason", BAD_CASES)
def test_refusal_gives_the_reason(dunnock, tmp_path, reason):
    shape, opset, build = BAD_CASES[reason]
    net = Net(shape, opset)
    build(net)
    assert reason in dunnock.refusal("inspect", net.save(tmp_path))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "neither an ONNX nor a TFLite file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\3\4", "export to ONNX"),
        (b"\x08\x08\x3a\x7fabc", "cut short"),
    ],
)
def test_file_that_is_no_model(dunnock, tmp_path, content, reason):
    (tmp_path / "model.onnx").write_bytes(content)
    assert reason in dunnock.refusal("inspect", tmp_path / "model.onnx")


@pytest.fixture
def split_model(tmp_path):
    """A model with its weights in weights.bin beside it."""
    (tmp_path / "model").mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    return float_case("conv_groups").save(tmp_path / "model", **options)


def set_external(path, key, value):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        if entry.key == key:
            entry.value = str(value)
    path.write_bytes(model.SerializeToString())


def test_external_data(dunnock, split_model):
    expect_like_onnx_runtime(dunnock, split_model)
    dunnock("inspect", split_model.name, cwd=split_model.parent)


def test_external_data_in_a_download_cache(dunnock, split_model, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in ["model.onnx", "weights.bin"]:
        (tmp_path / "snapshot" / name).symlink_to(split_model.parent / name)
    dunnock("inspect", tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("location", "gone.bin", "must be beside the model"),
        ("offset", 2**64 - 1, "which has only"),
        ("offset", -4, "not a count of bytes"),
        ("length", 8, "has the length 8"),
    ],
)
def test_external_data_is_checked(dunnock, split_model, key, value, reason):
    set_external(split_model, key, value)
    assert reason in dunnock.refusal("inspect", split_model)


def test_external_data_stays_in_the_folder(dunnock, split_model, tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes((split_model.parent / "weights.bin").read_bytes())
    (split_model.parent / "link.bin").symlink_to(outside)
    for location in ["../outside.bin", outside, "link.bin"]:
        set_external(split_model, "location", location)
        assert "outside the model's folder" in dunnock.refusal("inspect", split_model)

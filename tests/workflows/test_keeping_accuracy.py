"""What int8 does about unlike channels, and what `quantize` says and does when accuracy is lost."""

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import Network
from onnx import numpy_helper

CHANNELS = 8


def run(path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"x": sample[None]})[0] for sample in x])


def decibels(actual, expected):
    return 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))


def change(net, index, function):
    """Replaces one of the network's constants, the last of which are the last layer's."""
    old = net.constants[index]
    new = function(numpy_helper.to_array(old)).astype(np.float32)
    net.constants[index] = numpy_helper.from_array(new, old.name)


SIZES = np.geomspace(1, 0.01, CHANNELS)


def uneven(net, x, inputs=CHANNELS, sizes=SIZES):
    """A pointwise layer whose channels are of these sizes."""
    y = net.conv(x, inputs, len(sizes))
    change(net, -2, lambda weights: weights * sizes[:, None, None, None])
    change(net, -1, lambda bias: bias * sizes)
    return y


def evening(net, x, sizes=SIZES, depthwise=False):
    """A layer to which the narrow channels matter as much as the wide."""
    count = len(sizes)
    y = net.conv(x, count, count, 3, group=count) if depthwise else net.conv(x, count, CHANNELS)
    shape = (-1, 1, 1, 1) if depthwise else (1, -1, 1, 1)
    change(net, -2, lambda weights: weights / sizes.reshape(shape))
    return y


def through(kind, *constants, **attributes):
    def block(net):
        y = net.op(kind, uneven(net, "x"), *map(net.constant, constants), **attributes)
        return evening(net, y)

    return block


def residual(net):
    first = net.op("Relu", uneven(net, "x"))
    branch = uneven(net, evening(net, first, depthwise=True), sizes=np.r_[SIZES, 0.1, 0.1])
    padded = net.op("Pad", first, net.constant([0, 0, 0, 0, 0, 2, 0, 0], np.int64))
    return evening(net, net.op("Add", padded, branch), np.r_[SIZES, 0.1, 0.1])


def shuffle(net):
    joined = net.op("Concat", uneven(net, "x"), uneven(net, "x", sizes=SIZES[::-1]), axis=1)
    halves = net.op("Reshape", joined, net.constant([1, 2, CHANNELS, 6, 6], np.int64))
    turned = net.op("Transpose", halves, perm=[0, 2, 1, 3, 4])
    mixed = net.op("Reshape", turned, net.constant([1, 2 * CHANNELS, 6, 6], np.int64))
    return evening(net, mixed, np.c_[SIZES, SIZES[::-1]].ravel())


def gated(kind):
    def block(net):
        x = uneven(net, "x", sizes=SIZES * 10)
        y = net.op("Mul", x, net.op("Sigmoid", x)) if kind == "SiLU" else net.op(kind, x)
        return evening(net, y, SIZES * 10, depthwise=True)

    return block


def excitation(net):
    """Most of the gates are nearly shut."""
    features = net.op("Relu", net.conv("x", CHANNELS, CHANNELS))
    logits = uneven(net, net.op("GlobalAveragePool", features), sizes=SIZES * 0.3)
    change(net, -1, lambda _: SIZES * 4 - 3)
    gate = net.op("HardSigmoid", logits, alpha=1 / 6)
    return evening(net, net.op("Mul", features, gate))


BLOCKS = {
    "relu": through("Relu"),
    "relu6": through("Clip", 0, 6),
    "leaky": through("LeakyRelu"),
    "prelu": through("PRelu", np.full((CHANNELS, 1, 1), 0.25)),
    "max pool": through("MaxPool", kernel_shape=[2, 2]),
    "average": through("AveragePool", kernel_shape=[2, 2]),
    "residual": residual,
    "shuffle": shuffle,
    "silu": gated("SiLU"),
    "hard swish": gated("HardSwish"),
    "excitation": excitation,
}


def quantized_block(dunnock, folder, block, *flags):
    """The float file, the int8 one, and samples that calibration did not see."""
    net = Network([1, CHANNELS, 6, 6])
    net.op("Flatten", block(net))
    model, small = net.save(folder / "net.onnx", "width"), folder / "small.onnx"
    x = net.random.normal(size=(120, CHANNELS, 6, 6)).astype(np.float32)
    np.savez(folder / "set.npz", x=x[20:])
    report = dunnock.json("quantize", model, "--data", folder / "set.npz", *flags, "-o", small)
    assert report["float_layers"] == []
    return model, small, x[:20]


@pytest.mark.parametrize("name", BLOCKS)
def test_channels_a_hundred_times_apart_are_evened_out(dunnock, tmp_path, name):
    model, small, x = quantized_block(dunnock, tmp_path, BLOCKS[name])
    # With one step for all channels, it is under 20 dB.
    assert decibels(run(small, x), run(model, x)) > 27
    assert dunnock.json("verify", small)["mismatches"] == 0


def constants_of(path):
    return {item.name: numpy_helper.to_array(item) for item in onnx.load(path).graph.initializer}


def test_int8_weights_are_evened_out_by_their_scales_alone(dunnock, tmp_path):
    def block(net):
        return evening(net, net.op("Relu", uneven(net, "x")), depthwise=True)

    model, small, x = quantized_block(dunnock, tmp_path, block)
    hybrid = tmp_path / "hybrid.onnx"
    dunnock("quantize", model, "-o", hybrid)
    dunnock("quantize", hybrid, "--data", tmp_path / "set.npz", "-o", small)
    assert decibels(run(small, x), run(model, x)) > 27
    before, after = (
        [codes.tolist() for codes in constants_of(path).values() if codes.ndim == 4]
        for path in (hybrid, small)
    )
    assert len(before) == 2
    assert after == before


def test_the_gate_of_a_split_hard_swish_can_shut_and_open(dunnock, tmp_path):
    _, small, _ = quantized_block(dunnock, tmp_path, gated("HardSwish"))
    nodes = onnx.load(small).graph.node
    (gate,) = (node for node in nodes if node.op_type == "HardSigmoid")
    (steps,) = (node for node in nodes if node.output[0] == gate.input[0])
    scale, zero = (constants_of(small)[name] for name in steps.input[1:])
    codes = np.iinfo(zero.dtype)
    assert (codes.min - int(zero)) * scale <= -3
    assert (codes.max - int(zero)) * scale >= 3 - 1e-5


def test_threads_do_not_change_the_result(dunnock, tmp_path):
    alone = quantized_block(dunnock, tmp_path, residual)[1].read_bytes()
    assert quantized_block(dunnock, tmp_path, residual, "--threads", 2)[1].read_bytes() == alone


def test_a_rare_output_is_not_clipped_though_large_tensors_are_sampled(dunnock, tmp_path):
    net = Network([1, CHANNELS, 128, 128])
    net.op("Flatten", net.conv("x", CHANNELS, CHANNELS))
    model, small = net.save(tmp_path / "net.onnx", "width"), tmp_path / "small.onnx"
    x = net.random.uniform(-1, 1, (5, CHANNELS, 128, 128)).astype(np.float32)
    x[:, :, 77, 31] = 5
    np.savez(tmp_path / "set.npz", x=x)
    dunnock("quantize", model, "--data", tmp_path / "set.npz", "-o", small)
    assert abs(run(small, x[:1])).max() == pytest.approx(abs(run(model, x[:1])).max(), rel=0.03)


def test_rounding_errors_cancel_where_inputs_are_alike(dunnock, tmp_path):
    """Each row's weights sum to zero, and its inputs are nearly equal, as an edge filter's are."""
    net = Network([1, 9])
    net.dense("x", 9, 16)
    change(net, -2, lambda weights: weights - weights.mean(1, keepdims=True))
    model, small = net.save(tmp_path / "net.onnx", 16), tmp_path / "small.onnx"
    x = net.random.normal(size=(300, 1)) + net.random.normal(0, 0.1, (300, 9))
    np.savez(tmp_path / "set.npz", x=x.astype(np.float32))
    dunnock("quantize", model, "--data", tmp_path / "set.npz", "-o", small)
    constants = map(numpy_helper.to_array, onnx.load(small).graph.initializer)
    (codes,) = (constant for constant in constants if constant.shape == (16, 9))
    assert np.all(codes.sum(1, dtype=int) == 0)


WIDTH = 32


def planted(folder, depth, sensitive, outlier=3000, labels=True, outputs=4):
    """A residual MLP. The sensitive layers have a huge weight on a channel that is always zero,
    which leaves no codes for their others."""
    net = Network([1, WIDTH])
    alive = np.arange(WIDTH) > 0
    x = "x"
    for index in range(depth):
        branch = net.dense(x, WIDTH, WIDTH)
        size = 1 if index in sensitive else 0.3 / np.sqrt(depth)
        huge = outlier * ~alive * (index in sensitive)
        change(
            net, -2, lambda weights, size=size, huge=huge: (weights * size + huge) * alive[:, None]
        )
        change(net, -1, np.zeros_like)
        x = net.op("Add", x, branch)
    net.dense(x, WIDTH, outputs)
    model = net.save(folder / "net.onnx", outputs)
    samples = (net.random.normal(size=(1500, WIDTH)) * alive).astype(np.float32)
    scores = run(model, samples)
    if outputs > 1:
        # Samples that are nearly ties would make any rounding a matter of chance.
        top = np.sort(scores)
        is_clear = top[:, -1] - top[:, -2] > 0.2 * scores.std()
        samples, scores = samples[is_clear], scores[is_clear]
    np.savez(folder / "set.npz", x=samples, **({"y": scores.argmax(1)} if labels else {}))
    return ["quantize", model, "--data", folder / "set.npz", "-o", folder / "small.onnx"]


@pytest.mark.parametrize(("depth", "labels"), [(6, True), (6, False), (90, True)])
def test_a_planted_layer_ranks_first_and_max_drop_repairs_it(dunnock, tmp_path, depth, labels):
    quantize = planted(tmp_path, depth, [4], labels=labels)
    plain = dunnock.json(*quantize)
    assert plain["points_lost"] > 20
    assert plain["sensitive_layers"][0]["layer"] == "dense4"
    assert plain["sensitive_layers"][0]["name"] == "gemm_8"
    assert plain["kept_layers"] == []

    repaired = dunnock.json(*quantize, "--max-drop", 3)
    assert repaired["kept_layers"] == ["dense4"]
    assert repaired["points_lost"] <= 3
    assert "dense4" in dunnock.json("inspect", tmp_path / "small.onnx")["float_layers"]


def test_every_sensitive_layer_is_kept_and_no_other(dunnock, tmp_path):
    quantize = planted(tmp_path, 8, [1, 3, 6])
    assert "for --max-drop: dense1, dense3, dense6." in dunnock(*quantize, "--max-drop", 3).stdout


def test_a_budget_that_int8_meets_keeps_nothing(dunnock, tmp_path):
    report = dunnock.json(*planted(tmp_path, 4, []), "--max-drop", 1)
    assert report["kept_layers"] == report["sensitive_layers"] == report["float_layers"] == []


def test_a_regressor_is_held_to_its_relative_error(dunnock, tmp_path):
    quantize = planted(tmp_path, 4, [2], labels=False, outputs=1)
    report = dunnock.json(*quantize, "--max-drop", 8)
    assert report["kept_layers"] == ["dense2"]
    x = np.load(tmp_path / "set.npz")["x"]
    error = 10 ** (-decibels(run(tmp_path / "small.onnx", x), run(quantize[1], x)) / 20)
    assert report["points_lost"] == pytest.approx(100 * error, rel=0.5)
    assert "none were kept" in "".join(dunnock.json(*quantize, "--max-drop", 0, status=1)["notes"])


def test_int4_keeps_a_layer_in_int8(dunnock, tmp_path):
    quantize = [*planted(tmp_path, 4, [2], outlier=6, labels=False, outputs=1), "--to", "int4"]
    lost = dunnock.json(*quantize)["points_lost"]
    report = dunnock.json(*quantize, "--max-drop", lost / 2)
    assert report["kept_layers"] == ["dense2"]
    assert report["bytes_after"] < 0.45 * report["bytes_before"]


def test_layers_are_not_chosen_on_the_samples_that_are_scored(dunnock, tmp_path):
    """Only the test split has the values that int8 clips, so nothing can be kept for them."""
    quantize = planted(tmp_path, 3, [], labels=False, outputs=1)
    x = np.load(tmp_path / "set.npz")["x"]
    for split, samples in [("train", x[:200]), ("test", x[200:220] * 10)]:
        (tmp_path / "set" / split).mkdir(parents=True)
        np.save(tmp_path / "set" / split / "rows.npy", samples)
    quantize[3] = tmp_path / "set"
    report = dunnock.json(*quantize, "--max-drop", 10, status=1)
    assert report["kept_layers"] == []
    assert report["sensitive_layers"]

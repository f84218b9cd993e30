"""Sizes other than the batch are fixed by the data, or by a flag."""

import numpy as np
import onnx
import pytest
from peer_runtimes import OnnxRuntime, assert_close, noise, run_dunnock
from PIL import Image
from test_onnx_import import Net, w
from test_tflite_import import Case, Input, save


@pytest.fixture
def segmenter(tmp_path):
    net = Net(["batch", 3, "height", "width"])
    net.Resize(net.Conv("x", w(3, 3, 3, 3), strides=[2, 2]), "", "", net.Shape("x"), mode="linear")
    return net.save(tmp_path)


@pytest.mark.parametrize("shape", [(1, 3, 9, 12), (4, 3, 16, 5)])
def test_run_takes_them_from_its_arrays(dunnock, segmenter, tmp_path, shape):
    inputs = {"x": noise(shape)}
    expected = OnnxRuntime(segmenter).run(inputs)
    assert_close(run_dunnock(dunnock, segmenter, inputs, tmp_path), expected)


def test_run_takes_them_from_images_of_one_size(dunnock, segmenter, tmp_path):
    for name, size in [("a", (12, 9)), ("b", (12, 9)), ("c", (8, 8))]:
        Image.new("RGB", size).save(tmp_path / f"{name}.png")
    run = ["run", segmenter, "--std", 255, "-o", tmp_path / "y.npy", tmp_path / "a.png"]
    dunnock(*run, tmp_path / "b.png")
    assert np.load(tmp_path / "y.npy").shape == (2, 3, 9, 12)
    assert "--shape x=1,3,N,N" in dunnock.refusal(*run, tmp_path / "c.png")


def test_quantize_takes_them_from_the_data(dunnock, segmenter, tmp_path):
    np.savez(tmp_path / "data.npz", x=noise((10, 3, 8, 6)))
    dunnock("quantize", segmenter, "--data", tmp_path / "data.npz", "-o", tmp_path / "small.onnx")
    assert OnnxRuntime(tmp_path / "small.onnx").session.get_inputs()[0].shape == ["batch", 3, 8, 6]
    dunnock("verify", segmenter, "--data", tmp_path / "data.npz")


@pytest.mark.parametrize(
    "flags", ["--shape x=1,3,8,6", "--shape 1x3x8x6", "--dim height=8 --dim width=6"]
)
def test_flags_fix_them(dunnock, segmenter, tmp_path, flags):
    dunnock("convert", *flags.split(), segmenter, "-o", tmp_path / "fixed.onnx")
    sizes = onnx.load(tmp_path / "fixed.onnx").graph.input[0].type.tensor_type.shape.dim
    assert [size.dim_param or size.dim_value for size in sizes] == ["batch", 3, 8, 6]
    dunnock("verify", segmenter, *flags.split())


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("", "--shape x=1,3,N,N, or with --dim height=N --dim width=N"),
        ("--dim height=8", "[batch,3,8,width]"),
        ("--dim depth=8", "it has batch, height, width"),
        ("--shape 1,4,8,8", "which [1,4,8,8] does not fit"),
        ("--shape image=1,3,8,8", "inputs, which are x"),
    ],
)
def test_sizes_that_are_missing_or_wrong(dunnock, segmenter, flags, reason):
    assert reason in dunnock.refusal("inspect", segmenter, *flags.split())


def test_a_signal_on_axis_0(dunnock, tmp_path):
    net = Net(["samples"])
    net.Conv(net.Reshape("x", [1, 1, -1]), w(2, 1, 8))
    inputs = {"x": noise([50])}
    path = net.save(tmp_path)
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), OnnxRuntime(path).run(inputs))


def test_time_on_axis_0_is_no_batch(dunnock, tmp_path):
    net = Net(["time", 1, 4])
    net.Add("x", net.Slice(w(20, 1, 4), [0], net.Shape("x", end=1)))
    inputs = {"x": noise([6, 1, 4])}
    path = net.save(tmp_path)
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), OnnxRuntime(path).run(inputs))


def test_tflite(dunnock, tmp_path):
    model = Case("RELU", Input(1, 1, 5)).model()
    model.subgraphs[0].tensors[0].shapeSignature = [-1, -1, 5]
    path = save(model, tmp_path)
    assert "--shape t0=1,N,5" in dunnock.refusal("inspect", path)
    x = noise([2, 7, 5])
    np.testing.assert_array_equal(
        run_dunnock(dunnock, path, {"t0": x}, tmp_path)["t1"], np.maximum(x, 0)
    )

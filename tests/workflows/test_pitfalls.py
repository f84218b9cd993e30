"""Faults of other tools that span several commands."""

import numpy as np
import pytest
from networks import Network
from PIL import Image


def test_an_image_is_the_same_input_in_quantize_run_and_train(dunnock, tmp_path):
    """Each command must treat an image as it does the array that the flags make of it."""
    for name, colour in [("red", (250, 20, 10)), ("blue", (30, 60, 200))]:
        values = (np.float32(colour)[::-1] - np.float32([100, 110, 120])) / 128
        for form in "png", "npy":
            (tmp_path / form / name).mkdir(parents=True)
        for index in range(5):
            Image.new("RGB", (12, 9), colour).save(tmp_path / "png" / name / f"{index}.png")
            array = np.broadcast_to(values[:, None, None], (3, 4, 4))
            np.save(tmp_path / "npy" / name / f"{index}.npy", array)
    net = Network([1, 3, 4, 4])
    net.dense(net.pooled(net.op("Relu", net.conv("x", 3, 8))), 8, 2)
    model = net.save(tmp_path / "net.onnx", 2)

    results = []
    for form, flags in [("png", ["--mean", "100,110,120", "--std", 128, "--bgr"]), ("npy", [])]:
        data, small = tmp_path / form, tmp_path / f"{form}.onnx"
        dunnock("quantize", model, "--data", data, *flags, "-o", small)
        layers = dunnock.json("inspect", small)["layers"]
        dunnock("run", small, data / "red" / f"0.{form}", "-o", tmp_path / "y.npz")
        train = ["train", small, "--data", data, "--epochs", 2, "--no-flips"]
        trained = dunnock.json(*train, "-o", tmp_path / "trained.onnx")
        results.append(
            (layers, np.load(tmp_path / "y.npz")["y"].tolist(), trained["weights_sha256"])
        )
    assert results[0] == results[1]


def quantized(dunnock, folder, net):
    np.savez(folder / "set.npz", x=net.random.normal(size=(30, *net.shape[1:])).astype(np.float32))
    model = net.save(folder / "net.onnx", "width")
    dunnock("quantize", model, "--data", folder / "set.npz", "-o", folder / "small.onnx")
    return folder / "small.onnx"


@pytest.mark.parametrize("shape", [[1, 16, 40], [1, 16, 6, 6]])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_every_convolution_gets_an_int8_kernel(dunnock, tmp_path, kind, shape):
    net = Network(shape)
    axes = len(shape) - 2
    y = net.layer(kind, "x", [16, 16] + [4] * axes, strides=[2] * axes, pads=[1] * 2 * axes)
    net.op("Flatten", net.conv(net.op("Relu", y), 16, 16, 3))
    small = quantized(dunnock, tmp_path, net)
    assert dunnock.json("inspect", small)["float_layers"] == []
    kernels = [
        step["kernel"]
        for step in dunnock.json("bench", small, "--layers", "--seconds", 0.01)["steps"]
    ]
    assert "reference" not in kernels
    assert (kernels.count("quantize"), kernels.count("dequantize")) == (1, 1)


def test_inspect_lists_what_stayed_float(dunnock, tmp_path):
    net = Network([1, 8])
    net.dense(net.op("Exp", net.dense("x", 8, 8)), 8, 8)
    small = quantized(dunnock, tmp_path, net)
    assert dunnock.json("inspect", small)["float_layers"][0] == "exp0"

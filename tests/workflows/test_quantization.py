"""Quantized models that go to ONNX Runtime, and those that come from its quantizer."""

import io
import subprocess
import tarfile
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from PIL import Image

PIXELS = ["--mean", 128, "--std", 127.5, "--resize", "none"]


def run_in_onnxruntime(path, x, optimized_path=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(optimized_path)
    options.intra_op_num_threads = 1
    # Without VNNI, its default kernels saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: sample[None]})[0] for sample in x])


def run_in_dunnock(dunnock, path, x, folder):
    np.save(folder / "x.npy", x)
    dunnock("run", path, folder / "x.npy", "-o", folder / "y.npz")
    (y,) = np.load(folder / "y.npz").values()
    return y


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def model(root):
    return root / "examples" / "fashion" / "clothes.onnx"


@pytest.fixture
def images():
    return np.random.default_rng(0).random((40, 1, 28, 28), np.float32)


def test_onnxruntime_runs_a_saved_model_on_its_int8_kernels(dunnock, model, images, tmp_path):
    np.savez(tmp_path / "data.npz", x=images)
    small = tmp_path / "small.onnx"
    report = dunnock.json("quantize", model, "--data", tmp_path / "data.npz", "-o", small)
    assert report["bytes_before"] == model.stat().st_size
    assert report["bytes_after"] == small.stat().st_size
    onnx.checker.check_model(small, full_check=True)

    theirs = run_in_onnxruntime(small, images, tmp_path / "fused.onnx")
    operators = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert operators["QLinearConv"] > 0
    assert operators["Conv"] + operators["FusedConv"] + operators["Gemm"] == 0
    assert relative_error(run_in_dunnock(dunnock, small, images, tmp_path), theirs) < 0.02
    assert relative_error(theirs, run_in_onnxruntime(model, images)) < 0.05


def test_onnxruntime_runs_a_model_with_only_its_weights_quantized(dunnock, model, images, tmp_path):
    small = tmp_path / "small.onnx"
    dunnock("quantize", model, "-o", small)
    theirs = run_in_onnxruntime(small, images)
    assert relative_error(run_in_dunnock(dunnock, small, images, tmp_path), theirs) < 1e-4
    assert relative_error(theirs, run_in_onnxruntime(model, images)) < 0.05


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name, x):
        self.samples = iter([{name: sample[None]} for sample in x])

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True, "activation_type": quantization.QuantType.QUInt8},
        {"extra_options": {"DedicatedQDQPair": True, "QuantizeBias": False}},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
        {"extra_options": {"QDQKeepRemovableActivations": True}},
    ],
)
def test_what_onnxruntime_quantizes_runs_in_int8(dunnock, model, images, tmp_path, options):
    small = tmp_path / "small.onnx"
    samples = Samples(onnx.load(model).graph.input[0].name, images)
    quantization.quantize_static(model, small, samples, **options)
    layers = dunnock.json("inspect", small)["layers"]
    assert [layer for layer in layers if layer["is_float"]] == []
    ours = run_in_dunnock(dunnock, small, images, tmp_path)
    assert relative_error(ours, run_in_onnxruntime(small, images)) < 0.02


def test_the_cpp_example_runs(dunnock, model, images, tmp_path):
    np.savez(tmp_path / "data.npz", x=images)
    small = tmp_path / "small.onnx"
    example = dunnock.path.parent / "tests" / "quantize_and_run"
    printed = subprocess.check_output([example, model, tmp_path / "data.npz", small], text=True)
    top = run_in_dunnock(dunnock, small, images[:1], tmp_path).argmax()
    assert printed.splitlines() == [
        f"{model.stat().st_size} bytes became {small.stat().st_size}",
        f"the first sample is of class {top}",
    ]


@pytest.fixture(scope="module")
def imagenet(shared):
    """The centre crops as the backbones take them, and their labels."""
    crops, labels = [], []
    with tarfile.open(shared / "data" / "imagenet1k.tar") as archive:
        for member in archive:
            if "/test/" not in member.name:
                continue
            image = np.asarray(Image.open(io.BytesIO(archive.extractfile(member).read())))
            top, left = ((size - 128) // 2 for size in image.shape[:2])
            if min(top, left) >= 0:
                crops.append(image[top : top + 128, left : left + 128].transpose(2, 0, 1))
                labels.append(int(member.name.split("/")[-2].split("_")[0]))
    return (np.array(crops, np.float32) - 128) / 127.5, np.array(labels)


@pytest.mark.parametrize("name", ["mcunet-5fps", "mbv2-w0.35", "proxyless-w0.3"])
def test_a_backbone_keeps_its_accuracy_in_onnxruntime(dunnock, shared, imagenet, tmp_path, name):
    original, small = shared / "models" / "backbones" / f"{name}.f32.onnx", tmp_path / "small.onnx"
    data = shared / "data" / "imagenet1k.tar"
    report = dunnock.json("quantize", original, "--data", data, *PIXELS, "-o", small)
    assert report["bytes_after"] <= 0.4 * report["bytes_before"]

    x, labels = imagenet
    before, after = (
        100 * np.mean(run_in_onnxruntime(path, x).argmax(1) == labels) for path in (original, small)
    )
    print(f"{name}: {before:.1f}% became {after:.1f}% of {len(x)} images")
    assert after >= before - 1.5

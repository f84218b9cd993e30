"""Every form that dunnock saves passes ONNX's checker and runs in ONNX Runtime."""

import subprocess
from collections import Counter

import numpy as np
import onnx
import pytest
from peer_runtimes import OnnxRuntime, assert_close, noise, run_dunnock

BACKBONES = ["mbv2-w0.35", "mcunet-5fps", "proxyless-w0.3"]


def checked(path, optimized_path=None):
    onnx.checker.check_model(path, full_check=True)
    return OnnxRuntime(path, optimized_path)


def stored_tensors(declarations, stem):
    tensors = {}
    for index, declared in enumerate(declarations):
        tensor = declared.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [size.dim_value or -1 for size in tensor.shape.dim]
        tensors[declared.name] = np.fromfile(f"{stem}{index}", dtype).reshape(shape)
    return tensors


def is_defined_in_onnx(graph, inputs):
    """ONNX lets int32 sums overflow, and gives NaN no code."""
    tensors = map(onnx.numpy_helper.to_array, graph.initializer)
    has_vast_bias = any(x.dtype == np.int32 and np.abs(x / 2**30).max() > 1 for x in tensors)
    return not has_vast_bias and not any(np.isnan(x).any() for x in inputs.values())


def test_every_operator(dunnock, tmp_path):
    tool = dunnock.path.parent / "tests" / "save_cases"
    if not tool.exists():
        pytest.skip("needs a build with the tests")
    subprocess.run([tool, tmp_path], check=True)
    compared = 0
    for path in sorted(tmp_path.glob("*.onnx")):
        print(path)
        graph = onnx.load(path).graph
        inputs = stored_tensors(graph.input, path.with_suffix(".input"))
        expected = stored_tensors(graph.output, path.with_suffix(".output"))
        # A float output may be dequantized codes, which can be a step apart.
        is_quantized = any("uantizeLinear" in node.op_type for node in graph.node)
        outputs = checked(path).run(inputs)
        if is_defined_in_onnx(graph, inputs):
            assert_close(outputs, expected, 0.02 if is_quantized else 1e-4)
            compared += 1
    assert compared > 400


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("backbones/mbv1-w0.25.uint8.tflite", 0.04),
        ("mcunet/mcunet-detection.int8.tflite", 0.04),
        ("mlperf-tiny/kws.hybrid.tflite", 1e-4),
        ("mlperf-tiny/kws.int8.tflite", 0.04),
        ("mlperf-tiny/resnet8.f32.tflite", 1e-4),
        ("tflite-micro/person_detect.int8.tflite", 0.04),
        ("varied/blazeface.f16.tflite", 1e-4),
        ("varied/fastestdet.f32.onnx", 1e-4),
        ("varied/har-conv1d.f32.tflite", 1e-4),
        ("varied/micro_kws.qoperator.onnx", 0.04),
        ("varied/squeezenet.f16.onnx", 0.01),
    ],
)
def test_real_model(dunnock, shared, tmp_path, name, share):
    original = shared / "models" / name
    dunnock("convert", original, "-o", tmp_path / "saved.onnx")
    peer = checked(tmp_path / "saved.onnx")
    inputs = peer.noise(batch=2)
    assert_close(peer.run(inputs), run_dunnock(dunnock, original, inputs, tmp_path), share, 10)


@pytest.mark.parametrize("name", BACKBONES)
def test_int8_backbone_is_small_and_fuses(dunnock, shared, tmp_path, name):
    folder = shared / "models/backbones"
    saved = tmp_path / "saved.onnx"
    dunnock("convert", folder / f"{name}.int8.onnx", "-o", saved)
    assert saved.stat().st_size <= 0.4 * (folder / f"{name}.f32.onnx").stat().st_size

    peer = checked(saved, tmp_path / "fused.onnx")
    assert peer.session.get_inputs()[0].shape == ["batch", 3, 128, 128]
    types = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert (types["QuantizeLinear"], types["DequantizeLinear"]) == (1, 1), types


@pytest.mark.parametrize("calibrates", [False, True], ids=["weights", "activations"])
def test_quantized_example(dunnock, root, tmp_path, calibrates):
    (original,) = root.glob("examples/**/*.onnx")
    x = noise((16, 1, 28, 28))
    np.savez(tmp_path / "data.npz", x=x)
    options = ["--data", tmp_path / "data.npz"] if calibrates else []
    dunnock("quantize", original, *options, "-o", tmp_path / "small.onnx")
    peer = checked(tmp_path / "small.onnx")
    inputs = peer.noise(batch=3)
    ours = run_dunnock(dunnock, tmp_path / "small.onnx", inputs, tmp_path)
    assert_close(peer.run(inputs), ours, 0.04 if calibrates else 1e-4)

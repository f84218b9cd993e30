"""Published models give what their own runtimes give."""

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import OpResolverType
from peer_runtimes import LiteRt, OnnxRuntime, assert_close, run_dunnock


def peer_of(path):
    return OnnxRuntime(path) if path.suffix == ".onnx" else LiteRt(path, OpResolverType.AUTO)


FLOAT_MODELS = [
    "backbones/mbv1-w0.25.f32.tflite",
    "backbones/mbv2-w0.35.f32.onnx",
    "backbones/mcunet-5fps.f32.onnx",
    "backbones/proxyless-w0.3.f32.onnx",
    "mlperf-tiny/anomaly.f32.tflite",
    "mlperf-tiny/resnet8.f32.tflite",
    "mlperf-tiny/vww.f32.tflite",
    "tflite-micro/hello_world.f32.tflite",
    "tflite-micro/mnist_lstm.f32.tflite",
    "varied/blazeface.f16.tflite",
    "varied/dtln-lstm.f32.onnx",
    "varied/fastestdet.f32.onnx",
    "varied/gtcrn-gru.f32.onnx",
    "varied/hand-keypoint-mlp.tflite",
    "varied/har-conv1d.f32.tflite",
    "varied/iris-mlp.f32.onnx",
    "varied/micro_kws.f32.onnx",
    "varied/mnist-cntk.f32.onnx",
    "varied/ultraface-slim.f32.onnx",
]


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_model(dunnock, shared, tmp_path, name):
    path = shared / "models" / name
    peer = peer_of(path)
    inputs = peer.noise()
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), peer.run(inputs))


@pytest.mark.parametrize("name", [*FLOAT_MODELS, "varied/squeezenet.f16.onnx"])
def test_float_model_quantizes_and_verifies(dunnock, shared, tmp_path, name):
    path, data, small = shared / "models" / name, tmp_path / "data.npz", tmp_path / "small.onnx"
    np.savez(data, **peer_of(path).noise())
    dunnock("quantize", path, "--data", data, "-o", small)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(small).graph.node}
    report = dunnock.json("verify", small, "--data", data)
    assert report["values_checked"] > 0
    assert report["mismatches"] == 0


# The peers round to float16 or quantize on the fly, and single steps grow through a network.
@pytest.mark.parametrize(
    "name",
    [
        "backbones/mbv1-w0.25.int8.tflite",
        "backbones/mbv1-w0.25.uint8.tflite",
        "backbones/mbv2-w0.35.int8.onnx",
        "backbones/mcunet-5fps.int8.onnx",
        "backbones/proxyless-w0.3.int8.onnx",
        "mcunet/mcunet-detection.int8.tflite",
        "mcunet/mcunet-vww.int8.tflite",
        "mlperf-tiny/anomaly.int8.tflite",
        "mlperf-tiny/kws.hybrid.tflite",
        "mlperf-tiny/kws.int8.tflite",
        "mlperf-tiny/resnet8.int8.tflite",
        "mlperf-tiny/vww.int8.tflite",
        "tflite-micro/hello_world.int8.tflite",
        "tflite-micro/micro_speech.int8.tflite",
        "tflite-micro/mnist_lstm.int8.tflite",
        "varied/micro_kws.int8.tflite",
        "varied/micro_kws.qdq.onnx",
        "varied/micro_kws.qoperator.onnx",
        "varied/squeezenet.f16.onnx",
    ],
)
def test_model_of_lower_precision(dunnock, shared, tmp_path, name):
    path = shared / "models" / name
    peer = peer_of(path)
    inputs = peer.noise()
    assert_close(run_dunnock(dunnock, path, inputs, tmp_path), peer.run(inputs), 0.04, steps=10)


def test_hybrid_model_quantizes_to_int8(dunnock, shared, tmp_path):
    path = shared / "models/mlperf-tiny/kws.hybrid.tflite"
    np.savez(
        tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(8, 49, 10, 1)).astype("f")
    )
    dunnock("quantize", path, "--data", tmp_path / "data.npz", "-o", tmp_path / "small.onnx")
    OnnxRuntime(tmp_path / "small.onnx", tmp_path / "fused.onnx")
    types = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert types.count("QLinearConv") == 9


def test_tflite_shape_code_folds_and_leaves_the_batch_free(dunnock, shared, tmp_path):
    dunnock(
        "convert", shared / "models/backbones/mbv1-w0.25.int8.tflite", "-o", tmp_path / "m.onnx"
    )
    types = {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert not types & {"Shape", "Slice", "Concat"}
    peer = OnnxRuntime(tmp_path / "m.onnx")
    assert [y.shape for y in peer.run(peer.noise(batch=3)).values()] == [(3, 1000)]

"""Real models score on real data what ONNX Runtime and TensorFlow Lite score."""

import pytest


@pytest.mark.parametrize(
    ("model", "data", "flags", "accuracy"),
    [
        ("mlperf-tiny/kws.int8.tflite", "kws", "--raw int8", 90.1),
        ("mlperf-tiny/vww.int8.tflite", "person", "--std 255 --resize squash", 73.7),
        ("mlperf-tiny/vww.f32.tflite", "person", "--std 255 --resize squash", 73.3),
        ("mlperf-tiny/resnet8.int8.tflite", "cifar10", "--std 1", 84.9),
        ("mlperf-tiny/resnet8.f32.tflite", "cifar10", "--std 1", 85.0),
        (
            "backbones/mbv2-w0.35.int8.onnx",
            "imagenet1k",
            "--mean 128 --std 127.5 --resize none",
            50.7,
        ),
    ],
)
def test_accuracy(dunnock, shared, model, data, flags, accuracy):
    files = [shared / "models" / model, "--data", shared / "data" / f"{data}.tar"]
    assert dunnock.json("eval", *files, *flags.split())["accuracy"] == pytest.approx(
        accuracy, abs=0.5
    )


def test_raw_keywords_are_not_guessed_at(dunnock, shared):
    model = shared / "models/mlperf-tiny/kws.int8.tflite"
    assert "--raw int8 " in dunnock.refusal("eval", model, "--data", shared / "data/kws.tar")


def test_activities_need_their_order(dunnock, shared):
    model = shared / "models/varied/har-conv1d.f32.tflite"
    arguments = ["eval", model, "--data", shared / "data/har.tar", "--std", 4000, "--hop", 1000]
    wrong = dunnock.json(*arguments, status=1)
    assert (wrong["accuracy"], wrong["better_order"]) == (0, ["stationary", "walking", "running"])
    right = dunnock.json(*arguments, "--classes", "stationary,walking,running")
    assert (right["samples"], right["accuracy"]) == (22, 100)

"""Published models on the emulated boards: their bytes, instructions, RAM and flash."""

import os

import pytest
from toolchains import CORES

TARGETS = list(CORES)
BENCHMARKS = {
    "kws": "mlperf-tiny/kws.int8.tflite",
    "vww": "mlperf-tiny/vww.int8.tflite",
    "resnet8": "mlperf-tiny/resnet8.int8.tflite",
    "anomaly": "mlperf-tiny/anomaly.int8.tflite",
    "mcunet-vww": "mcunet/mcunet-vww.int8.tflite",
}
OTHERS = [
    "backbones/mbv1-w0.25.int8.tflite",
    "backbones/mbv1-w0.25.uint8.tflite",
    "backbones/mbv2-w0.35.int8.onnx",
    "backbones/mcunet-5fps.int8.onnx",
    "backbones/proxyless-w0.3.int8.onnx",
    "mcunet/mcunet-detection.int8.tflite",
    "tflite-micro/hello_world.int8.tflite",
    "tflite-micro/micro_speech.int8.tflite",
    "tflite-micro/person_detect.int8.tflite",
    "varied/micro_kws.int8.tflite",
    "varied/micro_kws.qdq.onnx",
    "varied/micro_kws.qoperator.onnx",
    "tflite-micro/mnist_lstm.int8.tflite",
]
MODELS = [*BENCHMARKS.values(), *OTHERS]

# The best of TFLite Micro and TinyEngine: instructions on the M7 and the M55, RAM and flash.
PEERS = {
    "kws": (7_212_352, 1_696_918, 23_660, 107_696),
    "vww": (19_720_932, 6_034_851, 61_212, 247_152),
    "resnet8": (28_465_306, 4_421_981, 55_836, 150_732),
    "anomaly": (573_269, 63_306, 3_492, 279_804),
    "mcunet-vww": (33_454_872, 11_152_724, 94_552, 509_952),
}
# How many times fewer instructions we must take, on the M7 and the M55.
LEADS = {
    "kws": (2, 2),
    "vww": (2, 2),
    "resnet8": (2, 1.8),
    "anomaly": (1.5, 1.4),
    "mcunet-vww": (2, 2),
}
HALF_RAM = {"kws": 11_800, "vww": 36_000, "resnet8": 27_900, "mcunet-vww": 47_000}

# Each model takes a turn on one board. A longer search puts every model on every board.
IS_THOROUGH = int(os.environ.get("DUNNOCK_TEST_EFFORT", "1")) > 1
PAIRS = [
    (model, target)
    for m, model in enumerate(MODELS)
    for t, target in enumerate(TARGETS)
    if IS_THOROUGH or (m + t) % len(TARGETS) == 3
]


@pytest.mark.parametrize(("model", "target"), PAIRS)
def test_gives_the_hosts_bytes_in_the_stated_ram(dunnock, shared, model, target):
    report = dunnock.json("verify", shared / "models" / model, "--target", target, "--samples", 1)
    assert report["backends"] == [target]
    assert report["values_checked"] > 0
    assert report["mismatches"] == 0


def measure(dunnock, shared, name, *flags):
    """What the board measures, and the bounds that the header states, which must hold."""
    model = shared / "models" / BENCHMARKS[name]
    measured, stated = (dunnock.json(command, model, *flags) for command in ("bench", "inspect"))
    assert measured["ram_bytes"] <= stated["ram_bytes"]
    assert measured["flash_bytes"] <= stated["flash_bytes"]
    return measured, stated


@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.parametrize(("core", "target"), [(0, "cortex-m7"), (1, "cortex-m55")])
def test_beats_the_best_peer(dunnock, shared, name, core, target):
    measured, stated = measure(dunnock, shared, name, "--target", target)
    *instructions, ram_bytes, flash_bytes = PEERS[name]
    assert measured["instructions"] * LEADS[name][core] <= instructions[core]
    assert stated["ram_bytes"] <= ram_bytes
    assert stated["flash_bytes"] <= flash_bytes


@pytest.mark.parametrize(("name", "budget"), HALF_RAM.items())
def test_still_leads_in_half_the_ram(dunnock, shared, name, budget):
    measured, stated = measure(dunnock, shared, name, "--target", "cortex-m7", "--ram", budget)
    assert stated["ram_bytes"] <= budget
    assert measured["instructions"] * 1.5 <= PEERS[name][0]


@pytest.mark.parametrize(
    "model",
    [
        "backbones/mbv2-w0.35.int8.onnx",
        "mcunet/mcunet-detection.int8.tflite",
        "tflite-micro/person_detect.int8.tflite",
        "varied/micro_kws.qdq.onnx",
    ],
)
@pytest.mark.parametrize(("target", "ceiling"), [("cortex-m7", 1.6), ("cortex-m55", 0.35)])
def test_other_models_take_like_instructions_for_a_mac(dunnock, shared, model, target, ceiling):
    measured = dunnock.json("bench", shared / "models" / model, "--target", target)
    assert measured["instructions"] <= ceiling * measured["live_macs"]

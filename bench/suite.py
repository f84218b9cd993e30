"""The models of the scoreboard, and the ratio to the fastest other runtime that each aims at."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import CACHE, ROOT, SHARED, output_of

BACKBONES = ["backbones/mbv2-w0.35", "backbones/mcunet-5fps", "backbones/proxyless-w0.3"]
#: For the geometric mean of the backbones in int8.
BACKBONES_TARGET = 3.0


@dataclass(frozen=True)
class Case:
    """`source` is in the shared models if it has a folder, and else is one of networks.py."""

    source: str
    precision: str
    target: float = 1

    @property
    def network(self) -> str:
        return Path(self.source).name

    @property
    def title(self) -> str:
        return f"{self.network} {self.precision}"


def both(source: str, int8_target: float = 1, float_target: float = 1) -> list[Case]:
    return [Case(source, "int8", int8_target), Case(source, "f32", float_target)]


CASES = [
    *(case for source in BACKBONES for case in both(source, 2.5, 1.2)),
    Case("mlperf-tiny/kws", "int8", 2.5),
    *both("mlperf-tiny/vww", 2.5),
    Case("mcunet/mcunet-detection", "int8", 2),
    *both("varied/ultraface-slim", 2),
    *both("varied/fastestdet", 2),
    *both("mobilenet-v3-small", 2),
    *both("odd-cnn", 2),
    *both("mobilenet-v2", 1.5),
    *both("mlperf-tiny/resnet8", 1.3),
    *both("mlperf-tiny/anomaly", 1.3),
    *both("mlp", 1.3),
    *both("mlp-batch-256"),
    *both("efficientnet-b0"),
    *both("resnet-18"),
    *both("shufflenet-v2"),
    *both("squeezenet"),
    *both("vit"),
    Case("varied/blazeface", "f16"),
    Case("varied/har-conv1d", "f32"),
    Case("varied/dtln-lstm", "f32"),
    Case("varied/gtcrn-gru", "f32"),
    Case("tflite-micro/mnist_lstm", "f32"),
    *both("lstm"),
    Case("gru", "f32"),
]


def write_samples(program: Path, model: Path, count: int) -> Path:
    """Seeded random samples for a model with one float input."""
    shape = json.loads(output_of(program, "inspect", model, "--json"))["inputs"][0]["shape"]
    path = CACHE / "samples.npy"
    CACHE.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(1).uniform(-1, 1, [count, *shape[1:]]).astype(np.float32))
    return path


def make_networks(cases: list[Case]) -> None:
    names = {case.source for case in cases if "/" not in case.source}
    if missing := sorted(name for name in names if not (CACHE / f"{name}.f32.onnx").exists()):
        CACHE.mkdir(parents=True, exist_ok=True)
        output_of(sys.executable, ROOT / "bench" / "networks.py", CACHE, *missing)


def file_of(case: Case, program: Path) -> Path | None:
    """A model that is not published in int8 is quantized by dunnock. None if it is not here."""
    published = (SHARED / "models").glob(f"{case.source}.{case.precision}.*")
    if found := next(published, None):
        return found
    path = CACHE / f"{case.network}.{case.precision}.onnx"
    if not path.exists() and case.precision == "int8":
        source = file_of(Case(case.source, "f32"), program)
        if source:
            samples = write_samples(program, source, 10)
            output_of(program, "quantize", source, "--data", samples, "-o", path)
    return path if path.exists() else None

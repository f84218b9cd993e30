"""Compares dunnock's int8 with that of ONNX Runtime's three calibrators, on pretrained models.

Both tools get the same float ONNX file and the same 100 samples. Each result then runs in its own
tool's runtime, on the other samples. Times are CPU seconds, of the whole process for dunnock and of
the call to quantize_static for ONNX Runtime, whose results are kept in the work folder.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
CALIBRATION_SAMPLES = 100
CALIBRATORS = ("MinMax", "Entropy", "Percentile")

Floats = NDArray[np.float32]
Decoder = Callable[[bytes], Floats]


def pixels(size: int, mean: object, std: object, *, fit: str, planar: bool = False) -> Decoder:
    """`fit` is as dunnock's --resize."""

    def decode(file: bytes) -> Floats:
        image = Image.open(io.BytesIO(file)).convert("RGB")
        side = min(*image.size, size) if fit == "none" else min(image.size)
        left, top = ((length - side) // 2 for length in image.size)
        if fit != "squash":
            image = image.crop((left, top, left + side, top + side))
        resized = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
        values: Floats = ((resized - np.array(mean)) / np.array(std)).astype(np.float32)
        return values.transpose(2, 0, 1) if planar else values

    return decode


def keyword_features(file: bytes) -> Floats:
    codes = np.frombuffer(file, np.int8).reshape(49, 10, 1)
    return ((codes - 83.0) * 0.584703).astype(np.float32)


@dataclass(frozen=True)
class Case:
    """`source` is a path under ../shared/models, or the name of a timm model."""

    source: str
    data: str
    decode: Decoder


def from_timm(name: str, size: int = 224, *, is_centred: bool = False) -> Case:
    mean, std = (127.5, 127.5) if is_centred else ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))
    return Case(f"timm/{name}", "imagenet1k", pixels(size, mean, std, fit="crop", planar=True))


CASES = {
    "mbv1-w0.25": Case(
        "backbones/mbv1-w0.25.f32.tflite", "imagenet1k", pixels(128, 127.5, 127.5, fit="none")
    ),
    "resnet8": Case("mlperf-tiny/resnet8.f32.tflite", "cifar10", pixels(32, 0, 1, fit="none")),
    "vww": Case("mlperf-tiny/vww.f32.tflite", "person", pixels(96, 0, 255, fit="squash")),
    "kws": Case("mlperf-tiny/kws.hybrid.tflite", "kws", keyword_features),
    "mobilenetv3_small": from_timm("mobilenetv3_small_100.lamb_in1k"),
    "resnet18": from_timm("resnet18.a1_in1k"),
    "mobilenetv2": from_timm("mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": from_timm("efficientnet_b0.ra_in1k"),
    "vit_tiny": from_timm("vit_tiny_patch16_224.augreg_in21k_ft_in1k", is_centred=True),
    "resnet50": from_timm("resnet50.a1_in1k", 160),
}


@dataclass(frozen=True)
class Result:
    accuracy: float
    signal_to_noise_db: float
    seconds: float


def read_samples(case: Case, shared: Path) -> tuple[Floats, NDArray[np.int64]]:
    """At most 1,100, shuffled, from the test split first."""
    with tarfile.open(shared / "data" / f"{case.data}.tar") as archive:
        members = [member for member in archive if member.name.count("/") == 3]
        classes = sorted({member.name.split("/")[2] for member in members})
        members = [members[i] for i in np.random.default_rng(0).permutation(len(members))]
        members.sort(key=lambda member: "/test/" not in member.name)
        members = members[: 1000 + CALIBRATION_SAMPLES]
        files = (archive.extractfile(member) for member in members)
        x = np.stack([case.decode(file.read()) for file in files if file])
    return x, np.array([classes.index(member.name.split("/")[2]) for member in members])


def export_from_timm(name: str, example: Floats, path: Path) -> None:
    import timm
    import torch

    module = timm.create_model(name, pretrained=True).eval()
    torch.onnx.export(module, (torch.from_numpy(example),), path, dynamo=False, opset_version=20)


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, x: Floats) -> None:
        self.feeds = [{name: sample[None]} for sample in x]
        self.set_range(0, len(x))

    def __len__(self) -> int:
        return len(self.feeds)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.left: Iterator[dict[str, Floats]] = iter(self.feeds[start_index:end_index])

    def get_next(self) -> dict[str, Floats] | None:
        return next(self.left, None)


class Comparison:
    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.program: Path = arguments.dunnock
        self.folder: Path = arguments.work / name
        self.model = self.folder / "float.onnx"
        if not (self.folder / "expected.npy").exists():
            self.prepare(CASES[name], arguments.shared)
        self.expected = np.load(self.folder / "expected.npy")
        self.labels = np.load(self.folder / "labels.npy")

    def prepare(self, case: Case, shared: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        x, labels = read_samples(case, shared)
        np.savez(self.folder / "calibration.npz", x=x[-CALIBRATION_SAMPLES:])
        np.save(self.folder / "test.npy", x[:-CALIBRATION_SAMPLES])
        np.save(self.folder / "labels.npy", labels[:-CALIBRATION_SAMPLES])
        if not case.source.startswith("timm/"):
            self.dunnock("convert", shared / "models" / case.source, "-o", self.model)
        elif not self.model.exists():
            export_from_timm(case.source, x[:1], self.model)
        np.save(self.folder / "expected.npy", self.run_in_onnxruntime(self.model))

    def dunnock(self, *arguments: object) -> float:
        """Returns the CPU seconds that the command took."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([self.program, *map(str, arguments)], check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def run_in_onnxruntime(self, path: Path) -> Floats:
        session = session_of(path)
        name = session.get_inputs()[0].name
        x = np.load(self.folder / "test.npy", mmap_mode="r")
        return np.concatenate([session.run(None, {name: sample[None]})[0] for sample in x])

    def result(self, outputs: Floats, seconds: float = 0) -> Result:
        noise = max(np.sum(np.square(outputs - self.expected)), 1e-30)
        decibels = 10 * np.log10(np.sum(np.square(self.expected)) / noise)
        return Result(100 * np.mean(outputs.argmax(1) == self.labels), float(decibels), seconds)

    def ours(self) -> Result:
        small, outputs = self.folder / "dunnock.onnx", self.folder / "outputs.npz"
        data = self.folder / "calibration.npz"
        seconds = self.dunnock("quantize", self.model, "--data", data, "-o", small)
        self.dunnock("run", small, self.folder / "test.npy", "-o", outputs)
        (y,) = np.load(outputs).values()
        return self.result(y, seconds)

    def theirs(self, calibrator: str) -> Result:
        kept = self.folder / f"{calibrator}.json"
        if not kept.exists():
            small = kept.with_suffix(".onnx")
            x = np.load(self.folder / "calibration.npz")["x"]
            reader = Reader(session_of(self.model).get_inputs()[0].name, x)
            start = time.process_time()
            quantization.quantize_static(
                self.model,
                small,
                reader,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod[calibrator],
                # The histogram calibrators would hold every tensor of every sample at once.
                extra_options={} if calibrator == "MinMax" else {"CalibStridedMinMax": 10},
            )
            seconds = time.process_time() - start
            result = self.result(self.run_in_onnxruntime(small), seconds)
            kept.write_text(json.dumps(asdict(result)))
        return Result(**json.loads(kept.read_text()))


def cell(result: Result) -> str:
    return f"{result.accuracy:.1f}, {result.signal_to_noise_db:.1f} dB, {result.seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--calibrators", nargs="*", default=CALIBRATORS, choices=CALIBRATORS)
    parser.add_argument("--dunnock", type=Path, default=ROOT / "build" / "dunnock")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "quantization")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(CASES):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")

    print("| model | float | dunnock |", *(f"{name} |" for name in arguments.calibrators))
    print("|---|---:|" + "---|" * (1 + len(arguments.calibrators)))
    for name in arguments.models:
        comparison = Comparison(name, arguments)
        results = [comparison.ours(), *map(comparison.theirs, arguments.calibrators)]
        accuracy = comparison.result(comparison.expected).accuracy
        print(f"| {name} | {accuracy:.1f} |", *(f"{cell(item)} |" for item in results), flush=True)


if __name__ == "__main__":
    main()

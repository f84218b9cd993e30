"""Times dunnock beside ONNX Runtime, OpenVINO and LiteRT, once their outputs agree with its own."""

import argparse
import json
import platform
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import avx2
import numpy as np
import onnx
from onnx_forms import inputs_of, shape_of, with_static_shapes
from peers import PEERS, Job, Ready, Tensors, settings
from program import ROOT, SHARED, output_of

DEFAULT_MODELS = ["backbones/*.onnx", "mlperf-tiny/*.int8.tflite", "mlperf-tiny/*.f32.tflite"]

# Limits on an output's distance from dunnock's, relative to its length. Runtimes round int8 layers
# differently, and over 50 layers that grows to about 0.1.
FLOAT_TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.25


@dataclass
class Entry:
    """One runtime in one setting. One with a `problem` is not timed."""

    runtime: str
    setting: str
    distance: float = 0
    problem: str | None = None
    rounds_us: list[float] = field(default_factory=list)
    median_us: float | None = None


@dataclass
class Row:
    model: str
    # The time of each runtime's best setting.
    median_us: dict[str, float]
    # The fastest peer's time over dunnock's.
    speedup: float | None
    entries: list[Entry]


def dunnock(options: argparse.Namespace, *arguments: object) -> str:
    return output_of(options.program, *arguments)


def random_inputs(model: onnx.ModelProto) -> Tensors:
    random = np.random.default_rng(0)
    inputs = {}
    for value in inputs_of(model.graph):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        are_codes = dtype in (np.int8, np.uint8)
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if are_codes else (-1, 1)
        inputs[value.name] = random.uniform(low, high, shape_of(value)).astype(dtype)
    return inputs


def prepare(options: argparse.Namespace, path: Path) -> tuple[Job, Tensors]:
    """The peers' job, and dunnock's outputs for it."""
    with tempfile.TemporaryDirectory() as folder:
        converted, given, got = (Path(folder, name) for name in ("m.onnx", "in.npz", "out.npz"))
        # This also leaves refusing a bad file to dunnock, which explains itself.
        dunnock(options, "convert", path, "-o", converted)
        is_tflite = path.read_bytes()[4:8] == b"TFL3"
        model = with_static_shapes(onnx.load(converted if is_tflite else path))
        job = Job(model, path if is_tflite else None, random_inputs(model), options.threads)
        np.savez(given, allow_pickle=False, **job.inputs)
        dunnock(options, "run", path, given, "-o", got)
        return job, dict(np.load(got))


def distance(outputs: Tensors, expected: Tensors) -> float:
    def relative(name: str) -> float:
        ours = expected[name].astype(float)
        difference = outputs[name].reshape(ours.shape) - ours
        return float(np.linalg.norm(difference) / max(float(np.linalg.norm(ours)), 1e-30))

    return float(np.max([relative(name) for name in expected]))


def median_over(run: Callable[[], float], seconds: float) -> float:
    """After a warm-up of a fifth as long."""
    for duration in (seconds / 5, seconds):
        end = time.perf_counter() + duration
        times = [run()]
        while time.perf_counter() < end:
            times.append(run())
    return statistics.median(times)


def load_peers(job: Job, expected: Tensors, is_avx2: bool) -> list[tuple[Entry, Ready | None]]:
    tolerance = QUANTIZED_TOLERANCE if job.is_quantized else FLOAT_TOLERANCE
    loaded: list[tuple[Entry, Ready | None]] = []
    for runtime, setting, load in settings(job):
        entry = Entry(runtime, setting)
        if is_avx2 and runtime != PEERS["openvino"] and not avx2.can_hide_instructions():
            loaded.append((replace(entry, problem="it cannot be held to AVX2 here"), None))
            continue
        try:
            ready = load()
            entry.distance = distance(ready.outputs, expected)
            if not entry.distance <= tolerance:
                entry.problem = f"its outputs differ from dunnock's by {entry.distance:.2g}"
        except Exception as error:  # Each runtime has its own kinds.
            entry.problem = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        loaded.append((entry, None if entry.problem else ready))
    return loaded


def compare(options: argparse.Namespace, path: Path) -> Row:
    peers = load_peers(*prepare(options, path), options.avx2)
    ours = Entry("dunnock", "default")
    flags = ["--threads", options.threads, "--seconds", options.seconds, "--json"]
    flags += ["--isa", "avx2"] if options.avx2 else []
    for _ in range(options.rounds):
        ours.rounds_us.append(json.loads(dunnock(options, "bench", path, *flags))["median_us"])
        for entry, ready in peers:
            if ready:
                entry.rounds_us.append(median_over(ready.run, options.seconds))
    entries = [ours, *(entry for entry, _ in peers)]
    best: dict[str, float] = {}
    for entry in entries:
        if entry.rounds_us:
            entry.median_us = statistics.median(entry.rounds_us)
            best[entry.runtime] = min(entry.median_us, best.get(entry.runtime, np.inf))
    theirs = [best[peer] for peer in PEERS.values() if peer in best]
    return Row(path.name, best, min(theirs) / best["dunnock"] if theirs else None, entries)


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    match = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", info)
    return f"{match[3]} (family {match[1]}, model {match[2]})" if match else platform.machine()


def versions(options: argparse.Namespace) -> dict[str, str]:
    ours = {"dunnock": dunnock(options, "--version").split()[-1]}
    return ours | {name: version(package) for package, name in PEERS.items()}


def problems(row: Row) -> list[str]:
    return [
        f"Not timed: {row.model} in {entry.runtime} ({entry.setting}): {entry.problem}"
        for entry in row.entries
        if entry.problem
    ]


def print_table(rows: list[Row], versions: dict[str, str], options: argparse.Namespace) -> None:
    print(f"| model | {' | '.join(versions)} | fastest peer / dunnock |")
    print(f"|---|{'--:|' * (len(versions) + 1)}")
    for row in rows:
        times = [
            f"{row.median_us[name]:,.1f}" if name in row.median_us else "-" for name in versions
        ]
        speedup = f"{row.speedup:.2f}" if row.speedup else "-"
        print(f"| {row.model} | {' | '.join(times)} | {speedup} |")
    print(f"\nMicroseconds a run, the median of {options.rounds} rounds of {options.seconds} s.")
    print(f"Threads: {options.threads}. Processor: {processor()}.")
    print(", ".join(f"{name} {number}" for name, number in versions.items()) + ".")
    for row in rows:
        for problem in problems(row):
            print(f"\n{problem}")


def default_models() -> list[Path]:
    folder = SHARED / "models"
    found = [path for pattern in DEFAULT_MODELS for path in sorted(folder.glob(pattern))]
    return found or [ROOT / "examples" / "fashion" / "clothes.onnx"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="default: those in ../shared, else the demo's")
    add("--threads", type=int, default=1, help="for every runtime (default: 1)")
    add("--rounds", type=int, help="turns that each runtime takes (default: 7)")
    add("--seconds", type=float, help="length of a turn (default: 0.2)")
    add("--quick", action="store_true", help="3 rounds of 0.03 s")
    add("--avx2", action="store_true", help="hold every runtime to AVX2")
    add("--json", action="store_true", help="print every setting's rounds as one JSON object")
    add("--program", type=Path, default=ROOT / "build" / "dunnock", help="the dunnock to time")
    options = parser.parse_args()
    options.rounds = options.rounds or (3 if options.quick else 7)
    options.seconds = options.seconds or (0.03 if options.quick else 0.2)
    if min(options.threads, options.rounds, options.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    return options


def main() -> None:
    options = parse_options()
    if options.avx2:
        avx2.restart_held()
    numbers = versions(options)
    rows = []
    for path in options.models or default_models():
        print(f"Timing {path.name}", file=sys.stderr)
        rows.append(compare(options, path))
    if options.json:
        setup = {"processor": processor(), "threads": options.threads, "versions": numbers}
        print(json.dumps({**setup, "models": [asdict(row) for row in rows]}, indent=2))
    else:
        print_table(rows, numbers, options)


if __name__ == "__main__":
    main()

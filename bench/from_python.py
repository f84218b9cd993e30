"""Times calls from Python on one core, beside PyTorch and ONNX Runtime, and weighs saved files.

Run it as `make bench-python`.
"""

import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import dunnock

ROUNDS = 15
SECONDS_IN_ROUND = 0.01

Call = Callable[[], object]


def mlp(inputs: int, hidden: int, outputs: int) -> Any:
    nn = torch.nn
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs)).eval()


def in_onnxruntime(model: dunnock.Model, x: Any) -> Call:
    # It reports its use over the network unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx(), options)
    return partial(session.run, [model.outputs[0].name], {model.inputs[0].name: x.numpy()})


def microseconds(calls: dict[str, Call]) -> dict[str, list[float]]:
    """The contenders take turns, so that a busy moment does not fall on one of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            for _ in range(3):
                call()
            end = time.perf_counter() + SECONDS_IN_ROUND
            while (start := time.perf_counter()) < end:
                for _ in range(10):
                    call()
                times[name].append((time.perf_counter() - start) * 1e5)
    return times


def compare(sizes: tuple[int, int, int], batch: int) -> None:
    module = mlp(*sizes)
    x = torch.randn(batch, sizes[0])
    model = dunnock.from_torch(module, x)
    small = model.quantize("int8", data=torch.randn(320, sizes[0]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # This is torch.jit.trace, which PyTorch 2.16 keeps under this name only.
        traced = torch.jit._trace.trace(module, x)
    with torch.inference_mode():
        error = (model(x) - module(x)).abs().max()
        times = microseconds(
            {
                "torch.jit.trace fp32": partial(traced, x),
                "ONNX Runtime fp32": in_onnxruntime(model, x),
                "ONNX Runtime int8": in_onnxruntime(small, x),
                "dunnock fp32, array": partial(model, x.numpy()),
                "dunnock fp32, tensor": partial(model, x),
                "dunnock int8, array": partial(small, x.numpy()),
                "dunnock int8, tensor": partial(small, x),
            }
        )
    print(f"MLP {sizes} at batch {batch}; fp32 is within {error:.1e} of PyTorch")
    print(f"{'':22}{'least us':>10}{'median us':>11}{'speed-up':>10}")
    baseline = statistics.median(times["torch.jit.trace fp32"])
    for name, each in times.items():
        median = statistics.median(each)
        print(f"{name:22}{min(each):10.2f}{median:11.2f}{baseline / median:9.2f}x")
    print()


def weigh(sizes: tuple[int, int, int]) -> None:
    x = torch.randn(320, sizes[0])
    model = dunnock.from_torch(mlp(*sizes), x)
    forms = {"fp32": model, "fp16": model.quantize("fp16"), "int8": model.quantize("int8", x)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name, form in forms.items():
            form.save(path)
            print(f"MLP {sizes} in {name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    compare((256, 1024, 256), batch=256)
    compare((4, 8, 2), batch=1)
    weigh((512, 1024, 10))

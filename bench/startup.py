"""Time from the start of a process to its first answer, and peak memory, beside ONNX Runtime."""

import os
import statistics
import subprocess
import sys
import time
from importlib.metadata import distribution
from pathlib import Path

from program import CACHE, compiled

Command = list[object]

BARE_PYTHON: Command = [sys.executable, "-c", "import os, numpy; os._exit(0)"]
# Both leave at once, since tidying up is no part of the first answer.
DUNNOCK_SCRIPT = """
import os, sys, numpy, dunnock
dunnock.load(sys.argv[1], threads=1)(numpy.load(sys.argv[2]))
os._exit(0)
"""
ONNXRUNTIME_SCRIPT = """
import os, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: numpy.load(sys.argv[2])})
os._exit(0)
"""


def native_commands(program: Path, headers: Path, model: Path, sample: Path) -> list[Command]:
    """dunnock's and ONNX Runtime's. The latter's package has its library, but not the headers."""
    folder = Path(str(distribution("onnxruntime").locate_file("onnxruntime/capi")))
    library = next(folder.glob("libonnxruntime.so.*"))
    link = CACHE / "libonnxruntime.so.1"
    CACHE.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(library)
    theirs = compiled("first_answer.cc", f"-I{headers}", link, f"-Wl,-rpath,{CACHE}")
    return [[program, "run", model, sample, "--threads", 1], [theirs, model]]


def python_commands(model: Path, sample: Path) -> list[Command]:
    scripts = (DUNNOCK_SCRIPT, ONNXRUNTIME_SCRIPT)
    return [[sys.executable, "-c", script, model, sample] for script in scripts]


def run(command: Command, program: Path) -> str:
    """Returns its standard error. Python finds the package that was built with `program`."""
    package = str(program.parent / "python")
    environment = os.environ | {"PYTHONPATH": package, "ORT_DISABLE_TELEMETRY": "1"}
    arguments = [*map(str, command)]
    return subprocess.run(
        arguments, env=environment, capture_output=True, text=True, check=True
    ).stderr


def milliseconds(commands: list[Command], program: Path, rounds: int) -> list[float]:
    """The commands take turns, and each has its median."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            start = time.perf_counter()
            run(command, program)
            taken.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(taken) for taken in times]


def peak_mebibytes(command: Command, program: Path) -> float:
    # A child's peak starts at its parent's size, so a small program has to start it.
    return int(run(["time", "-f", "%M", *command], program).split()[-1]) / 1024

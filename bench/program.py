"""What the benchmarks share: where things are, and how they call dunnock and the compiler."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
#: What is slow to make stays here between runs.
CACHE = ROOT / "build" / "bench"


def output_of(*command: object) -> str:
    """A command that fails explains itself, and ends this program with its status."""
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stderr, end="", file=sys.stderr)
        sys.exit(result.returncode)
    return result.stdout


def compiled(source: str, *flags: object) -> Path:
    """A C++ file of this folder as a program or, by its flags, a library."""
    path = ROOT / "bench" / source
    built = CACHE / path.stem
    if not built.exists() or built.stat().st_mtime < path.stat().st_mtime:
        CACHE.mkdir(parents=True, exist_ok=True)
        output_of(os.environ.get("CXX", "c++"), "-std=c++17", "-O2", path, "-o", built, *flags)
    return built

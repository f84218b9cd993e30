"""Holds the other runtimes to AVX2, as on a processor that has nothing newer.

Only OpenVINO has a switch for that. The others are held where Linux can hide the rest from them.
"""

import os
import sys
from pathlib import Path

from program import compiled

SWITCH = "ONEDNN_MAX_CPU_ISA"


def can_hide_instructions() -> bool:
    return "cpuid_fault" in Path("/proc/cpuinfo").read_text()


def restart_held() -> None:
    """The runtimes look at the processor as they load, so this program has to start again."""
    held = {SWITCH: "AVX2"}
    if can_hide_instructions():
        held["LD_PRELOAD"] = str(compiled("hold_to_avx2.cc", "-shared", "-fPIC"))
    if not held.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | held)

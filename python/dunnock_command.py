"""The `dunnock` command of an installed package. It stands outside the package so that starting it
does not import NumPy."""

import importlib.util
import os
import signal
import sys


def main() -> None:
    package = importlib.util.find_spec("dunnock")
    assert package is not None and package.origin is not None
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(package.origin.removesuffix("__init__.py") + "dunnock", ["dunnock", *sys.argv[1:]])

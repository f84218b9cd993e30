"""Fixtures for the tests that drive the dunnock program."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# ONNX Runtime reports its use over the network unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A background job ignores SIGINT, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Program:
    """The dunnock program. Arguments may be paths and numbers as well as strings."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *arguments, status=0, **options):
        """Runs it and checks the exit status. `options` go to subprocess.run."""
        result = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
            **{"stdin": None if "input" in options else subprocess.DEVNULL, **options},
        )
        assert result.returncode == status, f"{result.args}\n{result.stdout}{result.stderr}"
        return result

    def json(self, *arguments, **options):
        """The object that the command prints with --json."""
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        """The message of a command that must refuse its input."""
        return self(*arguments, status=2, **options).stderr


@pytest.fixture(scope="session")
def dunnock():
    """build/dunnock, or the program that $DUNNOCK names."""
    path = Path(os.environ.get("DUNNOCK", ROOT / "build" / "dunnock")).resolve()
    assert path.exists(), f"{path} is missing: run make"
    return Program(path)


@pytest.fixture(scope="session")
def root():
    """The root of the checkout."""
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and data that may lie beside the checkout."""
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("needs the models and data in ../shared")
    return path

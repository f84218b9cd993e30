import subprocess
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def demo(root, dunnock, tmp_path_factory):
    """The folder that the demo wrote, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    script = root / "examples/fashion/demo.py"
    command = [sys.executable, script, "--program", dunnock.path, "--folder", folder]
    return SimpleNamespace(folder=folder, text=subprocess.check_output(command, text=True))

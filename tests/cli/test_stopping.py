"""What a signal or a full disk leaves behind."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from tiny_models import dense


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_emulator_and_removes_its_folders(dunnock, root, tmp_path, number):
    (tmp_path / "temporary").mkdir()
    emulator = tmp_path / "qemu-system-arm"
    emulator.write_text(f"#!/bin/sh\nexec 3>'{tmp_path}/alive'\nexec sleep 100\n")
    emulator.chmod(0o755)
    os.mkfifo(tmp_path / "alive")
    places = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path / "temporary")}
    words = [dunnock.path, "bench", root / "tests/learning/sample.onnx", "--target", "portable"]

    def listen():
        signal.signal(number, signal.SIG_DFL)

    with (
        subprocess.Popen(words, env=os.environ | places, preexec_fn=listen) as program,
        (tmp_path / "alive").open() as alive,
    ):
        assert list((tmp_path / "temporary").iterdir())
        program.send_signal(number)
        assert program.wait() == -number
        # The pipe ends when the emulator does.
        assert alive.read() == ""
    assert not list((tmp_path / "temporary").iterdir())


def test_a_kill_in_mid_write_leaves_the_old_file_or_the_new(dunnock, tmp_path):
    model = dense(tmp_path, np.ones((2000, 2000)))
    (tmp_path / "out").mkdir()
    output = tmp_path / "out/model.onnx"
    output.write_text("old")

    def is_writing():
        try:
            files = [file.readlink() for file in Path(f"/proc/{program.pid}/fd").iterdir()]
        except OSError:
            files = []
        return any(output.parent in file.parents for file in files) or program.poll() is not None

    with subprocess.Popen([dunnock.path, "convert", model, "-o", output]) as program:
        wait_for(is_writing)
        program.kill()
    for file in output.parent.iterdir():
        if file.read_bytes() != b"old":
            dunnock("inspect", file)


def test_a_full_disk_leaves_no_part_of_a_dump(dunnock, root, tmp_path):
    message = dunnock.refusal(
        *["verify", root / "tests/learning/sample.onnx", "--dump", tmp_path / "new/vectors"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert "cannot be written" in message
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_keeps_its_permissions(dunnock, tmp_path):
    output = tmp_path / "private.onnx"
    output.touch(0o600)
    dunnock("convert", dense(tmp_path, np.eye(2)), "-o", output)
    assert output.stat().st_mode & 0o777 == 0o600

"""What all commands share: help, refusals, JSON, terminals and output files."""

import os
import pty
import re
import resource
import subprocess

import numpy as np
import pytest
from tiny_models import dense, echo


@pytest.fixture
def folder(tmp_path):
    """Holds dense.onnx and an input for it, x.npz."""
    dense(tmp_path, np.arange(12).reshape(4, 3))
    np.savez(tmp_path / "x.npz", x=np.float32([[1, 0, 0, 0]]))
    return tmp_path


def test_every_command_has_examples_and_is_documented(dunnock, root):
    listing = dunnock("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"inspect", "run", "eval", "quantize", "bench"} <= set(commands)
    manual = "".join(page.read_text() for page in (root / "docs").glob("*.md"))
    for command in commands:
        text = dunnock(command, "--help").stdout
        assert f"  dunnock {command} " in text
        assert f"dunnock {command} " in manual
        assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in manual] == []
    assert re.fullmatch(r"dunnock \d+\.\d+\.\d+\n", dunnock("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "give a command"),
        ("quantise dense.onnx", "no command 'quantise'"),
        ("inspect", "MODEL is required"),
        ("inspect dense.onnx --fast", "--fast"),
        ("inspect missing.onnx", "missing.onnx"),
        ("inspect x.npz", "x.npz"),
        ("run dense.onnx missing.npy", "missing.npy"),
        ("run dense.onnx x.npz --mean one", "--mean: 'one'"),
        ("run dense.onnx x.npz --std 0", "above 0"),
        ("run dense.onnx x.npz --classes missing.txt", "missing.txt"),
        ("run dense.onnx x.npz -o out.csv", ".npz"),
        ("run dense.onnx x.npz -o nowhere/out.npz", "no folder nowhere"),
        ("eval dense.onnx --data x.npz", "no labels"),
        ("bench dense.onnx --threads 0", "--threads"),
        ("bench dense.onnx --isa mmx", "portable"),
        ("quantize dense.onnx", "--output is required"),
        ("quantize dense.onnx -o out.tflite", ".onnx"),
        ("quantize dense.onnx --max-drop 1 -o out.onnx", "--data"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(dunnock, folder, arguments, words):
    result = dunnock(*arguments.split(), status=2, cwd=folder)
    assert words in result.stderr
    assert result.stdout == ""
    assert sorted(path.name for path in folder.iterdir()) == ["dense.onnx", "x.npz"]


def test_json_has_the_figures(dunnock, folder):
    model = folder / "dense.onnx"
    inspection = dunnock.json("inspect", model)
    assert (inspection["macs"], inspection["weight_bytes"]) == (12, 4 * (12 + 3))
    assert inspection["ram_bytes"] > 0
    times = dunnock.json("bench", model, "--seconds", 0.01, "--batch", 3, "--isa", "portable")
    assert (times["batch"], times["isa"]) == (3, "portable")
    assert times["median_us"] >= times["fastest_us"] > 0
    sizes = dunnock.json("quantize", model, "-o", folder / "small.onnx")
    assert (sizes["bytes_before"], sizes["is_weights_only"]) == (model.stat().st_size, True)
    result = dunnock.json("run", model, folder / "x.npz")["results"][0]
    assert result["values"] == {"out": [0, 1, 2]}
    assert [entry["index"] for entry in result["top"]] == [2, 1, 0]


def test_an_input_is_never_overwritten(dunnock, folder):
    (folder / "link.onnx").symlink_to("dense.onnx")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments in [
        "quantize dense.onnx -o ./dense.onnx",
        "convert dense.onnx -o link.onnx",
        "run dense.onnx x.npz -o x.npz",
        "run dense.onnx . -o x.npz",
    ]:
        assert "would overwrite" in dunnock.refusal(*arguments.split(), cwd=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_write_that_fails_leaves_the_old_file(dunnock, folder):
    (folder / "out.npz").write_text("old")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    dunnock.refusal(
        "run", "dense.onnx", "x.npz", "-o", "out.npz", cwd=folder, preexec_fn=limit_files
    )
    assert (folder / "out.npz").read_text() == "old"
    assert len(list(folder.iterdir())) == 3


def test_names_stay_text(dunnock, folder):
    names = [b"\x1b[2Jwiped", b'caf\xe9, "50%2c"', "\u732b".encode()]
    (folder / "labels.txt").write_bytes(b"\n".join(names))
    dunnock("convert", "dense.onnx", "--classes", "labels.txt", "-o", "named.onnx", cwd=folder)
    text = dunnock("run", "named.onnx", "x.npz", cwd=folder).stdout
    assert all(name in text for name in [r"\x1b[2Jwiped", r'caf\xe9, "50%2c"', "\u732b"])
    classes = dunnock.json("inspect", folder / "named.onnx")["classes"]
    assert classes == [name.decode(errors="replace") for name in names]


def test_only_a_terminal_gets_a_progress_bar(dunnock, tmp_path):
    model, samples = echo(tmp_path, [1, 1]), tmp_path / "x.npy"
    np.save(samples, np.zeros((50, 1), np.float32))
    assert dunnock("run", model, samples).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(
        [dunnock.path, "run", model, samples],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        check=True,
    )
    drawn = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert re.match(rb"\rrunning \[[#.]+\] \d+/50", drawn)

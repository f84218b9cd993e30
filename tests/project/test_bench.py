"""The comparison with other runtimes. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys

import pytest

RUNTIMES = {"dunnock", "ONNX Runtime", "OpenVINO", "LiteRT"}


def compare(root, program, *arguments):
    command = [sys.executable, root / "bench/compare.py", "--program", program]
    command += ["--rounds", "1", "--seconds", "0.001", *arguments]
    return subprocess.check_output(command, text=True)


def assert_every_setting_is_timed(report):
    for row in json.loads(report)["models"]:
        assert [entry for entry in row["entries"] if entry["problem"]] == []
        times = row["median_us"]
        assert set(times) == RUNTIMES
        fastest_peer = min(times[name] for name in RUNTIMES - {"dunnock"})
        assert row["speedup"] == pytest.approx(fastest_peer / times["dunnock"])


def test_every_peer_runs_the_demo_models(root, dunnock, demo):
    models = [root / "examples/fashion/clothes.onnx", demo.folder / "clothes.int8.onnx"]
    assert_every_setting_is_timed(compare(root, dunnock.path, "--json", *models))


def test_every_peer_runs_both_formats(root, dunnock, shared):
    names = ["backbones/mbv2-w0.35.int8.onnx", "mlperf-tiny/resnet8.f32.tflite"]
    models = [shared / "models" / name for name in [*names, "mlperf-tiny/anomaly.int8.tflite"]]
    assert_every_setting_is_timed(compare(root, dunnock.path, "--json", *models))


def test_a_peer_with_other_outputs_is_not_timed(root, dunnock, tmp_path):
    skewed = tmp_path / "skewed"
    skewed.write_text(f"""#!{sys.executable}
import subprocess, sys, numpy
subprocess.run([{str(dunnock.path)!r}, *sys.argv[1:]], check=True)
if sys.argv[1] == "run":
    numpy.savez(sys.argv[-1], logits=numpy.load(sys.argv[-1])["logits"] * 1.01)
""")
    skewed.chmod(0o755)
    table = compare(root, skewed, root / "examples/fashion/clothes.onnx")
    assert "| - | - | - | - |" in table
    assert table.count("its outputs differ from dunnock's") == 3


def test_the_scoreboard_holds_a_ratio_to_its_target(root, dunnock, shared):
    command = [sys.executable, root / "bench/scoreboard.py", "--program", dunnock.path]
    command += ["--only", "speed", "--models", "kws", "--rounds", "1", "--seconds", "0.001"]
    lines = subprocess.check_output(command, text=True).splitlines()
    cells = next(line for line in lines if line.startswith("| kws")).split("|")[2:8]
    ours, *theirs, ratio, target = (float(cell.strip(" *").replace(",", "")) for cell in cells)
    assert ratio == pytest.approx(min(theirs) / ours, rel=0.05)
    assert ("**" in cells[4]) == (ratio < target)

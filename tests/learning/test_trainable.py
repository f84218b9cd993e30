"""Firmware that learns, used as a firmware engineer would use it.

sample.onnx is a small int8 network with a max pool. sample.checkpoint is the newest checkpoint that
driver.c saved for it, and stands for those in the field: every later version has to read it.
"""

import hashlib
import json
import re
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from toolchains import CORES, tool

HERE = Path(__file__).parent
MODEL = HERE / "sample.onnx"
SAMPLE = HERE / "sample.checkpoint"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def export(dunnock, folder, *flags, **options):
    flags = ("--trainable", "--name", "model", "-o", folder, *flags)
    return dunnock("export", MODEL, *flags, **options)


@pytest.fixture(scope="module")
def driver(dunnock, tmp_path_factory):
    """Runs driver.c on the host, and gives the status of its load and its outputs."""
    folder = tmp_path_factory.mktemp("driver")
    export(dunnock, folder, "--target", "portable", "--spare-classes", 2)
    checks = ["-O1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", *WARNINGS]
    tool("c++", "-std=c++11", *checks, "-c", "src/model.cpp", cwd=folder)
    tool("cc", "-std=c99", *checks, "-Isrc", HERE / "driver.c", "model.o", cwd=folder)

    def run(mode, cwd):
        status, *outputs = tool(folder / "a.out", mode, cwd=cwd).split()
        return int(status), np.float32(outputs).tolist()

    return run


def merged_outputs(dunnock, folder):
    report = dunnock.json("merge", MODEL, folder / "flash.bin", "-o", folder / "merged.onnx")
    np.save(folder / "x.npy", np.float32(np.arange(1440) % 37 - 18).reshape(1, 3, 24, 20) / 32)
    dunnock("run", folder / "merged.onnx", folder / "x.npy", "-o", folder / "y.npz")
    (outputs,) = np.load(folder / "y.npz").values()
    return report, outputs[0].tolist()


def test_what_a_device_learns_survives_a_reset_and_comes_back(dunnock, driver, tmp_path):
    status, outputs = driver("learn", tmp_path)
    assert (status, len(outputs)) == (0, 4)
    assert driver("load", tmp_path) == (0, outputs)
    report, merged = merged_outputs(dunnock, tmp_path)
    assert (report["steps"], report["added_classes"], merged) == (200, 1, outputs)


def test_the_sample_checkpoint_has_the_documented_format(dunnock, driver, tmp_path):
    content = SAMPLE.read_bytes()
    magic, version, _, recipe, state, sequence, classes = struct.unpack_from("<4sI8s4I", content)
    assert (magic, version, sequence, classes) == (b"DNCK", 1, 1, 4)
    assert len(content) == 32 + recipe + state + 4
    assert zlib.crc32(content[:-4]) == int.from_bytes(content[-4:], "little")
    assert struct.unpack_from("<3i", content, 32) == (0, 1, 2)
    assert "weights" in json.loads(content[44 : 32 + recipe])

    (tmp_path / "flash.bin").write_bytes(content)
    report, merged = merged_outputs(dunnock, tmp_path)
    assert driver("load", tmp_path) == (0, merged)
    export(dunnock, tmp_path / "out", "--target", "portable", "--spare-classes", 2)
    deltas = re.search(r"DELTA_BYTES (\d+)", (tmp_path / "out/src/model.h").read_text())[1]
    assert (
        report["weights_sha256"]
        == hashlib.sha256(content[32 + recipe :][: int(deltas)]).hexdigest()
    )


def test_a_bad_checkpoint_is_refused_and_changes_nothing(dunnock, driver, tmp_path):
    content = SAMPLE.read_bytes()
    flash, out = tmp_path / "flash.bin", tmp_path / "out.onnx"
    foreign = content[:8] + bytes(8) + content[16:-4]
    for bad, status, cause in [
        (b"\xff" * 4096, -2, "holds no checkpoint"),
        (content[:-100], -3, "damaged or cut short"),
        (content[:500] + bytes([content[500] ^ 1]) + content[501:], -3, "damaged"),
        (foreign + zlib.crc32(foreign).to_bytes(4, "little"), -4, "another model"),
    ]:
        flash.write_bytes(bad)
        assert driver("load", tmp_path)[0] == status
        assert cause in dunnock.refusal("merge", MODEL, flash, "-o", out)

    other = onnx.load(MODEL)
    weights = max(other.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weights.raw_data = weights.raw_data[::-1]
    onnx.save(other, tmp_path / "other.onnx")
    assert "another model" in dunnock.refusal("merge", tmp_path / "other.onnx", SAMPLE, "-o", out)
    assert not out.exists()


def test_an_emulated_run_gives_the_hosts_weights_in_the_stated_ram(dunnock, tmp_path):
    random = np.random.default_rng(0)
    inputs = np.float32(random.uniform(-1, 1, (30, 3, 24, 20)))
    np.savez(tmp_path / "data.npz", x=inputs, y=np.arange(30) % 2)
    target = ["--target", "cortex-m4", "--input", "rows"]
    flags = [MODEL, "--data", tmp_path / "data.npz", "--steps", 5, "--rate", 0.01, *target]
    host = dunnock.json("train", *flags, "-o", tmp_path / "host.onnx")
    device = dunnock.json("train", *flags, "--emulate", "-o", tmp_path / "device.onnx")
    assert device["weights_sha256"] == host["weights_sha256"]
    assert 0 <= host["ram_bytes"] - device["measured_ram_bytes"] <= 512
    assert device["instructions_per_step"] == device["instructions"] > 0
    exported = dunnock.json(
        "export", tmp_path / "host.onnx", "--trainable", *target, "-o", tmp_path / "out"
    )
    assert exported["ram_bytes"] == host["ram_bytes"]


def test_a_plan_still_fits_a_model_that_was_saved(dunnock, tmp_path):
    model = onnx.load(MODEL)
    for node in model.graph.node:
        node.name = f"node of {node.name}"
    layer = [node.output[0] for node in model.graph.node if node.op_type == "Conv"][-1]
    onnx.save(model, tmp_path / "first.onnx")
    dunnock("convert", tmp_path / "first.onnx", "-o", tmp_path / "saved.onnx")
    (tmp_path / "plan.json").write_text(json.dumps({"biases_from": layer}))
    flags = ["--trainable", "--plan", tmp_path / "plan.json", "--target", "portable"]
    dunnock("export", tmp_path / "saved.onnx", *flags, "-o", tmp_path / "out")


def test_an_autoencoder_scores_and_learns_without_labels(dunnock, shared, tmp_path):
    model = shared / "models/mlperf-tiny/anomaly.int8.tflite"
    flags = ["--trainable", "--loss", "reconstruct", "--target", "portable", "--name", "hum"]
    dunnock("export", model, *flags, "-o", tmp_path)
    (tmp_path / "user.cc").write_text("""
        #include <stdio.h>
        #include "src/hum.cpp"
        void listen() {
          for (int i = 0; i < HUM_INPUT_SIZE; ++i) hum_input()[i] = hum_quantize_input(-20 - i % 7);
        }
        int main() {
          hum_set_rate(1e-5F);
          for (int step = 0; step < 20; ++step) {
            listen();
            float loss, score = hum_anomaly_score();
            listen();
            if (hum_train(&loss) != HUM_OK || loss != score) return 1;
            printf("%.9g ", score);
          }
        }""")
    tool("c++", "user.cc", cwd=tmp_path)
    scores = np.float32(tool(tmp_path / "a.out").split())
    assert scores[-1] < 0.9 * scores[0]

    scale, zero_point = 0.3910152, 89
    codes = np.int8(np.rint((-20 - np.arange(640) % 7) / scale) + zero_point)
    np.save(tmp_path / "x.npy", codes[None])
    dunnock("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    (output,) = np.load(tmp_path / "y.npz").values()
    encoding = dunnock.json("inspect", model)["outputs"][0]
    real = (output - float(encoding["zero_point"])) * encoding["scale"]
    assert scores[0] == pytest.approx(
        np.mean((real - (np.float32(codes) - zero_point) * scale) ** 2), rel=1e-3
    )


def test_clang_compiles_it_for_a_core(dunnock, tmp_path):
    export(dunnock, tmp_path, "--target", "cortex-m55", "--input", "rows")
    core = ["--target=arm-none-eabi", "-ffreestanding", *CORES["cortex-m55"]]
    tool("clang++", *core, *WARNINGS, "-c", "src/model.cpp", cwd=tmp_path)


def test_flags_that_cannot_work_are_refused(dunnock, tmp_path):
    folder = tmp_path / "out"
    assert (
        "--save-plan"
        in export(dunnock, folder, "--target", "portable", "--ram", "2K", status=1).stderr
    )
    assert (
        "cannot reconstruct"
        in export(dunnock, folder, "--target", "portable", "--loss", "reconstruct", status=2).stderr
    )
    plain = ["export", MODEL, "--target", "portable", "-o", folder]
    assert "go with --trainable" in dunnock.refusal(*plain, "--spare-classes", 1)
    assert not folder.exists()


def test_the_example_learns_on_the_emulated_board(dunnock, root, tmp_path):
    script = root / "examples/on_device/run.py"
    printed = tool(sys.executable, script, "--program", dunnock.path, "--folder", tmp_path)
    assert "going on from step 1000" in printed
    # Without the shoes, 70% is the most that a model can reach.
    assert (
        dunnock.json("eval", tmp_path / "learned.onnx", "--data", tmp_path / "test.npz")["accuracy"]
        > 80
    )


@pytest.mark.parametrize("flags", [["--input", "rows"], ["--loss", "mse"]])
def test_the_exported_example_learns_and_goes_on(dunnock, tmp_path, flags):
    export(dunnock, tmp_path, "--target", "portable", *flags)
    tool("c++", "-c", "src/model.cpp", cwd=tmp_path)
    tool("cc", "-std=c99", *WARNINGS, "-Isrc", "examples/learn.c", "model.o", cwd=tmp_path)
    printed = "".join(tool(tmp_path / "a.out", cwd=tmp_path) for _ in range(2))
    losses = np.float32(re.findall(r"loss (\S+)", printed))
    assert losses[-1] < losses[0]
    assert merged_outputs(dunnock, tmp_path)[0]["steps"] == 20

    dunnock("export", MODEL, "--target", "portable", "--name", "model", "-o", tmp_path)
    assert not (tmp_path / "examples/learn.c").exists()

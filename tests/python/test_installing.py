import subprocess

import numpy as np
from onnx_models import Mlp, rows

import dunnock


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_a_cpp_program_finds_the_installed_library(root, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", root / "build", "--prefix", tmp_path / "first")
    (tmp_path / "first").rename(prefix)
    run(
        "cmake",
        root / "examples/installed",
        "-B",
        build,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", build)

    model, x = dunnock.load(Mlp().onnx()).quantize(data=rows(100)), rows(1)
    model.save(tmp_path / "model.onnx")
    printed = run(build / "run_model", tmp_path / "model.onnx", input=" ".join(map(str, x[0])))
    np.testing.assert_array_equal(np.array([printed.split()], np.float32), model(x))
    assert dunnock.__version__ in run(prefix / "bin/dunnock", "--version")


def test_missing_dependencies_are_named_with_their_command(root, tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    command = ["cmake", root, "-B", tmp_path, "-GNinja", *hidden]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "sudo apt-get install libarchive-dev libbz2-dev libcli11-dev" in result.stderr

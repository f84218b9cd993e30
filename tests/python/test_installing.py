import subprocess
from pathlib import Path

import numpy as np
import pytest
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


@pytest.mark.skipif(
    not Path("/usr/share/doc/nettle-dev/copyright").exists(), reason="needs Debian's licence files"
)
def test_a_wheels_libraries_come_with_their_licences(root, tmp_path):
    places = [f"-DPROGRAM={root}/build/dunnock", f"-DFOLDER={tmp_path}"]
    run("cmake", *places, "-P", root / "cmake/bundle.cmake", cwd=tmp_path)
    assert list(tmp_path.glob("lib/libexif.so*"))
    assert "LGPL" in next(tmp_path.glob("licenses/libexif[0-9]*/copyright")).read_text()
    assert (tmp_path / "licenses/libhwy-dev/copyright").exists()
    assert "LESSER GENERAL PUBLIC" in (tmp_path / "licenses/common-licenses/LGPL-2.1").read_text()

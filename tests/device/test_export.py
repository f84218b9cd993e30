"""The exported folder, used as a firmware engineer would use it."""

import os
import re
import resource
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from toolchains import CORES, WARNINGS, tool

HOSTILE = '*/ "; int x\\\n#error ??/\n%s @name@ \\'


def save_network(path, seed=0, prefix=""):
    """An int8 network with float edges, and a kernel of every common kind."""
    random = np.random.default_rng(seed)
    nodes, constants = [], []

    def constant(value):
        constants.append(numpy_helper.from_array(value, f"c{len(constants)}"))
        return constants[-1].name

    def node(op, inputs, **attributes):
        name = f"{prefix}{op}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def rounded(value, scale=0.047, zero_point=-7):
        encoding = [constant(np.float32(scale)), constant(np.int8(zero_point))]
        return node("DequantizeLinear", [node("QuantizeLinear", [value, *encoding]), *encoding])

    def weights(*shape):
        codes = constant(random.integers(-127, 128, shape, dtype=np.int8))
        scale = constant(np.float32(0.013 / np.sqrt(np.prod(shape[1:]))))
        return node("DequantizeLinear", [codes, scale, constant(np.int8(0))])

    x = rounded(f"{prefix}x", 0.0079, 0)
    x = rounded(node("Relu", [node("Conv", [x, weights(8, 3, 3, 3)], pads=[1] * 4)]), 0.019)
    y = rounded(node("Conv", [x, weights(8, 1, 3, 3)], pads=[1] * 4, group=8), 0.017)
    y = rounded(node("Conv", [y, weights(8, 8, 1, 1)]), 0.0131)
    x = rounded(node("MaxPool", [rounded(node("Add", [x, y]))], kernel_shape=[2, 2]))
    x = rounded(node("Flatten", [rounded(node("GlobalAveragePool", [x]), 0.011)]), 0.011)
    x = rounded(node("Gemm", [x, weights(3, 8)], transB=1), 0.0123)
    x = rounded(node("Softmax", [x]), 1 / 256, -128)
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info(f"{prefix}x", TensorProto.FLOAT, [1, 3, 24, 20])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 3])],
        constants,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("model") / "net.int8.onnx")


def test_a_final_arg_max(dunnock, model, tmp_path):
    network = onnx.load(model)
    scores = network.graph.output.pop().name
    network.graph.node.append(helper.make_node("ArgMax", [scores], ["best"], axis=1, keepdims=0))
    network.graph.output.append(helper.make_tensor_value_info("best", TensorProto.INT64, [1]))
    onnx.save(network, tmp_path / "net.onnx")
    dunnock("export", tmp_path / "net.onnx", "--target", "cortex-m7", "-o", tmp_path / "out")
    assert "const int32_t* net_output(void);" in (tmp_path / "out/src/net.h").read_text()
    assert dunnock.json("verify", tmp_path / "net.onnx", "--target", "cortex-m7")["mismatches"] == 0


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("target", CORES)
def test_compiles_cleanly_and_needs_no_library(dunnock, model, tmp_path, target):
    dunnock("export", model, "--target", target, "-o", tmp_path)
    build = [*CORES[target], *WARNINGS, "-c", tmp_path / "src/net.cpp", "-o", tmp_path / "net.o"]
    clang = ["clang++", "--target=arm-none-eabi", "-ffreestanding"]
    for compiler in ["arm-none-eabi-g++"], clang:
        tool(*compiler, "-std=c++17", "-O0", *build)
        tool(*compiler, "-std=c++11", "-Os", "-fno-exceptions", "-fno-rtti", *build)
        # Without an FPU, any float arithmetic would show here, as would the heap.
        needed = tool("arm-none-eabi-nm", "--undefined-only", "-j", tmp_path / "net.o").split()
        integers = (
            r"mem(cpy|set)|__aeabi_(mem\w+|u?[il]div(mod)?|l(mul|asr|lsl|lsr))|__gnu_thumb1\w+"
        )
        assert [name for name in needed if not re.fullmatch(integers, name)] == []


def test_a_c_program_gets_the_desks_answers_from_two_models(dunnock, model, tmp_path):
    models = {"one": model, "two": save_network(tmp_path / "other.onnx", seed=1)}
    for name, path in models.items():
        dunnock("export", path, "--target", "portable", "--name", name, "-o", tmp_path / name)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(user C CXX)
        add_subdirectory(one)
        add_subdirectory(two)
        add_executable(user user.c)
        target_compile_options(user PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
        target_link_libraries(user PRIVATE dunnock::one dunnock::two)""")
    (tmp_path / "user.c").write_text("""
        #include <stdio.h>
        #include "one.h"
        #include "two.h"
        int main(void) {
          for (int i = 0; i < ONE_INPUT_SIZE; ++i) {
            one_input()[i] = one_quantize_input((float)(i % 37 - 18) / 16);
            two_input()[i] = two_quantize_input((float)(i % 37 - 18) / 16);
          }
          one_run();
          two_run();
          for (int i = 0; i < 3; ++i) printf("%.9g ", one_dequantize_output(one_output()[i]));
          for (int i = 0; i < 3; ++i) printf("%.9g ", two_dequantize_output(two_output()[i]));
          return one_self_test() != -1 || two_self_test() != -1;
        }""")
    tool("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build")
    tool("cmake", "--build", tmp_path / "build")
    answers = np.float32(tool(tmp_path / "build/user").split()).reshape(2, 3)

    np.save(tmp_path / "x.npy", np.float32(np.arange(1440) % 37 - 18).reshape(1, 3, 24, 20) / 16)
    for answer, path in zip(answers, models.values(), strict=True):
        dunnock("run", path, tmp_path / "x.npy", "-o", tmp_path / "y.npz")
        (expected,) = np.load(tmp_path / "y.npz").values()
        assert answer.tolist() == expected[0].tolist()
    assert answers[0].tolist() != answers[1].tolist()


def run_example(folder, name):
    tool("c++", *WARNINGS, "-c", folder / f"src/{name}.cpp", "-o", folder / "model.o")
    sources = [folder / "examples/main.c", folder / "model.o"]
    tool(
        "cc", "-std=c99", "-Wall", "-Werror", "-I", folder / "src", *sources, "-o", folder / "main"
    )
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=False).stdout


@pytest.mark.parametrize("name", [HOSTILE, "stdint"])
def test_names_stay_text(dunnock, tmp_path, name):
    model = save_network(tmp_path / "m.onnx", prefix=HOSTILE)
    label = HOSTILE.replace("\n", " ")
    (tmp_path / "classes.txt").write_text("".join(f"{label}{i}\n" for i in range(3)))
    flags = ["--name", name, "--classes", tmp_path / "classes.txt", "--input", "rows"]
    report = dunnock.json("export", model, "--target", "host", *flags, "-o", tmp_path / "out")
    assert re.fullmatch(r"[a-z][a-z0-9_]*", report["name"])
    assert f"That is the class {label}" in run_example(tmp_path / "out", report["name"])


def test_a_model_without_inputs_is_exported(dunnock, tmp_path):
    scores = numpy_helper.from_array(np.float32([1, 3, 2]))
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [3])
    nodes = [helper.make_node("Constant", [], ["y"], value=scores)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [output])), tmp_path / "m.onnx")
    dunnock("export", tmp_path / "m.onnx", "--target", "portable", "-o", tmp_path / "out")
    assert "is number 1" in run_example(tmp_path / "out", "m")


def test_the_header_states_what_the_board_measures(dunnock, model, tmp_path):
    flags = ["--target", "cortex-m4", "--ram", "8K"]
    stated = dunnock.json("export", model, *flags, "-o", tmp_path)
    measured = dunnock.json("bench", model, *flags, "--layers")
    header = (tmp_path / "src/net.h").read_text()
    for figure in "ram", "arena", "stack", "flash":
        key = f"{figure}_bytes"
        assert f"#define NET_{key.upper()} {stated[key]}\n" in header
        assert 0 < measured[key] <= stated[key]
    assert measured["arena_bytes"] == stated["arena_bytes"]
    assert stated["ram_bytes"] <= 8 * 1024
    assert sum(layer["instructions"] for layer in measured["layers"]) == measured["instructions"]
    assert "A run writes over the inputs" in header


def test_a_budget_too_small_gets_the_least_that_would_do(dunnock, model, tmp_path):
    command = ["export", model, "--target", "cortex-m7", "-o", tmp_path / "out", "--ram"]
    verdict = dunnock.json("inspect", model, "--target", "cortex-m7", "--ram", 100, status=1)
    least = verdict["least_ram_bytes"]
    assert not verdict["fits"]
    message = dunnock(*command, least - 1, status=1).stderr
    assert str(least) in message.replace(",", "")
    assert verdict["fullest_layer"] in message
    assert contents(tmp_path) == {}
    assert dunnock.json(*command, least)["ram_bytes"] == least


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "cortex-m9"], "cortex-m55"),
        (["--ram", "64K"], "--target"),
        (["--target", "portable", "--ram", "lots"], "64K"),
        (["--target", "portable", "--ram", "0"], "64K"),
        (["--target", "portable", "--input", "columns"], "rows"),
        (["--target", "portable", "--threads", "2"], "host"),
    ],
)
def test_bad_flags_are_explained(dunnock, model, flags, message):
    assert message in dunnock.refusal("bench", model, *flags)


def test_only_the_emulator_needs_tools_and_says_how_to_get_them(dunnock, model, tmp_path):
    for folder in "bin", "tmp":
        (tmp_path / folder).mkdir()
    bare = {"env": {**os.environ, "PATH": str(tmp_path / "bin"), "TMPDIR": str(tmp_path / "tmp")}}
    target = [model, "--target", "cortex-m4"]
    assert dunnock.json("inspect", *target, "--ram", "1M", **bare)["fits"]
    dunnock("export", *target, "-o", tmp_path / "out", **bare)
    assert "apt install gcc-arm-none-eabi" in dunnock.refusal("verify", *target, **bare)
    (tmp_path / "bin/arm-none-eabi-gcc").symlink_to(shutil.which("arm-none-eabi-gcc"))
    assert "apt install qemu-system-arm" in dunnock.refusal("bench", *target, **bare)
    assert contents(tmp_path / "tmp") == {}


def test_a_second_export_keeps_the_users_files(dunnock, model, tmp_path):
    dunnock("export", model, "--target", "cortex-m55", "-o", tmp_path)
    assert (tmp_path / "src/dunnock/helium.h").exists()
    (tmp_path / "src/main.c").write_text("mine")
    dunnock("export", model, "--target", "cortex-m7", "-o", ".", cwd=tmp_path)
    assert (tmp_path / "src/main.c").read_text() == "mine"
    assert "cortex-m7" in (tmp_path / "README.md").read_text()
    assert not (tmp_path / "src/dunnock/helium.h").exists()


def test_classes_must_fit_the_output(dunnock, model, tmp_path):
    flags = ["--target", "portable", "--classes", "a,b", "-o", tmp_path]
    assert "2 classes" in dunnock.refusal("export", model, *flags)


@pytest.mark.parametrize("exported_before", [False, True])
@pytest.mark.parametrize("path", ["CMakeLists.txt", "examples/main.c"])
def test_a_file_in_the_way_stops_the_export(dunnock, model, tmp_path, path, exported_before):
    if exported_before:
        dunnock("export", model, "--target", "portable", "-o", tmp_path)
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("mine")
    before = contents(tmp_path)
    assert path in dunnock.refusal("export", model, "--target", "cortex-m4", "-o", tmp_path)
    assert contents(tmp_path) == before


def test_another_models_folder_is_left_alone(dunnock, model, tmp_path):
    command = ["export", model, "--target", "portable", "-o", tmp_path]
    dunnock(*command)
    assert "'net'" in dunnock.refusal(*command, "--name", "other")


@pytest.mark.parametrize("exported_before", [False, True])
def test_a_full_disk_changes_nothing(dunnock, model, tmp_path, exported_before):
    if exported_before:
        dunnock("export", model, "--target", "portable", "-o", tmp_path / "out")
    before = contents(tmp_path)
    message = dunnock.refusal(
        *["export", model, "--target", "cortex-m7", "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
    )
    assert "cannot be written" in message
    assert contents(tmp_path) == before

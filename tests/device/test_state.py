"""Firmware of a model with state, driven from C."""

import numpy as np
import pytest
from toolchains import CORES, WARNINGS, tool

MAIN = """
#include <stdio.h>
#include "net.h"
static void call(void (*run)(void)) {
  for (int i = 0; i < NET_INPUT_SIZE; ++i) net_input()[i] = i % 28 == i / 28 ? 127 : -128;
  run();
  for (int i = 0; i < NET_OUTPUT_SIZE; ++i) printf("%d ", net_output()[i]);
}
int main(void) {
  call(net_step);
  call(net_step);
  call(net_run);
  call(net_step);
  net_reset();
  call(net_step);
  return net_self_test() != -1;
}"""


@pytest.fixture
def model(shared):
    return shared / "models/tflite-micro/mnist_lstm.int8.tflite"


def test_steps_as_a_stream_does_and_resets(dunnock, model, tmp_path):
    dunnock("export", model, "--target", "portable", "--name", "net", "-o", tmp_path)
    source = tmp_path / "src/net.cpp"
    (tmp_path / "main.cpp").write_text(MAIN)
    build = ["-std=c++11", *WARNINGS, source]
    tool("arm-none-eabi-g++", *CORES["portable"], *build, "-Os", "-c", "-o", tmp_path / "net.o")
    tool("clang++", *build, "-I", source.parent, tmp_path / "main.cpp", "-o", tmp_path / "main")
    answers = np.int8(tool(tmp_path / "main").split()).reshape(5, 10)

    np.save(tmp_path / "x.npy", np.int8([np.eye(28) * 255 - 128] * 2))
    dunnock("run", model, tmp_path / "x.npy", "--stream", "-o", tmp_path / "y.npy")
    desk = np.load(tmp_path / "y.npy")
    assert not np.array_equal(desk[0], desk[1])
    np.testing.assert_array_equal(answers, desk[[0, 1, 0, 1, 0]])


def test_inspect_lists_the_state(dunnock, model):
    assert len(dunnock.json("inspect", model)["states"]) == 2

import re

import pytest

# As examples/fashion/train.py measured it.
PYTORCH_ACCURACY = 90.83


def figures(demo, row):
    line = re.search(f"^{row} .*", demo.text, re.MULTILINE)[0].replace(",", "")
    return [float(number) for number in re.findall(r"[\d.]+", line)[:2]]


def test_int8_is_smaller_and_as_accurate(demo):
    before, after = figures(demo, "size")
    assert after == (demo.folder / "clothes.int8.onnx").stat().st_size < 0.45 * before
    before, after = figures(demo, "accuracy")
    assert before == pytest.approx(PYTORCH_ACCURACY, abs=0.05)
    assert after > before - 0.5


def test_it_learns_shoes_within_64_kb(demo):
    assert figures(demo, "RAM")[1] <= 64 * 1024
    last_layer, searched = figures(demo, "correct")
    assert searched > max(last_layer + 10, 90)

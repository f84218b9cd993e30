"""NumPy's files, raw bytes and recordings as inputs, and .npz as the output."""

import numpy as np
import pytest
from onnx import helper
from tiny_models import echo, output_of, save

VALUES = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "f2", ">i2", "u2", ">u4", "i8", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_type_and_order(dunnock, tmp_path, dtype, order):
    array = VALUES.astype(dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    found = output_of(dunnock, echo(tmp_path, [1, 3, 4]), tmp_path / "x.npy")
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, array)


def test_inputs_go_by_name_or_by_position(dunnock, tmp_path):
    row, output = (np.float32, [1, 2]), "/layer.0/r\u00e9sultat:0"
    nodes = [helper.make_node("Sub", ["y", "x"], [output])]
    model = save(tmp_path / "sub.onnx", nodes, {"y": row, "x": row}, {output: row})
    y, x = np.float32([[5, 7], [1, 1]]), np.float32([[1, 2], [3, 4]])
    np.savez_compressed(tmp_path / "both.npz", x=x, y=y)
    np.savez(tmp_path / "one.npz", x=x)
    np.save(tmp_path / "y.npy", y)
    np.save(tmp_path / "x.npy", x)
    for files in [["both.npz"], ["y.npy", "x.npy"]]:
        dunnock("run", model, *files, "-o", "out.npz", cwd=tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")[output], y - x)
    assert "no array for input 'y'" in dunnock.refusal("run", model, tmp_path / "one.npz")


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((4, 3), "f4"), "[4,3]"),
        (np.zeros((0, 3, 4), "f4"), "too short"),
        (np.zeros((30, 4), "f4"), "--hop"),
        (np.zeros((3, 4), "u1"), "--std"),
        (np.zeros((3, 4), "c8"), "<c8"),
        (np.zeros((3, 4), "U2"), "text"),
        (np.zeros((3, 4), object), "pickled"),
        (np.zeros(3, "f4,f4"), "named fields"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(dunnock, tmp_path, array, words):
    np.save(tmp_path / "bad.npy", array)
    message = dunnock.refusal("run", echo(tmp_path, [1, 3, 4]), tmp_path / "bad.npy")
    assert "bad.npy" in message
    assert words in message


def test_an_integer_input_takes_only_what_it_can_hold(dunnock, tmp_path):
    np.save(tmp_path / "x.npy", [[1.0, 2.5]])
    assert "2.5" in dunnock.refusal("run", echo(tmp_path, [1, 2], np.int32), tmp_path / "x.npy")


def test_raw_bytes_need_a_type(dunnock, tmp_path):
    model, path = echo(tmp_path, [1, 3, 4]), tmp_path / "x.bin"
    VALUES.astype(np.int8).tofile(path)
    assert "--raw" in dunnock.refusal("run", model, path)
    assert "int8:SCALE:ZERO" in dunnock.refusal("run", model, path, "--raw", "int8")
    assert "12 at a time" in dunnock.refusal("run", model, path, "--raw", "float32")
    found = output_of(dunnock, model, path, "--raw", "int8:0.5:3")
    np.testing.assert_array_equal(found, (VALUES - 3) * 0.5)


@pytest.mark.parametrize("shape", [[1, 4, 3], [1, 3, 4], [1, 12]])
@pytest.mark.parametrize("name", ["walk.csv", "walk.npy"])
def test_a_recording_is_cut_into_windows(dunnock, tmp_path, shape, name):
    rows = np.arange(33.0).reshape(11, 3)
    np.savetxt(tmp_path / "walk.csv", rows, delimiter=",", header="x,y,z")
    np.save(tmp_path / "walk.npy", rows)
    flags = ["--hop", 3, "--mean", "0,1,2"]
    found = output_of(dunnock, echo(tmp_path, shape), tmp_path / name, *flags)
    windows = np.stack([rows[start : start + 4] - [0, 1, 2] for start in (0, 3, 6)])
    expected = windows.transpose(0, 2, 1) if shape[1] == 3 else windows.reshape(3, *shape[1:])
    np.testing.assert_array_equal(found, expected)

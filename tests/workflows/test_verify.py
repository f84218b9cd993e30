"""dunnock verify, and its test vectors against arithmetic written independently."""

import subprocess
from fractions import Fraction

import numpy as np
import pytest

DEMO = "examples/fashion/clothes.onnx"
INT8_MODELS = [
    "backbones/mcunet-5fps.int8.onnx",
    "backbones/mbv1-w0.25.uint8.tflite",
    "mlperf-tiny/anomaly.int8.tflite",
    "mlperf-tiny/kws.int8.tflite",
    "mlperf-tiny/resnet8.int8.tflite",
    "mlperf-tiny/vww.int8.tflite",
    "mcunet/mcunet-vww.int8.tflite",
]
CONV = ["--op", "conv", "--shape", "1,5,6,4", "--shape", "6,3,3,2"]
CONV += ["--set", "stride=2,1", "--set", "padding=1,0,1,2", "--set", "clamp=0,inf"]


@pytest.mark.parametrize("model", INT8_MODELS)
def test_real_models_have_no_mismatch(dunnock, shared, model):
    report = dunnock.json("verify", shared / "models" / model, "--samples", 1)
    assert report["mismatches"] == 0
    assert all(row["values_checked"] > 0 for row in report["operators"])
    assert {row["result"] for row in report["operators"]} <= {"exact", "algorithm"}


def test_a_float_model_is_held_to_a_tolerance(dunnock, root):
    report = dunnock.json("verify", root / DEMO, "--samples", 1)
    assert report["mismatches"] == 0
    assert "tolerance" in {row["result"] for row in report["operators"]}


def test_data_is_used_and_error_is_reported_apart(dunnock, shared):
    model = shared / "models/mlperf-tiny/kws.int8.tflite"
    arguments = ["verify", model, "--data", shared / "data/kws.tar", "--raw", "int8"]
    report = dunnock.json(*arguments, "--samples", 2, "--error")
    assert (report["samples"], report["mismatches"]) == (2, 0)
    first = report["quantization_error"][0]
    assert 20 < first["own_snr_db"] < 55
    assert first["clipped_percent"] < 1
    assert "integer algorithm" in dunnock(*arguments, "--samples", 1).stdout


def exact_conv(v):
    """The definition, in rational arithmetic."""
    top, left, bottom, right = v["padding"]
    steps = v["input0"][0].astype(int) - v["input0_zero_point"]
    steps = np.pad(steps, [(top, bottom), (left, right), (0, 0)])
    outputs, height, width, depth = v["weights"].shape
    result = np.zeros_like(v["output"])
    for _, y, x, channel in np.ndindex(result.shape):
        first = channel // (outputs // v["groups"]) * depth
        y0, x0 = y * v["stride"][0], x * v["stride"][1]
        window = steps[y0 : y0 + height, x0 : x0 + width, first : first + depth]
        total = int((window * v["weights"][channel]).sum() + v["bias"][channel])
        unit = Fraction(float(v["input0_scale"])) * Fraction(float(v["weights_scale"][channel]))
        code = round(total * unit / Fraction(float(v["output_scale"])))
        result[0, y, x, channel] = np.clip(code + v["output_zero_point"], *v["output_range"])
    return result


def test_vectors_without_a_model_follow_the_definition(dunnock, tmp_path):
    dunnock("verify", "--dump", tmp_path, *CONV)
    vectors = dict(np.load(tmp_path / "000_conv0.npz"))
    assert vectors["output"].shape == (1, 3, 6, 6)
    assert vectors["groups"] == 2
    assert vectors["output"].max() == 127
    np.testing.assert_array_equal(vectors["output"], exact_conv(vectors))


def test_vectors_of_a_model_chain_and_follow_the_definition(dunnock, shared, tmp_path):
    model = shared / "models/mlperf-tiny/kws.int8.tflite"
    dunnock("verify", model, "--samples", 1, "--dump", tmp_path)
    first, second = (dict(np.load(path)) for path in sorted(tmp_path.glob("*.npz"))[:2])
    np.testing.assert_array_equal(first["output"], second["input0"])
    np.testing.assert_array_equal(second["output"], exact_conv(second))


def test_c_arrays_compile_and_hold_the_same_values(dunnock, tmp_path):
    dunnock("verify", "--dump", tmp_path, *CONV)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "000_conv0.h"\n'
        "int main(void) {\n"
        "  fwrite(conv0_output, sizeof conv0_output, 1, stdout);\n"
        "  fwrite(conv0_weights_scale, sizeof conv0_weights_scale, 1, stdout);\n"
        "  fwrite(conv0_bias, sizeof conv0_bias, 1, stdout);\n"
        "  return conv0_output_shape[3] != 6;\n}\n"
    )
    compiler = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    vectors = np.load(tmp_path / "000_conv0.npz")
    assert printed == b"".join(vectors[k].tobytes() for k in ("output", "weights_scale", "bias"))


def test_every_listed_operator_dumps(dunnock, tmp_path):
    names = dunnock.refusal("verify", "--op", "Nothing").split("there are ")[1].strip().split(", ")
    assert len(names) > 40
    second = {"Conv": "3,1,1,4", "Dense": "3,4"}
    arithmetic = ["Add", "Div", "Fmod", "Max", "Min", "Mod", "Mul", "Pow", "PRelu", "Sub"]
    for name in [*arithmetic, "MatMul", "Concat"]:
        second[name] = "1,4,4,4"
    for name in names:
        more = ["--shape", second[name]] if name in second else []
        dunnock("verify", "--dump", tmp_path / name, "--op", name, "--shape", "1,4,4,4", *more)
        (vectors,) = (tmp_path / name).glob("*.npz")
        assert len(np.unique(np.load(vectors)["output"])) > 1, name


def test_a_seed_decides_the_vectors(dunnock, tmp_path):
    def vectors(folder, seed):
        dunnock("verify", "--dump", tmp_path / folder, *CONV, "--seed", seed)
        return (tmp_path / folder / "000_conv0.npz").read_bytes()

    assert vectors("a", 1) == vectors("b", 1) != vectors("c", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--op"),
        ([DEMO, "--op", "Relu"], "not both"),
        (["--op", "Conv", "--shape", "1,5,5,3"], "2 shapes"),
        (["--op", "Conv", "--shape", "1,5,5,3", "--shape", "4,3,3,2"], "3 channels"),
        (["--op", "Relu", "--shape", "1,0"], "'0' is not a whole number of 1"),
        (["--op", "Relu", "--shape", "1,two"], "'two'"),
        (["--op", "Relu", "--shape", "4", "--set", "stride=2"], "no attribute 'stride'"),
        (["--op", "Relu", "--shape", "4", "--set", "output_scale=0"], "finite and positive"),
        (["--op", "MaxPool", "--shape", "1,4,4,1", "--set", "stride=1.5"], "whole number"),
        (["--op", "Softmax", "--shape", "4", "--set", "axis=3"], "axis"),
        ([DEMO], "no quantized operator"),
    ],
)
def test_refusals_say_why_and_write_nothing(dunnock, root, tmp_path, arguments, message):
    assert message in dunnock.refusal("verify", "--dump", tmp_path / "out", *arguments, cwd=root)
    assert not (tmp_path / "out").exists()

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import Mlp, rows

from dunnock import load


def test_a_cnn_halves_and_runs_in_onnxruntime(dunnock, root, tmp_path):
    original, path = root / "examples/fashion/clothes.onnx", tmp_path / "half.onnx"
    printed = dunnock.json("quantize", original, "--to", "fp16", "-o", path)
    assert path.stat().st_size == printed["bytes_after"] < 0.53 * printed["bytes_before"]
    assert printed["out_of_range"] == []
    onnx.checker.check_model(path, full_check=True)

    half = load(path)
    x = rows(3, 28 * 28).reshape(3, 1, 28, 28)
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {half.inputs[0].name: x})
    np.testing.assert_allclose(half(x), theirs, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(half(x), load(original)(x), atol=2e-2, rtol=1e-2)
    np.testing.assert_array_equal(half(x), load(original).quantize("fp16")(x))
    assert half.verify().mismatches == 0


def test_only_the_weights_are_rounded():
    mlp = Mlp()
    half = load(mlp.onnx()).quantize("fp16")
    for name in "w0", "w1":
        mlp.constants[name] = mlp.constants[name].astype(np.float16).astype(np.float32)
    # Sums and activations pass the largest float16.
    x = rows(20) * 1e6
    np.testing.assert_array_equal(half(x), load(mlp.onnx())(x))


@pytest.mark.parametrize(
    ("factor", "peak", "count", "words"),
    [(1, 1e5, 2, "2 of its 128 weights are too large"), (1e-7, 1e-6, 128, "too small")],
)
def test_weights_out_of_range_stay_float32(factor, peak, count, words):
    mlp = Mlp()
    mlp.constants["w0"] *= factor
    mlp.constants["w0"][0, :2] = peak, -peak
    with pytest.warns(UserWarning, match=f"dense0 stays float32: .*{words}"):
        half = load(mlp.onnx()).quantize("fp16")
    (found,) = half.report.out_of_range
    assert (found.layer, found.count, found.total) == ("dense0", count, 128)
    assert found.largest == np.float32(peak)
    assert [layer.weight_bytes for layer in half.inspect().layers] == [144 * 4, 48 * 2 + 3 * 4]


def test_data_scores_it_and_it_can_go_on_to_int8():
    half = load(Mlp().onnx()).quantize("fp16", data=rows(100))
    assert half.report.score.signal_to_noise_db > 60
    assert half.quantize("int8", data=rows(100)).inspect().is_quantized

"""Each method against the command that does the same."""

import json

import numpy as np
import pytest
from onnx import helper
from onnx_models import Mlp, onnx_bytes, rows, subtractor
from PIL import Image

from dunnock import BudgetError, CheckError, Error, load

MLP = Mlp()
X = rows(300)
Y = MLP(X).argmax(axis=1)


@pytest.fixture(scope="module")
def model():
    return load(MLP.onnx())


@pytest.fixture(scope="module")
def small(model):
    return model.quantize("int8", data=(X, Y))


@pytest.fixture(autouse=True)
def files(model, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.onnx")
    small.save("small.onnx")
    np.savez("data.npz", x=X, y=Y)


def test_quantize(dunnock, small):
    printed = dunnock.json("quantize", "model.onnx", "--data", "data.npz", "-o", "out.onnx")
    np.testing.assert_array_equal(load("out.onnx")(X), small(X))
    assert small.report.bytes_after == len(small.to_onnx())
    assert small.report.score.accuracy_after == printed["accuracy_after"]


def one_reused_buffer():
    x = np.empty((50, 8), np.float32)
    for start in range(0, 300, 50):
        x[:] = X[start : start + 50]
        yield x, Y[start : start + 50]


@pytest.mark.parametrize(
    "data",
    [
        lambda: "data.npz",
        lambda: [X, Y],
        lambda: {"x": X.astype(np.float64), "y": Y.astype(np.uint16)},
        lambda: [(X[:7], Y[:7]), (X[7:], Y[7:])],
        lambda: zip(X, Y.tolist(), strict=True),
        one_reused_buffer,
    ],
)
def test_every_form_of_data_is_the_same(model, small, data):
    assert model.quantize(data=data()).to_onnx() == small.to_onnx()


def test_data_for_several_inputs():
    a, b = rows(50, 2), rows(50, 2, seed=2)
    for data in (a, b), {"b": b, "a": a}, [(a[:9], b[:9]), (a[9:], b[9:])]:
        np.testing.assert_array_equal(load(subtractor()).predict(data)[0], a - b)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no samples"),
        ([X, X[:, :7], X], "differ in shape"),
        ([(X, Y, Y)] * 3, "holds 3 arrays"),
        ("nowhere", "nowhere"),
    ],
)
def test_bad_data(model, data, message):
    with pytest.raises(Error, match=message):
        model.quantize(data=data)


def test_quantize_warns_and_checks(model):
    with pytest.warns(UserWarning, match="only the weights are int8") as caught:
        assert model.quantize().report.is_weights_only
    assert caught[0].filename == __file__
    with pytest.raises(CheckError, match="max_drop") as failure:
        model.quantize(data=(X, Y), max_drop=-1)
    assert failure.value.result.inspect().is_quantized
    with pytest.raises(Error, match="int8, fp16 and int4"):
        model.quantize("int7")


def test_progress_may_stop_the_work(model):
    def stop(stage, done, total):
        raise InterruptedError(f"{stage} {done} of {total}")

    with pytest.raises(InterruptedError, match="of 240"):
        model.quantize(data=X, progress=stop)


def test_evaluate(model):
    result = model.evaluate((X, Y))
    assert (result.accuracy, result.samples, result.predictions) == (100, 300, tuple(Y))
    assert model.evaluate("data.npz", split="held-out").samples == 60
    with pytest.raises(CheckError, match="wrong order"):
        model.evaluate((X, (Y + 1) % 3))


def test_predict_prepares_images(root):
    model = load(root / "examples/fashion/clothes.onnx", mean=10, std=[200], resize="squash")
    assert model.preprocessing.items() >= {"mean": (10,), "std": (200,), "resize": "squash"}.items()
    pixels = np.random.default_rng(0).integers(0, 256, (28, 28), np.uint8)
    Image.fromarray(pixels).save("shirt.png")
    expected = model((pixels[None, None] - 10.0) / 200)
    np.testing.assert_allclose(model.predict("shirt.png"), expected, atol=1e-5)
    with pytest.raises(Error, match="std="):
        model.with_preprocessing(std=0.229, resize="crop")


def test_verify(dunnock, small):
    result = small.verify()
    assert (result.mismatches, result.message) == (0, "")
    assert result.values_checked == dunnock.json("verify", "small.onnx")["values_checked"]
    assert all(layer.own_snr_db > 30 for layer in small.quantization_error(X))
    assert {path.suffix for path in small.dump_test_vectors("vectors")} == {".h", ".npz"}


def test_bench(small):
    result = small.bench(batch=4, seconds=0.01, steps=True)
    assert result.batch == 4
    assert sum(step.macs for step in result.steps) == small.inspect().macs


def test_firmware(dunnock, small, tmp_path):
    printed = dunnock.json("export", "small.onnx", "--target", "cortex-m4", "-o", "theirs")
    result = small.export("ours", target="cortex-m4", name="small")
    assert result.report.ram_bytes == printed["ram_bytes"] == small.inspect("cortex-m4").ram_bytes
    for path in result.files:
        assert (tmp_path / "ours" / path).read_text() == (tmp_path / "theirs" / path).read_text()
    assert small.bench("cortex-m4", ram="4K").instructions > small.inspect().macs / 2
    with pytest.raises(BudgetError) as failure:
        small.export("none", target="cortex-m4", ram=16)
    assert failure.value.least_bytes == result.report.least_ram_bytes
    with pytest.raises(Error, match="name one"):
        small.verify(ram="64K")


def test_train(dunnock, small, tmp_path):
    tuned = small.train((X, Y), epochs=2, seed=3)
    flags = ["--epochs", 2, "--seed", 3, "-o", "out.onnx", "--save-plan", "plan.json"]
    printed = dunnock.json("train", "small.onnx", "--data", "data.npz", *flags)
    assert tuned.report.weights_sha256 == printed["weights_sha256"]
    assert tuned.report.plan == json.loads((tmp_path / "plan.json").read_text())
    for plan in tuned.report.plan, "plan.json":
        assert small.train((X, Y), epochs=2, seed=3, plan=plan).to_onnx() == tuned.to_onnx()


def test_inspect_training(dunnock, small):
    printed = dunnock.json("inspect", "small.onnx", "--new-classes", 40)["training"]
    rows = small.inspect_training(new_classes=40)
    assert [{"step": row.saving, "ram_bytes": row.bytes} for row in rows] == printed
    assert small.inspect_training("host", new_classes=40) == rows
    flags = ["inspect", "small.onnx", "--new-classes", 40, "--ram"]
    assert dunnock.json(*flags, rows[-1].bytes)["fits"]
    assert not dunnock.json(*flags, rows[-1].bytes - 1, status=1)["fits"]


def test_a_model_with_a_fixed_batch_trains_and_keeps_it(small):
    fixed = load(MLP.onnx(batch=4)).quantize("int8", data=(X, Y))
    tuned, free = (model.train((X, Y), steps=50, rate=0.01) for model in (fixed, small))
    assert tuned.inputs == fixed.inputs
    np.testing.assert_array_equal(tuned(X[:4]), free(X[:4]))


def test_the_host_is_a_target_as_in_the_commands(dunnock, small):
    printed = dunnock.json("export", "small.onnx", "--target", "host", "-o", "theirs")
    assert small.export("ours", "host").report.flash_bytes == printed["flash_bytes"]
    assert small.train((X, Y), steps=3, rate=0.01, target="host").report.steps == 3
    with pytest.raises(Error, match="for the host"):
        small.bench("cortex-m4", batch=2)


def test_predict_keeps_a_sequence_whole_as_run_does():
    mean = helper.make_node("ReduceMean", ["x"], ["mean"], axes=[0])
    nodes = [mean, helper.make_node("Sub", ["x", "mean"], ["y"])]
    model = load(onnx_bytes(nodes, {"x": ["time", 8]}, {"y": ["time", 8]}))
    np.testing.assert_allclose(model.predict(X), X - X.mean(axis=0), atol=1e-5)


def test_learning_on_a_device(dunnock, small):
    flags = ["--target", "cortex-m4", "--trainable", "--spare-classes", 9, "--accumulate", 2]
    printed = dunnock.json("export", "small.onnx", *flags, "-o", "theirs")
    result = small.export("ours", "cortex-m4", trainable=True, spare_classes=9, accumulate=2)
    assert result.report.ram_bytes == printed["ram_bytes"]
    with pytest.raises(Error, match="trainable=True"):
        small.export("none", "cortex-m4", spare_classes=9)
    host, device = (small.train((X, Y), steps=3, rate=0.01, emulate=on) for on in (False, True))
    assert device.report.weights_sha256 == host.report.weights_sha256
    assert device.report.emulated.instructions > 0


def test_merge(dunnock, root):
    model, checkpoint = (
        root / "tests/learning/sample.onnx",
        root / "tests/learning/sample.checkpoint",
    )
    printed = dunnock.json("merge", model, checkpoint, "-o", "merged.onnx")
    merged = load(model).merge(checkpoint)
    assert merged.report.weights_sha256 == printed["weights_sha256"]
    assert merged.outputs == load("merged.onnx").outputs
    assert f"{printed['steps']} steps" in repr(merged)


def test_training_stops_when_asked(small):
    tuned = small.train((X, Y), epochs=9, new_task=True, on_epoch=lambda epoch: epoch.number == 2)
    assert (len(tuned.report.epochs), tuned.report.job) == (2, "new task")

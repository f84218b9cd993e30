import pickle
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Mlp, onnx_bytes, rows, subtractor

import dunnock

MLP = Mlp()


@pytest.fixture(scope="module")
def model():
    return dunnock.load(MLP.onnx())


@pytest.fixture(scope="module")
def slow():
    """A model and a batch that take it some tenths of a second, in little memory."""
    return dunnock.load(Mlp(256, 8192, 2).onnx()), rows(15_000, 256)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 75, 200_003])
def test_any_batch(model, count, threads):
    x = rows(count)
    np.testing.assert_allclose(model.with_options(threads=threads)(x), MLP(x), atol=1e-5)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        misaligned,
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
)
def test_any_layout_of_floats(model, form):
    x = rows(5)
    np.testing.assert_array_equal(model(form(x)), model(x))


def test_arrays_are_not_copied(model):
    x = rows(100_000)
    tracemalloc.start()
    y = model(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y.nbytes / 100


def test_an_output_is_the_callers_own(model):
    first = model(rows(2))
    expected = first.copy()
    model(rows(2, seed=2))[:] = 0
    np.testing.assert_array_equal(first, expected)


def test_several_inputs_and_outputs():
    model = dunnock.load(subtractor())
    for difference, rectified in model([[3, 2]], [[1, 5]]), model(b=[[1, 5]], a=[[3, 2]]):
        assert (difference.tolist(), rectified.tolist()) == ([[2, -3]], [[2, 0]])
    with pytest.raises(dunnock.Error, match=r"inputs are \['a', 'b'\]"):
        model([[3, 2]], a=[[1, 5]])


def test_refusals(model, tmp_path):
    with pytest.raises(dunnock.Error, match=r"is float32\[2,7\], but the model takes"):
        model(rows(2, 7))
    with pytest.raises(dunnock.Error, match="is uint8"):
        model(np.zeros((1, 8), np.uint8))
    with pytest.raises(TypeError, match="array of numbers"):
        model("cat.jpg")
    with pytest.raises(dunnock.Error, match=r"missing\\xff.onnx"):
        dunnock.load(tmp_path / "missing\udcff.onnx")
    with pytest.raises(dunnock.Error, match="this machine runs"):
        model.with_options(isa="mmx")
    with pytest.raises(dunnock.Error, match="threads"):
        model.with_options(threads=0)
    with pytest.raises(TypeError, match="'man'"):
        model.with_preprocessing(man=1)
    with pytest.raises(dunnock.Error, match="saved as ONNX"):
        model.save(tmp_path / "model.pt")


def test_threads_share_a_model():
    model = dunnock.load(MLP.onnx())
    batches = [rows(1 + 37 * seed % 200, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(8) as pool:
        for x, y in zip(batches, pool.map(model, batches), strict=True):
            np.testing.assert_allclose(y, MLP(x), atol=1e-5)


@pytest.mark.parametrize("method", ["__call__", "predict"])
def test_a_sample_that_is_no_number_is_refused(slow, method):
    model, x = slow
    x = x[:3].copy()
    x[2, 7] = np.nan
    with pytest.raises(dunnock.Error, match="is NaN"):
        getattr(model, method)(x)


def test_other_threads_run_during_a_call(slow):
    model, x = slow
    x = x.copy()
    x[-1] = 0

    def change_the_last_sample():
        time.sleep(0.03)
        x[-1] = 100

    # Only a call that released the GIL, and reads the array in place, can see the change.
    thread = threading.Thread(target=change_the_last_sample)
    expected = model(x[-1:])
    thread.start()
    y = model(x)
    thread.join()
    assert not np.allclose(y[-1], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["__call__", "predict", "verify"])
def test_a_signal_stops_a_long_call(slow, method):
    model, x = slow
    steps = []

    def interrupt(_, frame):
        steps.append(frame.f_code.co_name)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    # Uninterrupted, each would take over ten times the processor time that the test allows.
    many = np.zeros((1_500_000, 256), np.float32) if method == "__call__" else x.repeat(10, 0)
    options = {"samples": 10_000} if method == "verify" else {}
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            getattr(model, method)(many, **options)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert steps == ["_call" if method == "__call__" else method]
    assert time.process_time() - start < 5
    assert model(x[:1]).shape == (1, 2)


def test_pickling(model):
    small = model.quantize(data=rows(100), classes="a,b,c")
    copy = pickle.loads(pickle.dumps(small))
    np.testing.assert_array_equal(copy(rows(9)), small(rows(9)))
    assert (copy.classes, copy.report) == (("a", "b", "c"), small.report)


def test_summaries_keep_names_as_text(model):
    named = model.with_preprocessing(classes=["<b>", "\x1b[2J", "\udcff"])
    assert named.classes == ("<b>", "\x1b[2J", "\udcff")
    text = repr(named)
    assert "2 layers, 176 MACs" in text
    assert "features float32[1,8]" in text
    assert r"<b>, \x1b[2J, \udcff" in text
    assert "&lt;b&gt;" in named._repr_html_()


def test_a_long_summary_is_cut_short():
    nodes = [helper.make_node("Tanh", [f"t{i}"], [f"t{i + 1}"]) for i in range(40)]
    model = dunnock.load(onnx_bytes(nodes, {"t0": [1, 2]}, {"t40": [1, 2]}))
    assert "24 more" in repr(model)
    assert repr(model).count("Tanh") == 16
    assert repr(model.summary()).count("Tanh") == 40


def test_free_sizes_come_from_each_call():
    text = """<ir_version: 10, opset_import: ["": 20]>
        net (float[batch, length] x) => (float[batch, length] y) {
            axis = Constant <value_int = 1> ()
            y = CumSum (x, axis)
        }"""
    model = dunnock.load(onnx.parser.parse_model(text).SerializeToString(), classes=["a", "b"])
    assert model.has_free_sizes and model.inputs[0].shape == (1, -1)
    assert "x[1, -1]" in repr(model)
    for length in [*range(1, 20), 3]:
        x = np.arange(3 * length, dtype=np.float32).reshape(3, length)
        np.testing.assert_array_equal(model(x), x.cumsum(1))

    with pytest.raises(dunnock.Error, match=r"with model.with_sizes\({'x': \[1,N\]}\)"):
        model.to_onnx()
    for fixed in model.with_sizes([1, 2]), model.with_sizes(dim={"length": 2}):
        saved = dunnock.load(fixed.to_onnx())
        assert (saved.inputs[0].shape, saved.classes) == ((1, 2), ("a", "b"))

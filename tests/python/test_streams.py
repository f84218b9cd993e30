"""Recurrent modules from PyTorch, and state that lasts between calls."""

import io
import pickle

import numpy as np
import pytest

import dunnock

torch = pytest.importorskip("torch")
nn = torch.nn


class Classifier(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.layers = kind(5, 12, **options)
        self.head = nn.Linear(24 if options.get("bidirectional") else 12, 4)

    def forward(self, x):
        y = self.layers(x)[0]
        return self.head(y[:, -1] if self.layers.batch_first else y[-1])


class Stepper(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(5, 12, batch_first=True)

    def forward(self, x, h, c):
        y, (h, c) = self.layer(x, (h, c))
        return y, h, c


def traced(module, inputs, **names):
    """By PyTorch's older exporter, which takes a fraction of the time."""
    file = io.BytesIO()
    torch.onnx.export(module, inputs, file, dynamo=False, **names)
    return dunnock.load(file.getvalue())


def assert_near(actual, expected, share):
    expected = expected.detach().numpy()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.ptp(expected))


pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("kind", "options", "exporter"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}, "from_torch"),
        (nn.GRU, {}, "from_torch"),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "batch_first": True}, "traced"),
        (nn.RNN, {"batch_first": True}, "traced"),
    ],
)
def test_a_module_runs_quantizes_and_verifies(kind, options, exporter):
    torch.manual_seed(0)
    module = Classifier(kind, **options).eval()
    data = torch.randn(40, 9, 5) if options.get("batch_first") else torch.randn(40, 9, 1, 5)
    x = (data[:1] if options.get("batch_first") else data[0]) / 2
    model = dunnock.from_torch(module, x) if exporter == "from_torch" else traced(module, (x,))
    assert_near(model(x.numpy()), module(x), 1e-4)

    small = model.quantize("int8", data=data)
    assert small.report.float_layers == ()
    assert_near(small(x.numpy()), module(x), 0.05)
    assert small.verify(samples=2).mismatches == 0
    assert np.array_equal(dunnock.load(small.to_onnx())(x.numpy()), small(x.numpy()))


def stepper(steps):
    torch.manual_seed(0)
    inputs = (torch.zeros(1, steps, 5), torch.zeros(1, 1, 12), torch.zeros(1, 1, 12))
    names = {"input_names": ["x", "h", "c"], "output_names": ["y", "next_h", "next_c"]}
    return traced(Stepper(), inputs, **names)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_ten_single_steps_equal_one_run_of_ten(is_quantized):
    x = np.random.default_rng(0).uniform(-1, 1, (1, 10, 5)).astype(np.float32)
    single, whole = stepper(1).with_state(), stepper(10).with_state({"h": "next_h", "c": "next_c"})
    if is_quantized:
        # Both get the range -1 to 1.
        single = single.quantize("int8", data=np.sign(np.tile(x[0, :, None], (4, 1, 1))))
        whole = whole.quantize("int8", data=np.sign(np.tile(x, (40, 1, 1))))
    stream = pickle.loads(pickle.dumps(single)).stream()
    for _ in range(2):
        steps = np.concatenate([stream(x[:, [i]]) for i in range(10)], axis=1)
        np.testing.assert_allclose(steps, whole(x), rtol=0, atol=0 if is_quantized else 1e-6)
        stream.reset()


def test_a_model_forgets_and_streams_are_apart():
    model = stepper(1).with_state()
    assert [info.name for info in model.inputs + model.state] == ["x", "h", "c"]
    assert "state   h float32" in repr(model)
    x = np.ones((1, 1, 5), np.float32)
    first, second = model.stream(), model.stream()
    fresh = first(x)
    assert not np.allclose(first(x), fresh)
    for call in (model, model.without_state(), second):
        np.testing.assert_allclose(call(x), fresh, atol=1e-6)

    with pytest.raises(dunnock.Error, match="one frame at a time"):
        second(np.ones((2, 1, 5), np.float32))
    with pytest.raises(dunnock.Error, match="NaN"):
        second(x * np.nan)
    np.testing.assert_array_equal(second.state["h"], fresh)
    with pytest.raises(dunnock.Error, match="no output 'z'"):
        stepper(1).with_state({"h": "z"})
    with pytest.raises(dunnock.Error, match="without_state"):
        model.train((np.ones((8, 1, 5), np.float32), np.arange(8) % 2))

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dunnock

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def in_a_new_process(code, folder):
    environment = {**os.environ, "PYTHONPATH": str(Path(dunnock.__file__).parent.parent)}
    code += "\nimport sys; assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.SiLU())
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.BatchNorm2d(8))
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(8, 3))

    def forward(self, image):
        x = self.stem(image)
        return self.head((x + self.branch(x)).relu().mean((2, 3)))


def test_a_module_in_training_is_captured_as_it_evaluates():
    module = Residual()
    x = torch.randn(40, 3, 12, 12)
    module(x)
    module.branch.eval()
    state = {name: value.clone() for name, value in module.state_dict().items()}
    model = dunnock.from_torch(module, x[:1], mean=[120, 110, 100], std=60, classes=["a", "b", "c"])

    assert module.training and not module.branch.training
    torch.testing.assert_close(module.state_dict(), state)
    torch.testing.assert_close(model(x), module.eval()(x))
    assert (model.inputs[0].name, model.outputs[0].name) == ("image", "output")
    assert dunnock.load(model.to_onnx()).preprocessing == {
        "mean": (120, 110, 100),
        "std": (60,),
        "classes": ("a", "b", "c"),
    }

    strided = x.to(memory_format=torch.channels_last).requires_grad_()
    torch.testing.assert_close(model(strided), model(x))
    torch.testing.assert_close(model(x.bfloat16()), model(x.bfloat16().float()))
    assert isinstance(model(x.numpy()), np.ndarray)

    samples = torch.utils.data.TensorDataset(x, model(x).argmax(1))
    for data in samples, torch.utils.data.DataLoader(samples, batch_size=16):
        with pytest.warns(UserWarning):
            assert model.evaluate(data).accuracy == 100


def test_several_inputs_and_outputs():
    class Pair(nn.Module):
        def forward(self, a, b):
            return a - b, (a * b).sum(1)

    a, b = torch.randn(2, 5, 3)
    torch.testing.assert_close(dunnock.from_torch(Pair(), (a, a))(a, b=b), Pair()(a, b))


def test_a_batch_size_that_is_built_in():
    class Flat(nn.Linear):
        def forward(self, x):
            return super().forward(x.view(1, -1))

    module, x = Flat(6, 2), torch.randn(3, 2, 3)
    expected = torch.cat([module(sample) for sample in x])
    torch.testing.assert_close(dunnock.from_torch(module, x[:1])(x), expected)


def test_refusals():
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(dunnock.Error, match="does not run on the example"):
        dunnock.from_torch(nn.Linear(4, 2), torch.zeros(1, 5))
    with pytest.raises(dunnock.Error, match="PyTorch cannot export"):
        dunnock.from_torch(Branching(), torch.zeros(1, 5))


def test_saved_files_are_small_and_answer_the_same_elsewhere(tmp_path):
    x = torch.randn(64, 512).numpy()
    np.save(tmp_path / "x.npy", x)
    module = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 10))
    model = dunnock.from_torch(module, x)
    forms = {2.145e6: model, 1.075e6: model.quantize("fp16"), 0.55e6: model.quantize("int8", x)}
    for most_bytes, form in forms.items():
        form.save(tmp_path / "model.onnx")
        assert (tmp_path / "model.onnx").stat().st_size < most_bytes
        code = (
            "import dunnock, numpy as n; n.save('y', dunnock.load('model.onnx')(n.load('x.npy')))"
        )
        in_a_new_process(code, tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), form(x))


def test_the_tutorial(root, tmp_path, monkeypatch):
    text = (root / "docs/tutorial.md").read_text()
    *making, loading = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "tutorial"}
    exec("\n".join(making), names)
    assert names["small"].evaluate((names["x"], names["y"])).accuracy > 90
    assert (tmp_path / "listener/README.md").exists()
    assert in_a_new_process(loading, tmp_path) == "It hears E\n"

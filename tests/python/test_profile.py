"""Each layer's figures, and the page that charts them."""

from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from onnx_models import Mlp, rows

import dunnock as library

NAME = "</td><script>alert('&')</script>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


@pytest.fixture
def path(tmp_path):
    model = onnx.load_from_string(Mlp(64, 96, 40).onnx())
    model.graph.node[0].name = NAME
    onnx.save(model, tmp_path / "a<b>.onnx")
    np.savez(tmp_path / "data.npz", x=rows(100, 64))
    return tmp_path / "a<b>.onnx"


def test_the_plain_call_says_how_to_get_errors(dunnock, path, tmp_path):
    report = dunnock.json("inspect", path, "--html", tmp_path / "page.html")
    assert [layer["name"] for layer in report["profile"]] == ["dense0", "dense1"]
    for layer in report["profile"]:
        assert layer["median_us"] > 0
        assert 0 < layer["ram_bytes"] <= report["ram_bytes"]
        assert layer["error"] is None

    page = Page((tmp_path / "page.html").read_text())
    assert (page.count("svg"), page.count("script"), page.count("tr")) == (3, 1, 3)
    assert {NAME, "a<b>.onnx", "--data SET"} <= set(page.texts)
    for _, attributes in page.tags:
        assert "src" not in attributes
        assert attributes.get("href", "#").startswith("#")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("to", ["int8", "fp16", "int4"])
def test_errors_are_those_of_the_outputs(path, tmp_path, to):
    model, x = library.load(path), rows(1000, 64)
    small = model.quantize(to, data=x)
    fresh = rows(500, 64, seed=2)
    expected = np.linalg.norm(small(fresh) - model(fresh)) / np.linalg.norm(model(fresh))
    for profile in (
        model.profile(x, to=to, samples=200),
        small.profile(x, original=model, samples=200),
    ):
        assert profile.error == pytest.approx(expected, rel=0.25)
        first, last = (layer.error for layer in profile.layers if layer.info.macs)
        assert 0 < first < last == pytest.approx(profile.error, rel=0.05)
        assert Page(profile.html).count("svg") == 4
    assert small.profile(html=tmp_path / "page.html").html == (tmp_path / "page.html").read_text()


def test_a_target_has_figures_of_its_own(path):
    x = rows(100, 64)
    small = library.load(path).quantize(data=x)
    profile = small.profile(x, target="cortex-m4")
    measured = small.bench(target="cortex-m4")
    assert profile.time == sum(layer.time or 0 for layer in profile.layers) == measured.instructions
    assert 64 + 96 <= max(layer.ram_bytes or 0 for layer in profile.layers) <= measured.arena_bytes
    assert 0 < profile.error < 0.05


def test_refusals(dunnock, path, tmp_path):
    page, data, other = tmp_path / "page.html", tmp_path / "data.npz", tmp_path / "other.onnx"
    other.write_bytes(Mlp().onnx())
    assert "add --html" in dunnock.refusal("inspect", path, "--data", data)
    assert "needs --data" in dunnock.refusal("inspect", path, "--html", page, "--original", other)
    flags = ["--html", page, "--data", data, "--original", other]
    assert "its original takes [1,8]" in dunnock.refusal("inspect", path, *flags)
    assert not page.exists()
    dunnock.refusal("inspect", path, "--html", path)

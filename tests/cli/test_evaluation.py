"""Data sets in their many forms, the classes' order, and what a quantized model remembers."""

import shutil
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image
from tiny_models import colour_classifier, dense, output_of, save

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
FLAGS = ["--std", 255, "--classes", "red,green,blue"]


@pytest.fixture
def photos(tmp_path):
    """8 images of each colour to train on and 6 to test on, one of which is in the wrong folder."""
    for split, count in [("train", 8), ("test", 6)]:
        for name, colour in COLOURS.items():
            folder = tmp_path / "photos" / split / name
            folder.mkdir(parents=True)
            for index in range(count):
                Image.new("RGB", (10 + index, 12), colour).save(
                    folder / f"\u00e9t\u00e9 {index}.png"
                )
    Image.new("RGB", (9, 9), COLOURS["blue"]).save(folder.parent / "red" / "\u00e9t\u00e9 0.png")
    return tmp_path / "photos"


def test_the_test_split_is_scored(dunnock, tmp_path, photos):
    arguments = ["eval", colour_classifier(tmp_path), "--data", photos, *FLAGS]
    result = dunnock.json(*arguments)
    assert (result["samples"], result["accuracy"]) == (18, pytest.approx(100 * 17 / 18))
    assert {"label": 0, "predicted": 2, "count": 1} in result["confusion"]
    assert dunnock(*arguments).stdout.splitlines()[2].split() == ["red", "5", ".", "1", "83.3%"]
    assert dunnock.json(*arguments, "--threads", 3) == result
    assert dunnock.json(*arguments, "--split", "train")["samples"] == 24
    assert dunnock.json(*arguments, "--limit", 6)["samples"] == 6


@pytest.mark.parametrize("form", ["folder", "tar", "gztar", "zip", "windows zip"])
def test_a_set_as_people_save_it_scores_the_same(dunnock, tmp_path, photos, form):
    model = colour_classifier(tmp_path)
    clean = dunnock.json("eval", model, "--data", photos, *FLAGS)
    strays = [".DS_Store", "LICENSE", "labels.txt", "test/red/Thumbs.db", "test/red/._a.png"]
    for stray in [*strays, "__MACOSX/test/red/a.png", "test/.ipynb_checkpoints/a.png"]:
        (photos / stray).parent.mkdir(parents=True, exist_ok=True)
        (photos / stray).write_text("not a sample")
    (photos / "test" / "green").rename(photos / "test" / "Green")
    (photos / "test").rename(photos / "Validation")
    data = photos
    if form == "windows zip":
        data = tmp_path / "set.ZIP"
        with zipfile.ZipFile(data, "w") as archive:
            for path in filter(lambda path: path.is_file(), photos.rglob("*")):
                archive.writestr("\\".join(path.relative_to(tmp_path).parts), path.read_bytes())
    elif form != "folder":
        data = shutil.make_archive(tmp_path / "set", form, tmp_path, "photos")
    assert dunnock.json("eval", model, "--data", data, *FLAGS) == clean


def test_what_is_left_out_is_said(dunnock, tmp_path, photos):
    (photos / "index.csv").write_text("file,label\n")
    Image.new("RGB", (9, 9)).save(photos / "cover.png")
    result = dunnock("eval", colour_classifier(tmp_path), "--data", photos, *FLAGS)
    assert "of 18 samples" in result.stdout
    assert "index.csv" in result.stderr
    assert "cover.png" in result.stderr


def test_an_archive_cut_short_is_refused(dunnock, tmp_path, photos):
    path = tmp_path / "set.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(photos, "photos")
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1]
    whole = path.read_bytes()
    for size in [last.offset_data + 10, last.offset + 100, last.offset]:
        path.write_bytes(whole[:size])
        message = dunnock.refusal("eval", colour_classifier(tmp_path), "--data", path, *FLAGS)
        assert "set.tar" in message


def test_a_wrong_order_of_classes_fails_with_the_right_one(dunnock, tmp_path, photos):
    arguments = ["eval", colour_classifier(tmp_path), "--data", photos, "--std", 255]
    assert "--classes red,green,blue" in dunnock(*arguments, status=1).stderr
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfRed\r\nGreen\r\nBlue\r\n\r\n")
    assert dunnock.json(*arguments, "--classes", tmp_path / "labels.txt")["accuracy"] > 90
    assert "lacks: blue" in dunnock.refusal(*arguments, "--classes", "red,green,pink")
    assert "names 2 classes" in dunnock.refusal(*arguments, "--classes", "red,green")


@pytest.mark.parametrize(("classes", "each"), [(2, 5), (10, 3), (100, 10), (1000, 1)])
def test_guessing_is_not_taken_for_a_wrong_order(dunnock, tmp_path, classes, each):
    random = np.random.default_rng(classes)
    labels = np.repeat(np.arange(classes), each)
    np.savez(tmp_path / "set.npz", x=random.normal(size=(len(labels), 16)), y=labels)
    model = dense(tmp_path, random.normal(size=(16, classes)))
    lines = dunnock("eval", model, "--data", tmp_path / "set.npz").stdout.splitlines()
    assert len(lines) < 25
    assert max(map(len, lines)) <= 100


def test_labels_of_every_form(dunnock, tmp_path):
    y = np.arange(24) % 12
    x = np.eye(12)[y]
    model, path = dense(tmp_path, np.eye(12)), tmp_path / "set.npz"
    words = np.array([f"\u732b{label:02}" for label in y])
    keras = {"x_train": x[:2], "y_train": y[:2], "x_test": x, "y_test": y}
    for arrays in [{"x": x, "y": v} for v in (y, y[:, None] * 1.0, x, words)] + [keras]:
        np.savez(path, **arrays)
        result = dunnock.json("eval", model, "--data", path)
        assert (result["samples"], result["accuracy"]) == (24, 100)
    np.savez(path, x=x, y=y[1:])
    assert "24 samples" in dunnock.refusal("eval", model, "--data", path)
    np.savez(path, x=x, y=y + 0.5)
    assert "no labels" in dunnock.refusal("eval", model, "--data", path)


@pytest.mark.parametrize("operator", ["Sigmoid", "Identity"])
def test_a_single_score_chooses_between_two_classes(dunnock, tmp_path, operator):
    one = (np.float32, [1, 1])
    nodes = [helper.make_node(operator, ["in"], ["out"])]
    model = save(tmp_path / "binary.onnx", nodes, {"in": one}, {"out": one})
    (tmp_path / "set.csv").write_text("size,label\n-2,no\n-0.2,no\n0.2,yes\n3,yes\n")
    assert dunnock.json("eval", model, "--data", tmp_path / "set.csv")["accuracy"] == 100


def test_a_quantized_model_remembers_its_preprocessing(dunnock, tmp_path, photos):
    model, small = colour_classifier(tmp_path), tmp_path / "small.onnx"
    flags = ["--mean", "10,20,30", "--std", 100, "--bgr", "--classes", "blue,green,red"]
    report = dunnock.json("quantize", model, "--data", photos, *flags, "-o", small)
    assert report["bytes_after"] == small.stat().st_size
    assert (report["calibration_samples"], report["scored_samples"]) == (24, 18)
    assert dunnock.json("eval", small, "--data", photos)["accuracy"] == report["accuracy_after"]

    red = next((photos / "train" / "red").iterdir())
    assert dunnock.json("run", small, red)["results"][0]["top"][0]["class"] == "red"
    from_image = output_of(dunnock, small, red)
    np.testing.assert_allclose(from_image, [[0.2, 0.1, 1.7]], atol=0.02)
    # An array of floats is an input that is ready, and is not normalized again.
    np.save(tmp_path / "ready.npy", np.float32([0.2, 0.1, 1.7])[:, None, None] * np.ones((8, 8)))
    np.testing.assert_array_equal(output_of(dunnock, small, tmp_path / "ready.npy"), from_image)


def test_quantize_holds_out_a_share_of_an_only_split(dunnock, tmp_path, photos):
    arguments = ["--data", photos / "train", *FLAGS, "-o", tmp_path / "small.onnx"]
    text = dunnock("quantize", colour_classifier(tmp_path), *arguments).stdout
    assert "Calibrated on 19 samples" in text
    assert "5 samples held out" in text


def test_a_missed_accuracy_budget_fails(dunnock, tmp_path):
    # One huge feature takes the whole int8 range from the two that tell the classes apart.
    y = np.arange(40) % 2
    np.savez(tmp_path / "set.npz", x=np.c_[np.eye(2)[y], np.full(40, 1e4)], y=y)
    arguments = ["quantize", dense(tmp_path, np.eye(3, 2)), "--data", tmp_path / "set.npz"]
    dunnock(*arguments, "--max-drop", 50, "-o", tmp_path / "small.onnx")
    result = dunnock(*arguments, "--max-drop", 1, "-o", tmp_path / "small.onnx", status=1)
    assert "50.00 points" in result.stderr


def test_a_model_exported_for_a_fixed_batch_is_scored_and_quantized(dunnock, tmp_path, photos):
    model, small = colour_classifier(tmp_path, batch=4), tmp_path / "small.onnx"
    dunnock("quantize", model, "--data", photos, *FLAGS, "-o", small)
    assert onnx.load(small).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 4
    for path in (model, small):
        result = dunnock.json("eval", path, "--data", photos, *FLAGS)
        assert result["accuracy"] == pytest.approx(100 * 17 / 18)

"""`dunnock train` on small networks and made-up data."""

import json
import signal
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import Network
from PIL import Image

SHAPE = [1, 3, 24]


def waves(frequencies, count, seed):
    """Noisy sines of any phase. Their frequency is their class."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % len(frequencies)
    angles = np.array(frequencies)[labels, None, None] * np.arange(SHAPE[2])
    x = np.sin(angles + random.uniform(0, 7, (count, 3, 1))) + random.normal(0, 0.2, (count, 3, 24))
    return x.astype(np.float32), labels


def save_waves(path, classes, seed=0):
    x, labels = waves(list(classes.values()), 150 * len(classes), seed)
    np.savez(path, x=x, y=np.array(list(classes))[labels])
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("train")


@pytest.fixture(scope="module")
def untrained(folder):
    net = Network(SHAPE)
    x = net.op("Relu", net.conv("x", 3, 16, 5))
    x = net.op("MaxPool", x, kernel_shape=[2], strides=[2])
    x = net.op("Relu", net.conv(x, 16, 32, 3))
    net.op("Softmax", net.dense(net.pooled(x), 32, 7))
    return net.save(folder / "untrained.onnx", 7)


@pytest.fixture(scope="module")
def old(folder):
    return save_waves(folder / "old.npz", {"slow": 0.3, "fast": 1.2, "faster": 2.0})


@pytest.fixture(scope="module")
def tuned(dunnock, untrained, old, folder):
    path = folder / "tuned.onnx"
    return path, dunnock.json("train", untrained, "--data", old, "-o", path)


def test_a_new_task_gives_a_standard_model_with_its_softmax(dunnock, tuned, old):
    path, result = tuned
    assert result["job"] == "new task"
    assert result["accuracy"] > 95
    onnx.checker.check_model(path, full_check=True)
    assert dunnock.json("inspect", path)["classes"] == ["fast", "faster", "slow"]
    scored = dunnock.json("eval", path, "--data", old, "--split", "held-out")
    assert scored["accuracy"] == pytest.approx(result["accuracy"])
    scores = onnxruntime.InferenceSession(path).run(None, {"x": waves([0.3], 1, 9)[0]})[0]
    assert scores.argmax() == 2
    assert scores.sum() == pytest.approx(1, abs=0.02)


def test_added_classes_with_replay_keep_the_old_ones(dunnock, tuned, old, tmp_path):
    new = save_waves(tmp_path / "new.npz", {"fastest": 2.8})
    train = ["train", tuned[0], "--data", new, "-o", tmp_path / "more.onnx"]
    assert "--add-classes" in dunnock.refusal(*train, "--replay", old)
    alone = dunnock.json(*train, "--add-classes")
    assert any("--replay" in note for note in alone["notes"])
    result = dunnock.json(*train, "--add-classes", "--replay", old)
    assert (result["accuracy_before"], result["job"]) == (0, "add classes")
    assert result["accuracy"] > 90
    assert result["old_accuracy"] > result["old_accuracy_before"] - 4
    classes = dunnock.json("inspect", tmp_path / "more.onnx")["classes"]
    assert classes == ["fast", "faster", "slow", "fastest"]


def test_known_classes_keep_the_classifier(dunnock, tuned, tmp_path):
    drifted = save_waves(tmp_path / "drifted.npz", {"SLOW": 0.8, "fast": 1.6})
    result = dunnock.json("train", tuned[0], "--data", drifted, "-o", tmp_path / "out.onnx")
    assert result["job"] == "adapt"
    assert result["accuracy"] > max(result["accuracy_before"] + 10, 90)
    assert len(dunnock.json("inspect", tmp_path / "out.onnx")["classes"]) == 3


def test_a_seed_fixes_the_weights(dunnock, untrained, old, tmp_path):
    def digest(*flags):
        train = ["train", tuned, "--data", old, "--steps", 300, "-o", tmp_path / "out.onnx"]
        return dunnock.json(*train, *flags)["weights_sha256"]

    tuned = tmp_path / "int8.onnx"
    dunnock("quantize", untrained, "--data", old, "-o", tuned)
    usual = digest()
    assert digest("--isa", "portable") == digest("--threads", 3) == digest("--ram", "1M") == usual
    assert usual not in (digest("--seed", 1), digest("--accumulate", 4))


def test_a_budget_gives_a_plan_that_repeats_the_run(dunnock, tuned, old, tmp_path):
    train = ["train", tuned[0], "--data", old, "--new-task", "--steps", 600]
    train += ["-o", tmp_path / "out.onnx"]
    message = dunnock(*train, "--ram", 100, status=1).stderr
    least = int(message.split("--ram ")[1].split(",")[0])
    assert dunnock.json(*train, "--ram", least)["ram_bytes"] <= least

    budget, plan = (least + tuned[1]["ram_bytes"]) // 2, tmp_path / "plan.json"
    found = dunnock.json(*train, "--ram", budget, "--save-plan", plan)
    assert least < found["ram_bytes"] <= budget
    assert json.loads(plan.read_text())["weights"] == found["plan"]["weights"] != {}
    assert dunnock.json(*train, "--plan", plan)["weights_sha256"] == found["weights_sha256"]
    steps = [
        row["ram_bytes"] for row in dunnock.json("inspect", tuned[0], "--plan", plan)["training"]
    ]
    assert steps[0] > steps[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ('{"weight": {}}', 'the key "weight"'),
        ('{"weights": {"conv9": 1}}', "no such layer"),
        ('{"weights": {"conv0": 2}}', "the share 2"),
        ('{"biases_from": "maxpool0"}', "has no weights"),
    ],
)
def test_a_bad_plan_is_refused(dunnock, tuned, old, tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    train = ["train", tuned[0], "--data", old, "--plan", tmp_path / "plan.json"]
    assert cause in dunnock.refusal(*train, "-o", tmp_path / "out.onnx")


def test_a_diverging_run_overwrites_nothing(dunnock, untrained, old, tmp_path):
    output = tmp_path / "out.onnx"
    output.write_text("precious")
    result = dunnock("train", untrained, "--data", old, "--rate", 30, "-o", output, status=1)
    assert "diverged" in result.stderr
    assert output.read_text() == "precious"


def test_an_interrupt_keeps_the_last_finished_epoch(dunnock, untrained, old, tmp_path):
    output, curve = tmp_path / "out.onnx", tmp_path / "curve.csv"
    command = [dunnock.path, "train", untrained, "--data", old, "--epochs", "100000", "--json"]
    command += ["--curve", curve, "-o", output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"epoch 1/100000")
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert result["was_interrupted"]
    assert result["steps"] == result["epochs"] * result["samples"]
    scored = dunnock.json("eval", output, "--data", old, "--split", "held-out")
    assert scored["accuracy"] == pytest.approx(result["accuracy"])
    assert curve.read_text().startswith("step,rate,loss\n")


def mlp(path, inputs, outputs):
    net = Network([1, inputs])
    net.dense(net.op("Relu", net.dense("x", inputs, 32)), 32, outputs)
    return net.save(path, outputs)


@pytest.mark.parametrize("outputs", [1, 3])
def test_numeric_targets_from_a_table(dunnock, tmp_path, outputs):
    x = np.random.default_rng(0).normal(size=(500, 4))
    prices = 20 + x @ [3, -2, 1, 0]
    rows = [";".join(f"{value:.3f}" for value in row) for row in np.c_[x, prices]]
    (tmp_path / "houses.csv").write_text("a;b;c;d;price\n" + "\n".join(rows))
    train = ["train", mlp(tmp_path / "mlp.onnx", 4, outputs), "--data", tmp_path / "houses.csv"]
    train += ["--loss", "mse", "--label-column", "price", "-o", tmp_path / "out.onnx"]
    assert dunnock.json(*train)["error"] < prices.var() / 10


def test_an_autoencoder_needs_no_labels(dunnock, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 2)) @ random.normal(size=(2, 12))
    np.savez(tmp_path / "hum.npz", x=x.astype(np.float32))
    train = ["train", mlp(tmp_path / "mlp.onnx", 12, 12), "--data", tmp_path / "hum.npz"]
    train += ["-o", tmp_path / "out.onnx"]
    assert "--loss reconstruct" in dunnock.refusal(*train)
    result = dunnock.json(*train, "--loss", "reconstruct")
    assert result["error"] < result["error_before"] / 4


def test_image_files_are_mirrored_and_a_damaged_one_is_named(dunnock, tmp_path):
    """Only a mirror image tells the two classes apart."""
    random = np.random.default_rng(0)
    for name, columns in (("left", slice(0, 3)), ("right", slice(5, 8))):
        (tmp_path / "set" / name).mkdir(parents=True)
        for index in range(40):
            pixels = random.integers(0, 80, (6, 8, 3), np.uint8)
            pixels[:, columns] += 150
            Image.fromarray(pixels).save(tmp_path / "set" / name / f"{index}.png")
    net = Network([1, 3, 6, 8])
    net.dense(net.op("Flatten", net.op("Relu", net.conv("x", 3, 4))), 192, 5)
    train = ["train", net.save(tmp_path / "net.onnx", 5), "--data", tmp_path / "set"]
    train += ["--mean", 128, "--std", 128, "--epochs", 5, "-o", tmp_path / "out.onnx"]
    assert dunnock.json(*train, "--no-flips")["loss"] < 0.1
    assert dunnock.json(*train)["loss"] > 0.6

    damaged = tmp_path / "set/right/7.png"
    damaged.write_bytes(damaged.read_bytes()[:60])
    message = dunnock.refusal(*train)
    assert "right/7.png" in message
    assert "epoch" not in message


def test_mcunet_learns_from_a_published_plan(dunnock, shared, tmp_path):
    train = ["train", shared / "models/backbones/mcunet-5fps.int8.onnx", "--mean", 128]
    train += ["--std", 127.5, "--data", shared / "data/cifar10.tar", "--epochs", 1]
    train += ["--plan", shared / "plans/mcunet-99.json", "-o", tmp_path / "out.onnx"]
    # The classifier alone converges to 77.5%.
    assert dunnock.json(*train)["accuracy"] > 80

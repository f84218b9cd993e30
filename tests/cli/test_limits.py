"""Input past a limit, values that are no numbers, and damaged copies of real models."""

import io
import os
import random
import resource
import subprocess
import tarfile

import numpy as np
import pytest
from onnx import helper, numpy_helper
from tiny_models import dense, save

EFFORT = float(os.environ.get("DUNNOCK_TEST_EFFORT", "1"))


def capped(megabytes=2000):
    """Processor time, unlike the time on the wall, does not depend on what else is running."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return limit


def node(operator, *inputs, to="out", **attributes):
    return helper.make_node(operator, inputs, [to], **attributes)


def model_of(folder, shape, nodes, constants=None):
    inputs, outputs = {"in": (np.float32, shape)}, {"out": (np.float32, None)}
    return save(folder / "model.onnx", nodes, inputs, outputs, constants)


def chain(count, operator="Relu", start="in"):
    names = [start, *(f"t{i}" for i in range(count - 1)), "last"]
    return [node(operator, names[i], to=names[i + 1]) for i in range(count)]


def swelling_constants():
    size = node("Constant", to="size", value=numpy_helper.from_array(np.array([4000, 4000])))
    return [size, *(node("ConstantOfShape", "size", to=f"c{i}") for i in range(500))]


PAST_A_LIMIT = {
    "the limit is 8": ([1] * 9, lambda: [node("Relu", "in")]),
    "536870912 elements": ([1, 2**40, 2**40], lambda: [node("Relu", "in")]),
    "bytes of activations": ([1, 20000, 20000], lambda: [node("Relu", "in")]),
    "operations": ([1, 12000, 12000], lambda: [node("MatMul", "in", "in")]),
    "in node 'pool'": (
        [1, 1, 4000, 4000],
        lambda: [node("MaxPool", "in", name="pool", kernel_shape=[2000, 2000])],
    ),
    "200,000 nodes": ([1, 2], lambda: [*chain(200_001), node("Relu", "last")]),
    "constants": ([1, 2], lambda: [*swelling_constants(), node("Relu", "in")]),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_in_little_memory(dunnock, tmp_path, words):
    shape, nodes = PAST_A_LIMIT[words]
    message = dunnock.refusal("bench", model_of(tmp_path, shape, nodes()), preexec_fn=capped(1000))
    assert words in message
    assert len(message) < 5000


def test_too_little_memory_is_a_refusal(dunnock, tmp_path):
    model = model_of(tmp_path, [1, 15000, 15000], [node("Relu", "in")])
    assert "not enough memory" in dunnock.refusal("bench", model, preexec_fn=capped(400))


def test_thousands_of_live_tensors_are_planned(dunnock, tmp_path):
    names = [f"t{i}" for i in range(4000)]
    nodes = [node("LeakyRelu", "in", to=name, alpha=i / 5000) for i, name in enumerate(names)]
    model = model_of(tmp_path, [1, 4], [*nodes, node("Concat", *names, axis=1)])
    dunnock("inspect", model, "--target", "cortex-m7", preexec_fn=capped())
    dunnock("inspect", model, preexec_fn=capped())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a":' + "[" * 400_000 + "]" * 400_000 + ',"b":1}', "limit of 8 levels"),
        ("{" + ",".join(f'"{i}":1' for i in range(90_000)) + "}", "limit of 10000 entries"),
    ],
    ids=["deep", "wide"],
)
def test_a_plan_past_a_limit_is_refused(dunnock, root, tmp_path, text, words):
    (tmp_path / "plan.json").write_text(text)
    message = dunnock.refusal(
        *["export", root / "tests/learning/sample.onnx", "--trainable", "--target", "portable"],
        *["--plan", tmp_path / "plan.json", "-o", tmp_path / "out"],
    )
    assert words in message


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("command", ["run", "eval", "verify", "quantize", "train"])
def test_a_sample_that_is_no_number_is_named(dunnock, tmp_path, command, value):
    x = np.ones((8, 2), np.float32)
    x[:, 1] = value
    np.savez(tmp_path / "data.npz", x=x, y=np.arange(8) % 2)
    arguments = ["data.npz"] if command == "run" else ["--data", "data.npz"]
    if command in ("quantize", "train"):
        arguments += ["-o", "out.onnx"]
    message = dunnock.refusal(command, dense(tmp_path, np.eye(2)), *arguments, cwd=tmp_path)
    assert "data.npz[" in message
    assert f"element 1 of the values for 'in' is {'NaN' if np.isnan(value) else 'inf'}" in message


def test_an_archive_reaches_nothing_outside(dunnock, tmp_path):
    (tmp_path / "work").mkdir()
    np.save(tmp_path / "outside.npy", np.ones(2, np.float32))
    model, sample = dense(tmp_path, np.eye(2)), (tmp_path / "outside.npy").read_bytes()

    def archive(name, **fields):
        with tarfile.open(tmp_path / "work/data.tar", "w") as tar:
            for path, own in [("fine.npy", {}), (name, fields)]:
                member = tarfile.TarInfo(path)
                for field, value in (own or {"size": len(sample)}).items():
                    setattr(member, field, value)
                tar.addfile(member, io.BytesIO(sample))
        return tmp_path / "work/data.tar"

    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
        for target in ("../outside.npy", str(tmp_path / "outside.npy")):
            data = archive("link.npy", type=kind, linkname=target)
            assert "not inside" in dunnock.refusal("run", model, data)
    for name in ("../written.npy", str(tmp_path / "written.npy")):
        dunnock("run", model, archive(name), cwd=tmp_path / "work")
        assert not (tmp_path / "written.npy").exists()


def damaged(whole, draw):
    """Most bytes are weights, so most changes go to the ends, where the structure is."""
    if draw.random() < 0.15:
        return whole[: draw.randrange(len(whole))]
    copy = bytearray(whole)
    for _ in range(draw.choice([1, 1, 2, 8])):
        reach = min(len(copy), draw.choice([100, 1000, 20_000, len(copy)]))
        copy[draw.randrange(-reach, reach)] = draw.choice([0, 1, 127, 255, draw.randrange(256)])
    return copy


@pytest.mark.parametrize("seed", range(round(6 * EFFORT)))
def test_a_damaged_model_ends_in_a_result_or_a_refusal(dunnock, shared, tmp_path, seed):
    models = sorted(p for p in shared.glob("models/*/*") if p.suffix in (".onnx", ".tflite"))
    original = models[seed * 7 % len(models)]
    path = tmp_path / original.name
    path.write_bytes(damaged(original.read_bytes(), random.Random(seed)))
    inputs = dunnock.json("inspect", original)["inputs"]
    arrays = {x["name"]: np.ones(x["shape"], x["type"]) for x in inputs}
    np.savez(tmp_path / "x.npz", **arrays)
    for command, *flags in [
        ["inspect"],
        ["run", "x.npz"],
        ["quantize", "--data", "x.npz", "-o", "small.onnx"],
        ["verify"],
        ["bench"],
        ["export", "--target", "cortex-m7", "-o", "firmware"],
    ]:
        words = [dunnock.path, command, path, *flags]
        end = subprocess.run(
            words, cwd=tmp_path, capture_output=True, preexec_fn=capped(), check=False
        )
        assert end.returncode in (0, 2), (words, end.stdout[-500:], end.stderr)

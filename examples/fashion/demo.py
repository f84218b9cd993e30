"""Quantizes a small CNN, and compares its size, accuracy and speed before and after."""

import argparse
import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import fashion_mnist
from PIL import Image

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
TRAIN_IMAGES = 1000


def write_images(folder: Path, classes: list[str]) -> None:
    """Lays out SPLIT/CLASS/N.png: all the test images, and enough of the others to calibrate on."""
    for split, count in (("train", TRAIN_IMAGES), ("test", None)):
        images, labels = fashion_mnist.read(split, classes)
        for name in classes:
            (folder / split / name).mkdir(parents=True, exist_ok=True)
        for index, label in enumerate(labels[:count]):
            Image.fromarray(images[index]).save(folder / split / classes[label] / f"{index}.png")


def run(program: Path, *arguments: object) -> dict[str, Any]:
    words = [os.path.relpath(w) if isinstance(w, Path) else str(w) for w in arguments]
    print("$", shlex.join([os.path.relpath(program), *words]), flush=True)
    return dict(json.loads(subprocess.check_output([program, *words, "--json"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BUILD / "dunnock")
    parser.add_argument("--folder", type=Path, default=BUILD / "demo", help="where to write")
    options = parser.parse_args()
    dunnock, data = options.program, options.folder / "clothes"
    original, small = HERE / "clothes.onnx", options.folder / "clothes.int8.onnx"
    pixels = ["--mean", fashion_mnist.MEAN, "--std", fashion_mnist.STD]

    write_images(data, fashion_mnist.CLOTHES)
    sizes = run(dunnock, "quantize", original, "--data", data, *pixels, "-o", small)
    # The quantized model remembers how pixels become its input.
    scores = [
        run(dunnock, "eval", original, "--data", data, *pixels),
        run(dunnock, "eval", small, "--data", data),
    ]
    times = [run(dunnock, "bench", model)["median_us"] for model in (original, small)]

    before, after = sizes["bytes_before"], sizes["bytes_after"]
    was, now = (score["accuracy"] for score in scores)
    rows = [
        ("", "float32", "int8", ""),
        ("size", f"{before:,} B", f"{after:,} B", f"{after / before:.0%} of the size"),
        ("accuracy", f"{was:.2f}%", f"{now:.2f}%", f"on {scores[0]['samples']:,} test images"),
        ("time", f"{times[0]:.1f} us", f"{times[1]:.1f} us", f"{times[0] / times[1]:.1f}x as fast"),
    ]
    print()
    for row in rows:
        print("{:<9}{:>11}{:>11}   {}".format(*row).rstrip())


if __name__ == "__main__":
    main()

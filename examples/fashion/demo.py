"""Quantizes a small CNN and compares it before and after, then teaches it shoes within 64 KB."""

import argparse
import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fashion_mnist
from PIL import Image

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
CALIBRATION_IMAGES = 1000
SHOE_IMAGES = 3000
RAM = "64K"


def write_images(folder: Path, classes: list[str], train_images: int) -> None:
    """Lays out SPLIT/CLASS/N.png: all the test images, and some of the others."""
    for split, count in (("train", train_images), ("test", None)):
        images, labels = fashion_mnist.read(split, classes)
        for name in classes:
            (folder / split / name).mkdir(parents=True, exist_ok=True)
        for index, label in enumerate(labels[:count]):
            Image.fromarray(images[index]).save(folder / split / classes[label] / f"{index}.png")


def run(program: Path, *arguments: object) -> dict[str, Any]:
    words = [os.path.relpath(w) if isinstance(w, Path) else str(w) for w in arguments]
    print("$", shlex.join([os.path.relpath(program), *words]), flush=True)
    return dict(json.loads(subprocess.check_output([program, *words, "--json"])))


def learn_shoes(dunnock: Path, small: Path, folder: Path) -> None:
    """Three classes that the model has never seen, in a microcontroller's arithmetic and RAM."""
    data, last_layer = folder / "shoes", folder / "last-layer.json"
    write_images(data, fashion_mnist.SHOES, SHOE_IMAGES)
    last_layer.write_text("{}\n")
    # All the shoes point left, so mirrored ones would not help.
    train = ["train", small, "--data", data, "--no-flips"]
    results = [
        run(dunnock, *train, "--plan", last_layer, "-o", folder / "shoes-last-layer.onnx"),
        run(dunnock, *train, "--ram", RAM, "-o", folder / "shoes.onnx"),
    ]
    print_rows(
        [
            ("shoes", "last layer", f"--ram {RAM}"),
            ("trained", *(f"{r['trained_weights'] + r['trained_biases']:,}" for r in results)),
            ("RAM", *(f"{r['ram_bytes']:,} B" for r in results)),
            ("correct", *(f"{r['accuracy']:.2f}%" for r in results)),
            ("a step", *(f"{1e6 / r['samples_per_second']:.0f} us" for r in results)),
        ]
    )


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    print()
    for title, first, second, *remark in rows:
        print(f"{title:<9}{first:>11}{second:>11}   {''.join(remark)}".rstrip())
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BUILD / "dunnock")
    parser.add_argument("--folder", type=Path, default=BUILD / "demo", help="where to write")
    options = parser.parse_args()
    dunnock, data = options.program, options.folder / "clothes"
    original, small = HERE / "clothes.onnx", options.folder / "clothes.int8.onnx"
    pixels = ["--mean", fashion_mnist.MEAN, "--std", fashion_mnist.STD]

    write_images(data, fashion_mnist.CLOTHES, CALIBRATION_IMAGES)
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
    print_rows(rows)
    learn_shoes(dunnock, small, options.folder)


if __name__ == "__main__":
    main()

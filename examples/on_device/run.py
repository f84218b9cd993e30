"""Teaches a model of clothes three kinds of shoes on an emulated Cortex-M7, across a reset."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
FASHION = HERE.parent / "fashion"
BUILD = HERE.parent.parent / "build"
sys.path.append(str(FASHION))

import fashion_mnist  # noqa: E402

CLASSES = fashion_mnist.CLOTHES + fashion_mnist.SHOES
COMPILE = "arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb -O2 -fno-exceptions --specs=rdimon.specs"
LINK = "-Wl,--section-start=.vectors=0 -o learn.elf"
EMULATE = (
    "qemu-system-arm -machine mps2-an500 -display none -nic none -semihosting -kernel learn.elf"
)


def run(*words: object) -> None:
    line = [os.path.relpath(word) if isinstance(word, Path) else str(word) for word in words]
    print("\n$", shlex.join(line), flush=True)
    subprocess.run(list(map(str, words)), check=True, stdin=subprocess.DEVNULL)


def write_set(name: str, split: str, classes: list[str], count: int) -> None:
    """The first images of a split, as the model's inputs."""
    images, labels = fashion_mnist.read(split, classes)
    inputs = (np.float32(images[:count, None]) - fashion_mnist.MEAN) / fashion_mnist.STD
    np.savez(name, x=inputs, y=labels[:count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BUILD / "dunnock")
    parser.add_argument("--folder", type=Path, default=BUILD / "on_device", help="where to write")
    parser.add_argument("--samples", type=int, default=1000, help="before and after the reset")
    options = parser.parse_args()
    dunnock = options.program.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    Path("flash.bin").unlink(missing_ok=True)

    write_set("clothes.npz", "train", fashion_mnist.CLOTHES, 500)
    write_set("test.npz", "test", CLASSES, 2000)
    run(dunnock, "quantize", FASHION / "clothes.onnx", "--data", "clothes.npz", "-o", "model.onnx")
    run(
        *(dunnock, "export", "model.onnx", "--trainable", "--plan", HERE / "plan.json"),
        *("--spare-classes", len(fashion_mnist.SHOES), "--target", "cortex-m7", "--ram", "64K"),
        *("--mean", fashion_mnist.MEAN, "--std", fashion_mnist.STD, "-o", "firmware"),
    )
    sources = [HERE / "learn.c", HERE / "vectors.c", "firmware/src/model.cpp"]
    run(*COMPILE.split(), "-Ifirmware/src", *sources, *LINK.split())

    images, labels = fashion_mnist.read("train", CLASSES)
    stream = np.column_stack([labels, images.reshape(len(labels), -1)]).astype(np.uint8)
    for start in (0, options.samples):
        stream[start : start + options.samples].tofile("stream.bin")
        run(*EMULATE.split())

    run(dunnock, "merge", "model.onnx", "flash.bin", "-o", "learned.onnx")
    run(dunnock, "eval", "learned.onnx", "--data", "test.npz")


if __name__ == "__main__":
    main()

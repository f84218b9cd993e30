"""Reads Zalando's Fashion-MNIST from Debian's package dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path("/usr/share/datasets/fashion-mnist")
LABELS = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot".split()  # noqa: SIM905

# The model never sees shoes, which leaves them as a new task to learn.
SHOES = ["ankle-boot", "sandal", "sneaker"]
# The model's outputs, in the order that dunnock takes a data set's folders.
CLOTHES = sorted(set(LABELS) - set(SHOES))

# A pixel of 0..255 becomes (pixel - MEAN) / STD.
MEAN = 0
STD = 255


def _read_idx(name: str, header_bytes: int) -> NDArray[np.uint8]:
    content = gzip.decompress((FOLDER / name).read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes)


def read(split: str, classes: list[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The 28x28 images of `classes` in "train" or "test", and each one's index in `classes`."""
    prefix = {"train": "train", "test": "t10k"}[split]
    images = _read_idx(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    index_of_label = np.array([classes.index(name) if name in classes else -1 for name in LABELS])
    indices = index_of_label[_read_idx(f"{prefix}-labels-idx1-ubyte.gz", 8)]
    return images[indices >= 0], indices[indices >= 0]

"""Read Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), for the examples that train on it."""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np

import tinygrad_nn as tn


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--quick", action="store_true", help="train briefly, on a few images")
    return parser.parse_args()


def read(folder, part, count):
    """Give `count` images of "train" or "t10k", as (count, 1, 28, 28) in [0, 1], with labels."""
    try:
        with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as file:
            pixels = np.frombuffer(file.read(16 + count * 28 * 28), np.uint8, offset=16)
        with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz") as file:
            labels = np.frombuffer(file.read(8 + count), np.uint8, offset=8)
    except FileNotFoundError as error:
        print(
            f"{error.filename} is missing. Install Debian's dataset-fashion-mnist, or pass the "
            "folder that holds Fashion-MNIST's four .gz files.",
            file=sys.stderr,
        )
        sys.exit(77)
    return pixels.reshape(-1, 1, 28, 28) / np.float32(255), labels


@tn.no_grad()
def accuracy(model, images, labels):
    model.eval()
    guesses = [
        model(batch).argmax(axis=1).numpy() for batch in np.split(images, len(images) // 100)
    ]
    return (np.concatenate(guesses) == labels).mean()

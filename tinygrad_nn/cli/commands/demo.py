"""`tinygrad-nn demo`: check gradients, train two networks on real data, and draw them."""

import csv
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import tinygrad_nn as tn
from tinygrad_nn.ops.op import Array

FEATURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
HELD_OUT = 0.25


def run(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("demo"),
) -> None:
    """Check gradients, train two networks on the Palmer penguins, and draw their graphs."""
    from tinygrad_nn import nn, optim

    out.mkdir(parents=True, exist_ok=True)
    X, y, species = _penguins()
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [-int(HELD_OUT * len(y))])
    X = (X - X[train].mean(0)) / X[train].std(0)
    print(f"Palmer penguins (Horst, Hill and Gorman, CC0): {', '.join(species)}.")
    print(
        f"{len(FEATURES)} measurements each; {len(train)} birds to train on, {len(test)} held out."
    )

    tn.seed(0)
    network = nn.TwoLayerNet(len(FEATURES), 4, outputs=len(species))
    regression = nn.LogisticRegression(len(FEATURES), len(species), bias=True)

    print("\n1. The gradients of W and V in Y = sigmoid(X W) V, against finite differences\n")
    print(tn.gradcheck(lambda: nn.cross_entropy(network(X), y), params=network.parameters()))

    # Draw before training, while the gradients are large enough to read, and on five birds.
    few, T = tn.Tensor(X[train[:5]], name="X"), tn.Tensor(np.eye(len(species))[y[train[:5]]])
    Y = network(few)
    L = nn.squared_error(Y, T)
    L.backward()
    tn.draw(L).save(out / "two-layer-graph.svg")
    tn.explain(L).save(out / "backpropagation.html")

    print("\n2. Training\n", flush=True)
    losses = {}
    for model in (network, regression):
        name, optimizer = type(model).__name__, optim.Adam(model.parameters(), lr=0.05)
        losses[name] = tn.fit(model, X[train], y[train], optimizer=optimizer, epochs=300)
        right = int((model(X[test]).argmax(axis=1) == y[test]).sum())
        print(
            f"{name}: held-out accuracy {right / len(test):.1%} ({right} of {len(test)})\n",
            flush=True,
        )

    tn.draw(regression.probabilities(few)).save(out / "logistic-regression-graph.svg")
    tn.draw(_by_hand(few, network.W, network.V)).save(out / "four-ops-graph.svg")
    tn.draw_network(network, features=FEATURES, classes=species).save(out / "neurons.svg")
    tn.plot_loss(losses).figure.savefig(out / "loss.svg")  # type: ignore[union-attr]

    print(f"3. Wrote to {out}\n")
    for file, content in _WRITTEN.items():
        print(f"{file:31}{content}")


_WRITTEN = {
    "backpropagation.html": "one backward pass, step by step: start here",
    "two-layer-graph.svg": "the same pass, with values and gradients",
    "four-ops-graph.svg": "matmul, sigmoid, exp and sum, node by node",
    "logistic-regression-graph.svg": "class probabilities from K - 1 rows of weights",
    "neurons.svg": "the trained network as neurons and edges",
    "loss.svg": "the loss curves",
}


def _penguins() -> tuple[Array, Array, list[str]]:
    """Read the measurements and the class ids, leaving out the two birds never measured."""
    text = (files("tinygrad_nn.cli") / "data" / "penguins.csv").read_text(encoding="utf-8")
    rows = [row for row in csv.DictReader(text.splitlines()) if row[FEATURES[0]] != "NA"]
    species, ids = np.unique([row["species"] for row in rows], return_inverse=True)
    return (
        np.array([[row[name] for name in FEATURES] for row in rows], float),
        ids,
        species.tolist(),
    )


def _by_hand(X: tn.Tensor, W: tn.Tensor, V: tn.Tensor) -> tn.Tensor:
    """Write the network's class probabilities out, with one node for each op."""
    Z = X @ W
    H = Z.sigmoid()
    Y = H @ V
    E = Y.exp()
    S = E.sum(axis=1, keepdims=True)
    return (E / S).named("P")

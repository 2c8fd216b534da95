"""Checkpoints give back what was saved, and never half of it."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

GRID = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def path(tmp_path):
    tn.save({"grid": GRID}, tmp_path / "saved.safetensors")
    return tmp_path / "saved.safetensors"


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID[::-1, ::2],
        np.broadcast_to(GRID[0], (2, 4)),
        GRID.astype(">f8"),
        GRID.astype(np.float16),
        GRID > 4,
        np.array(3),
        np.zeros((0, 3), np.float32),
        np.array([np.nan, -np.inf]),
    ],
    ids=lambda array: f"{array.dtype} {array.shape} {array.strides}",
)
def test_any_layout_comes_back(array, path):
    tn.save({"x": array}, path)
    for loaded in (tn.load(path)["x"], safetensors.numpy.load_file(path)["x"]):
        assert (loaded.shape, loaded.dtype.name) == (array.shape, array.dtype.name)
        np.testing.assert_array_equal(loaded, array)


def test_order_and_nesting_are_kept(path):
    tn.save({"z": {"权重": nn.Parameter(GRID), "a/b": 1.5}, "empty": {}, "epoch": 7}, path)
    loaded = tn.load(path)
    assert (list(loaded), list(loaded["z"])) == (["z", "empty", "epoch"], ["权重", "a/b"])
    np.testing.assert_equal(loaded, {"z": {"权重": GRID, "a/b": 1.5}, "empty": {}, "epoch": 7})


def test_another_librarys_file_loads(path):
    safetensors.numpy.save_file({"w": GRID}, path, {"format": "pt"})
    np.testing.assert_equal(tn.load(path), {"w": GRID})


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_modes_and_links_behave_as_for_any_file(path, tmp_path):
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    tn.save({"new": 1}, tmp_path / "link")
    assert (path.stat().st_mode & 0o777, list(tn.load(path))) == (0o640, ["new"])


@pytest.mark.parametrize(
    "state", [nn.Linear(1, 1), {"a": "text"}, {"a": None}, {0: GRID}, {"a/b": 1, "a": {"b": 2}}]
)
def test_a_refused_state_leaves_the_old_file(state, path):
    with pytest.raises((TypeError, ValueError), match="save"):
        tn.save(state, path)
    np.testing.assert_equal(tn.load(path), {"grid": GRID})


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        tn.save({"new": 1}, path)
    np.testing.assert_equal(tn.load(path), {"grid": GRID})
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_file_is_refused(path):
    whole = path.read_bytes()
    flipped = whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:]
    for content in [*(whole[:n] for n in range(0, len(whole), 7)), flipped, pickle.dumps(GRID)]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"saved\.safetensors is cut short, damaged"):
            tn.load(path)


def test_a_later_format_is_refused(path):
    safetensors.numpy.save_file({"w": GRID}, path, {"tinygrad_nn": json.dumps({"version": 2})})
    with pytest.raises(ValueError, match="has checkpoint format 2"):
        tn.load(path)


def test_a_mismatched_file_leaves_the_model(path):
    model = nn.MLP([2, 3, 4])
    before = model.state_dict()
    tn.save(nn.MLP([2, 3, 5]).state_dict(), path)
    with pytest.raises(ValueError, match=r"2\.weight has shape \(3, 5\)"):
        model.load_state_dict(tn.load(path))
    np.testing.assert_equal(model.state_dict(), before)


def test_a_version_1_file_still_resumes():
    """The file holds this very run after its first step. Never write it anew."""

    def run(steps, saved=None):
        model = nn.TwoLayerNet(2, 2, outputs=2)
        model.load_state_dict({"W": [[0.15, 0.25], [0.2, 0.3]], "V": [[0.4, 0.5], [0.45, 0.55]]})
        optimizer = optim.Adam(model.parameters(), lr=0.5)
        if saved:
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
        for _ in range(steps):
            nn.squared_error(model([[0.05, 0.1]]), [[0.01, 0.99]]).backward()
            optimizer.step()
        return np.stack([*model.state_dict().values()])

    saved = tn.load(Path(__file__).parent / "fixtures" / "version-1.safetensors")
    assert saved["epoch"] == 1
    np.testing.assert_allclose(run(2, saved), run(3), rtol=1e-10)

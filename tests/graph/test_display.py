import numpy as np
import pytest

from tinygrad_nn.graph.display import cells, log10_norm, number_text, statistics


@pytest.mark.parametrize(
    ("x", "spec", "text"),
    [(-1.5, ".2f", "−1.50"), (-1e-9, ".2f", "0.00"), (2e-9, ".1e", "2.0e−9"), (-np.inf, "g", "−∞")],
)
def test_number_text(x, spec, text):
    assert number_text(x, spec) == text


@pytest.mark.parametrize("exponent", [-300, -9, -4, -3, -2, -1, 0, 1, 2, 5, 7, 300])
@pytest.mark.parametrize("shape", [(), (3, 4)])
def test_cells_read_back_as_their_values_at_any_scale(exponent, shape):
    array = np.random.default_rng(0).normal(size=shape) * 10.0**exponent
    read = [float(cell.text.replace("−", "-")) for row in cells(array, 8, 8) for cell in row]
    assert np.abs(read - np.ravel(array)).max() <= 0.05 * np.abs(array).max()


def test_a_large_matrix_shows_its_corners():
    grid = cells(np.arange(100).reshape(10, 10), 3, 3)
    assert ["".join(cell.text for cell in row) for row in grid] == ["0⋯9", "⋮⋱⋮", "90⋯99"]


@pytest.mark.parametrize("exponent", [-300, 0, 300])
def test_norms_neither_underflow_nor_overflow(exponent):
    assert log10_norm(np.array([6, 8]) * 10.0**exponent) == pytest.approx(exponent + 1)


def test_a_large_number_does_not_turn_its_neighbours_into_0():
    (row,) = cells(np.array([2981.3, 20.09, 0.368, -0.05]), 8, 8)
    assert [cell.text for cell in row] == ["2981", "20.1", "0.37", "−0.05"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mean_that_is_only_rounding_reads_0(dtype):
    assert ("mean", "0") in statistics(np.array([0.1, 0.6, -0.7, 0.1, 0.2, -0.3], dtype))
    assert ("mean", "1.0e−20") in statistics(np.full(3, 1e-20, dtype))

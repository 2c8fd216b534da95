"""Let users write into arrays without touching the graph's own."""

import weakref

import numpy as np

from tinygrad_nn.ops.op import Array, Recorder


class Loan:
    """A writable copy of an array in the graph, as handed out by `.data` and `.grad`."""

    def __init__(self, original: Array) -> None:
        self.original = original
        self.array: Array = np.copy(original)

    def edited(self) -> bool:
        """Tell whether the borrower wrote something new. Bytes are compared, so NaN is no edit."""
        mine, theirs = self.original, self.array
        if isinstance(mine, Recorder):
            return bool(mine.variable is not theirs.variable)  # type: ignore[attr-defined]
        if mine.shape != theirs.shape:
            return True
        if mine.nbytes <= 1 << 14 or mine.itemsize > 8:
            return bool(mine.tobytes() != theirs.tobytes())
        bits = f"u{mine.itemsize}"
        return not (mine.view(bits) == theirs.view(bits)).all()

    def settle(self) -> Array:
        """Get the value as the borrower left it, in an array that they cannot reach."""
        if self.edited():
            self.original = np.copy(self.array)
        return self.original

    def still_held(self) -> bool:
        """Tell whether anyone else has the copy, or a view of it. If not, the loan is over."""
        watcher = weakref.ref(self.array)
        self.array = None
        self.array = watcher()
        return self.array is not None

"""What a run of `fit` reports."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(repr=False)
class History:
    """The mean loss of each epoch, on the training rows and on the validation rows."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    """With `patience`, the position in these lists of the epoch whose parameters were kept."""
    classes: list[Any] | None = None
    """If the targets were text, the label of each class id."""

    def latest(self) -> str:
        """Describe the last epoch's losses."""
        named = {"loss": self.loss, "validation": self.val_loss}
        return ", ".join(f"{name} {losses[-1]:.4g}" for name, losses in named.items() if losses)

    def __repr__(self) -> str:
        kept = "" if self.best_epoch is None else f", kept epoch {self.best_epoch + 1}"
        return f"<History of {len(self.loss)} epochs: {self.latest()}{kept}>"


class DivergenceError(ValueError):
    """`fit` stopped because the loss blew up. `.history` holds the epochs until then.

    >>> model = nn.Linear(1, 1)
    >>> too_fast = optim.SGD(model.parameters(), lr=100)
    >>> tn.fit(model, [[1.0], [2.0]], [5.0, 7.0], nn.mse_loss, too_fast, progress=False)
    Traceback (most recent call last):
    tinygrad_nn.training.history.DivergenceError: training stopped in epoch ...
    """

    history: History

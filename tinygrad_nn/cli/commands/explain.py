"""`tinygrad-nn explain`: the backward pass of an expression."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

SETTINGS = {"ignore_unknown_options": True}  # an expression may start with a minus sign


def run(
    expression: Annotated[
        str, typer.Argument(help='Such as "sum(sigmoid(X @ W) @ V)", or "q = x + y; f = q * z".')
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(help="Values, as in x=2 or y=0,2,1, or shapes, as in W=3x4 or b=4x."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write an html, md, tex, py or txt file instead.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the values that fill a shape.")] = 0,
) -> None:
    """Derive the gradients of an expression, step by step.

    The limits are 5,000 characters, 100 levels of nesting and 2,000,000 elements in a tensor.
    """
    from tinygrad_nn.walkthrough import explain
    from tinygrad_nn.walkthrough.expression import build

    with warnings.catch_warnings(record=True) as caught:
        explanation = explain(build(expression, inputs or [], seed))
    for warning in caught:
        print(f"note: {str(warning.message).splitlines()[0]}", file=sys.stderr)
    if out is None:
        print(explanation)
    else:
        print(f"Wrote {explanation.save(out)}", file=sys.stderr)

"""Gradient checks that need no tuning, and say what the bug is.

To read them, start at `verdict.examine`. It has `search` cover each variable with lines,
`judge` compare each line's claimed slope with what `slopes` measures, and `diagnosis` name
the mistake.
"""

from tinygrad_nn.check.arrays import check_backward
from tinygrad_nn.check.report import Finding, GradientError, Report
from tinygrad_nn.check.tensors import gradcheck

__all__ = ["Finding", "GradientError", "Report", "check_backward", "gradcheck"]

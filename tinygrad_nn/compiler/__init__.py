"""`tn.jit`: trace a function once, and run generated code while what it assumed stays true."""

from tinygrad_nn.compiler.function import Compiled, EagerWarning, jit

__all__ = ["Compiled", "EagerWarning", "jit"]

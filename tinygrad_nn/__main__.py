"""`python -m tinygrad_nn` is the same as `tinygrad-nn`."""

from tinygrad_nn.cli.app import main

main()

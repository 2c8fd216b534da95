"""The `tinygrad-nn` command line."""

"""The training loop, checkpoints, and learning from a table."""

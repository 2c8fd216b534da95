"""What `train` says about a table and its model: in the terminal, and on one web page."""

from tinygrad_nn.cli.report.summary import how_it_did, what_was_read
from tinygrad_nn.cli.report.web import page

__all__ = ["how_it_did", "page", "what_was_read"]

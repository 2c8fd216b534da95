"""Gather the commands, and turn a user's mistake into a short message."""

import importlib
import io
import pkgutil
import sys

import typer

from tinygrad_nn.cli import commands
from tinygrad_nn.graph.terminal import SPELL_OUT


def build() -> typer.Typer:
    """Make the application from the modules in `commands`."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback()
    def about() -> None:
        """Learn backpropagation, check gradients and draw graphs."""

    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}")
        app.command(module.name, context_settings=getattr(command, "SETTINGS", None))(command.run)
    return app


def main() -> None:
    """Run the command line. Commands report bad input by raising ValueError or OSError."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)  # not every terminal has ∂ and σ
    try:
        build()(prog_name="tinygrad-nn")
    except (ValueError, OSError) as error:
        # The message may quote a user's file, which must not be able to drive the terminal.
        shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error))
        sys.exit(f"error: {''.join(shown)}")

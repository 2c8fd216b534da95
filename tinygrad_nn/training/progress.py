"""A progress bar for terminals and notebooks. A log file gets one line at the end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[float, str], None]
"""Takes the fraction of the work that is done, and a caption."""


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Show]:
    """Give the function that updates whichever bar suits the place where we run."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not wanted:
        yield lambda done, caption: None
    elif hasattr(shell, "kernel"):
        yield _in_notebook()
    elif sys.stderr.isatty():
        yield from _in_terminal()
    else:
        latest: dict[str, str] = {}
        yield lambda done, caption: latest.update(caption=caption)
        print(*latest.values(), file=sys.stderr)


def _in_notebook() -> Show:
    # Plain HTML, since rich's bar would need ipywidgets here.
    handle = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)

    def show(done: float, caption: str) -> None:
        html = f'<progress value="{done:.3f}"></progress> <code>{caption}</code>'
        handle.update({"text/html": html, "text/plain": caption}, raw=True)

    return show


def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = BarColumn(24), TimeRemainingColumn(elapsed_when_finished=True), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, caption: bar.update(task, completed=done, description=caption)

"""Whatever an explanation hands out can be printed, displayed in a notebook and saved."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tinygrad_nn.graph.terminal import for_stdout
from tinygrad_nn.walkthrough import page
from tinygrad_nn.walkthrough.content import Section
from tinygrad_nn.walkthrough.formats import html, latex, markdown, text


class Document:
    """Sections that can be written in any format."""

    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return for_stdout(text.write(self._sections()))

    def to_markdown(self) -> str:
        """Write it as Markdown, with the formulas in LaTeX between dollar signs."""
        return markdown.write(self._sections())

    def to_latex(self) -> str:
        """Write it as a whole LaTeX document, which pdflatex compiles."""
        return latex.write(self._sections())

    def to_html(self) -> str:
        """Write it as one web page that needs no other file and no network."""
        return page.whole(text.sentence(self._sections()[0].title), self._repr_html_())

    def _repr_html_(self) -> str:
        return page.styled(html.write(self._sections()))

    def _writers(self) -> Mapping[str, Callable[[], str]]:
        return {
            ".html": self.to_html,
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".txt": lambda: f"{text.write(self._sections())}\n",
        }

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it to a file, in the format that the suffix names. Return the path."""
        path, writers = Path(path), self._writers()
        if path.suffix.lower() not in writers:
            raise ValueError(
                f"cannot tell a format from the name {path.name!r}; "
                f"end it in one of {', '.join(writers)}"
            )
        content = writers[path.suffix.lower()]().encode()  # first, so that a failure loses no file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

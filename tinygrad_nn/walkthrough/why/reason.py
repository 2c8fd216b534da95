"""The answer to a "why"."""

from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.origin import Line, Position, line_of
from tinygrad_nn.walkthrough.content import Content, Section, Sentence
from tinygrad_nn.walkthrough.document import Document
from tinygrad_nn.walkthrough.formats.text import sentence
from tinygrad_nn.walkthrough.steps import forward_line


class Reason(Document):
    """A `cause` in one word, a `message` for people, and the `line` of the user's code at fault."""

    def __init__(
        self,
        cause: str,
        formulas: Formulas,
        words: Sentence,
        culprit: Entry | None = None,
        position: Position | None = None,
    ) -> None:
        position = culprit.node.position if culprit else position
        self.cause, self.message = cause, sentence(words)
        self.line: Line | None = line_of(position) if position else None
        self.rows: list[tuple[str, Content]] = [("", words)]
        if culprit and culprit.inputs:
            self.rows.append(("", forward_line(formulas, culprit)))
        if self.line:
            self.rows.append(("", self.line))

    def _sections(self) -> list[Section]:
        return [Section([], self.rows)]

"""The label of each block: a card with its numbers, or a plain node with its op."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from tinygrad_nn.graph.display import counted, norm_text, shape_text
from tinygrad_nn.graph.formulas import display_name
from tinygrad_nn.graph.outline import Block
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.op import Array
from tinygrad_nn.viz.alerts import Alert
from tinygrad_nn.viz.captions import Captions
from tinygrad_nn.viz.markup import FONT_SIZE, INVISIBLE, blanked, cell, table, text
from tinygrad_nn.viz.numbers import Room, numbers_table
from tinygrad_nn.viz.themes import Theme, mix

Detail = Literal["shapes", "values", "gradients", "formulas", "backward"]
DETAILS: tuple[Detail, ...] = get_args(Detail)
"""Each level shows all that the one before it does."""

_MOST_LISTED = 6


def includes(detail: Detail, level: Detail) -> bool:
    """Tell whether `detail` shows what `level` does."""
    return DETAILS.index(detail) >= DETAILS.index(level)


@dataclass(frozen=True)
class Cards:
    """Makes the labels of one diagram. Blanks are given by `Entry.index`."""

    captions: Captions
    theme: Theme
    detail: Detail
    room: Room
    blank_values: Container[int] = ()
    blank_gradients: Container[int] = ()

    @property
    def _line_length(self) -> int:
        return 18 if self.room in ("tight", "least") else 32

    def card(self, block: Block, alerts: list[Alert], border: str) -> str:
        """Make the card: a header, any remarks, the value and the gradient."""
        rows = [self._header(block), *self._remarks(block, alerts)]
        if block.kind == "module":
            rows += self._parameters(block)
        if block.kind != "summary":
            rows += self._numbers(block)
        return table(rows, border=2, color=border, bgcolor=self.theme.card)

    def plain(self, block: Block, alerts: list[Alert]) -> str:
        """Make the text of a plain node: the op or the leaf's name, and the shape."""
        theme, face = self.theme, block.face
        title = self.captions.path(face) or self.captions.title(block)
        subtitle = shape_text(face.shape)
        if block.kind == "tensor" and face.op:
            operands = [x.name if x.role == "number" else "·" for x in face.inputs]
            title = face.op.name + (f"({', '.join(operands)})" if {*operands} != {"·"} else "")
            subtitle = f"{display_name(face)}  {subtitle}" if face.given_name else subtitle
        ink = theme.ink if face.inputs else theme.header_ink
        rows = [cell(text(title, ink, bold=True))]
        if block.kind != "summary":
            rows.append(cell(text(subtitle, ink)))
        return table(rows + list(self._remarks(block, alerts, ink)))

    def _header(self, block: Block) -> str:
        ink, colour = self.theme.header_ink, getattr(self.theme, block.face.role)
        words = self.captions.title(block)
        title = text(words, ink, bold=True, size=FONT_SIZE + 1, length=self._line_length)
        rows: list[str | list[str]] = [cell(title, colspan=3)]
        if block.kind != "summary":
            faint = mix(ink, colour, 0.12)
            kind, shape = self.captions.kind(block), shape_text(block.face.shape)
            left, right = (
                cell(text(kind, faint), align="left"),
                cell(text(shape, faint), align="right"),
            )
            rows.append([left, cell("", width=10), right])
        return cell(table(rows), part="header", bgcolor=colour, cellpadding=4)

    def _remarks(self, block: Block, alerts: list[Alert], ink: str | None = None) -> Iterator[str]:
        theme = self.theme
        for alert in alerts[:2]:
            colours = ("#ffffff", theme.alarm) if alert.is_error else ("#000000", theme.caution)
            message = text(f"⚠ {alert.message}", colours[0], length=30)
            yield cell(message, part="alert", bgcolor=colours[1], cellpadding=4)
        for remark in _what_is_hidden(block):
            yield cell(text(remark, ink or theme.muted, length=self._line_length), cellpadding=3)

    def _parameters(self, block: Block) -> Iterator[str]:
        """List a closed module's weights, each with the size of its gradient."""
        theme = self.theme
        used = dict.fromkeys(x for entry in block.copies[-1] for x in entry.inputs)
        parameters = [x for x in block.inner_leaves if x in used and x.role == "parameter"]
        rows = []
        for entry in parameters[:_MOST_LISTED]:
            name = self.captions.path(entry) or display_name(entry)
            row = [text(name, theme.ink), text(shape_text(entry.shape), theme.muted)]
            if entry.grad is not None and includes(self.detail, "gradients"):
                ink = INVISIBLE if entry.index in self.blank_gradients else theme.gradient_ink
                row.append(text(f"‖∇‖ {norm_text(entry.grad)}", ink))
            rows.append([cell(each, align="left") for each in row])
        if rest := parameters[_MOST_LISTED:]:
            rows.append([cell(text(f"and {len(rest):,} more", theme.muted), align="left")])
        if rows:
            yield cell(table(rows, cellpadding=2), cellpadding=3)

    def _numbers(self, block: Block) -> Iterator[str]:
        entry = block.face
        if includes(self.detail, "values"):
            yield self._array(entry.value, "value", entry.index in self.blank_values)
        if includes(self.detail, "gradients") and self.captions.has_gradient(entry):
            blank = entry.index in self.blank_gradients
            yield self._band(entry, blank)
            yield self._array(entry.grad, "gradient", blank)

    def _band(self, entry: Entry, blank: bool) -> str:
        words = self.captions.gradient(entry, with_formula=includes(self.detail, "formulas"))
        line = (blanked if blank else text)(
            words, self.theme.gradient_ink, length=self._line_length
        )
        return cell(line, part="formula", bgcolor=self.theme.gradient_band, cellpadding=4)

    def _array(self, array: Array, part: str, blank: bool) -> str:
        content = numbers_table(
            array, self.theme, is_gradient=part == "gradient", room=self.room, blank=blank
        )
        return cell(content, part=part, cellpadding=4)


def _what_is_hidden(block: Block) -> Iterator[str]:
    first, face = block.copies[0][-1], block.face
    if block.kind == "summary":
        kinds = Counter(entry.op.name if entry.op else entry.role for entry in block.entries)
        listed = [f"{kind} ×{n:,}" for kind, n in kinds.most_common(_MOST_LISTED)]
        others = len(kinds) - len(listed)
        yield ", ".join(listed) + (f", and {counted(others, 'other kind')}" if others else "")
        return
    if len(block.copies) > 1 and not face.inputs:
        start = f", from {display_name(first)}" if first.given_name else ""
        yield f"×{len(block.copies):,}{start}"
    if face.node.op and not face.inputs:
        yield f"from {face.node.op.name}; with no gradient to compute, its history was not kept"
    if len({copy[-1].shape for copy in block.copies}) > 1:
        yield f"shapes vary; the first is {shape_text(first.shape)}"

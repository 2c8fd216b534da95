"""Fill in the HTML, CSS and JavaScript files of this folder."""

from functools import cache
from html import escape
from importlib.resources import files
from string import Template


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def styled(content: str) -> str:
    """Wrap HTML in the style for formulas, as a fragment for a notebook or a page."""
    # A notebook would otherwise hand whatever lies between two dollar signs to MathJax.
    classes = "tn-explain mathjax_ignore tex2jax_ignore"
    return f'<style>{_read("formulas.css")}</style><div class="{classes}">{content}</div>'


def stepper(light: str, dark: str, frames: str) -> str:
    """Make a stepper from the graph's picture in both themes, and the frames' HTML."""
    own = {"style": _read("stepper.css"), "script": _read("stepper.js")}
    return styled(
        Template(_read("stepper.html")).substitute(own, light=light, dark=dark, frames=frames)
    )


def whole(title: str, fragment: str) -> str:
    """Make a fragment into a page of its own."""
    return Template(_read("page.html")).substitute(title=escape(title), fragment=fragment)

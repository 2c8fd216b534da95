"""Colours. Blue against orange stays distinct in every common form of colour blindness."""

from dataclasses import asdict, dataclass, replace
from typing import Literal, TypeVar

ThemeName = Literal["light", "dark", "print"]
FONT = "DejaVu Sans,Verdana,Arial,sans-serif"

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Theme:
    """The colour of each part of a picture."""

    page: str = "#ffffff"
    card: str = "#ffffff"
    frame: str = "#f5f7fa"  # behind a module or a loop
    border: str = "#c3ccd9"
    ink: str = "#111827"
    muted: str = "#556277"
    line: str = "#64748b"
    header_ink: str = "#ffffff"
    data: str = "#5b6b82"
    parameter: str = "#0f766e"
    result: str = "#1e293b"
    value: str = "#a9c1f7"  # the shade of the largest value
    gradient: str = "#f7bd9a"
    gradient_ink: str = "#9a3412"
    gradient_band: str = "#fff4e8"
    positive: str = "#0072b2"
    negative: str = "#c25400"
    lit: str = "#7c3aed"
    alarm: str = "#b91c1c"
    caution: str = "#fde047"


_LIGHT = Theme()
THEMES = {
    "light": _LIGHT,
    "dark": Theme(
        page="#0f172a",
        card="#1a2436",
        frame="#141d31",
        border="#475569",
        ink="#e8edf5",
        muted="#a8b5c8",
        line="#94a3b8",
        data="#526178",
        result="#33456b",
        value="#2b55a8",
        gradient="#8f4416",
        gradient_ink="#fdba74",
        gradient_band="#33261f",
        positive="#56b4e9",
        negative="#e69f00",
        lit="#c4a5ff",
        alarm="#dc2626",
    ),
    "print": replace(
        _LIGHT,
        **dict.fromkeys(["ink", "header_ink", "gradient_ink", "positive", "negative"], "#000000"),
        **dict.fromkeys(["lit", "alarm"], "#000000"),
        **dict.fromkeys(["value", "gradient", "caution"], "#d0d0d0"),
        **dict.fromkeys(["muted", "line", "border"], "#555555"),
        frame="#ffffff",
        data="#ffffff",
        parameter="#bdbdbd",
        result="#e6e6e6",
        gradient_band="#f2f2f2",
    ),
}


def one_of(what: str, given: _Choice, choices: tuple[_Choice, ...]) -> _Choice:
    """Check an option, and list the choices if it is not among them."""
    if not isinstance(given, str | None) or given not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {given!r}")
    return given


def theme_named(name: str) -> Theme:
    """Look up a theme."""
    return THEMES[one_of("theme", name, tuple(THEMES))]


def faded(theme: Theme) -> Theme:
    """Move every colour towards the page's, for what is not in focus."""
    return Theme(**{part: mix(c, theme.page, 0.55) for part, c in asdict(theme).items()})


def mix(start: str, end: str, amount: float) -> str:
    """Blend two colours. An `amount` of 0 gives `start`, and 1 gives `end`."""
    pairs = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * amount) for a, b in pairs).hex()

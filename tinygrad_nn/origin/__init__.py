"""Where in the user's code something happened, and what they called the result."""

from tinygrad_nn.origin.position import Line, Position, line_of, user_position, warn_user
from tinygrad_nn.origin.variables import assigned_name, is_percent_formatting

__all__ = [
    "Line",
    "Position",
    "assigned_name",
    "is_percent_formatting",
    "line_of",
    "user_position",
    "warn_user",
]

"""The name that a result is given, read from bytecode."""

import pytest

from tinygrad_nn.origin import assigned_name, line_of, user_position

STATEMENTS = {
    "a = f()": ["a"],
    "a, b = f(), f()": ["a", "b"],
    "a, b, c = f(), f(), f()": ["a", "b", "c"],
    "a, b, c, d = f(), 1, f(x=f()), f()": ["a", None, "c", "d"],
    "a = b = f()": ["a"],
    "a = f(f())": [None, "a"],
    "a = f() + 1": [None],
    "a = 1 + f()": [None],
    "a = f().real": [None],
    "a = f() if f else 0": ["a"],
    "a = [f()]": [None],
    "f.weight = f()": ["weight"],
    "f(); a = 1": [None],
    "print(a := f(), end='')": ["a"],
}


@pytest.mark.parametrize("template", ["{}", "def g():\n    {}\nfor _ in range(50): g()"])
@pytest.mark.parametrize(("statement", "names"), STATEMENTS.items())
def test_assigned_name(statement, names, template):
    positions = []

    def f(x=None):
        positions.append(user_position(2))
        return 0

    exec(template.format(statement), {"f": f})  # repeats let Python specialise the bytecode
    assert [assigned_name(position) for position in positions[-len(names) :]] == names


def test_line():
    here = user_position()
    assert line_of(here).text == "here = user_position()"
    assert str(line_of(here)).startswith("test_variables.py, line ")

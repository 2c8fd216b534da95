"""Every example in a docstring runs, and every public name has one."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim

MODULES = ["tinygrad_nn"] + [
    module.name
    for module in pkgutil.walk_packages(tn.__path__, "tinygrad_nn.")
    if not module.name.endswith("__main__")
]
NAMES = {"np": np, "tn": tn, "nn": nn, "optim": optim, "Tensor": Tensor}


def examples_in(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in ("numba", "llvmlite", "scipy"):
            raise
        return []
    return [test for test in doctest.DocTestFinder().find(module, globs={}) if test.examples]


def examples_of_ops():
    ops = {name: op for name in tn.__all__ if isinstance(op := vars(tn).get(name), tn.Op)}
    parser = doctest.DocTestParser()
    return [parser.get_doctest(op.__doc__, {}, name, None, 0) for name, op in ops.items()]


@pytest.mark.parametrize(
    "test",
    [test for name in MODULES for test in examples_in(name)] + examples_of_ops(),
    ids=lambda test: test.name,
)
def test_example(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test.globs = dict(NAMES)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("package", [tn, nn, optim], ids=lambda package: package.__name__)
def test_public_names_have_examples(package):
    public = {name: getattr(package, name) for name in package.__all__}
    lacking = [
        name
        for name, value in public.items()
        if callable(value) and ">>>" not in (value.__doc__ or "")
    ]
    assert not lacking

"""Modules, networks and losses, all built from graph nodes."""

from tinygrad_nn.nn import init
from tinygrad_nn.nn.activations import GELU, Apply, ReLU, Sigmoid, Tanh
from tinygrad_nn.nn.layers import MLP, Linear, Sequential
from tinygrad_nn.nn.losses import (
    absolute_error,
    binary_cross_entropy,
    cross_entropy,
    mse_loss,
    squared_error,
)
from tinygrad_nn.nn.module import Buffer, Module, Parameter
from tinygrad_nn.nn.networks import LogisticRegression, Neuron, TwoLayerNet
from tinygrad_nn.nn.targets import one_hot

__all__ = [
    "GELU",
    "MLP",
    "Apply",
    "Buffer",
    "Linear",
    "LogisticRegression",
    "Module",
    "Neuron",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "TwoLayerNet",
    "absolute_error",
    "binary_cross_entropy",
    "cross_entropy",
    "init",
    "mse_loss",
    "one_hot",
    "squared_error",
]

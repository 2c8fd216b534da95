"""Modules, networks and losses, all built from graph nodes."""

from tinygrad_nn.nn import init, utils
from tinygrad_nn.nn.activations import GELU, Apply, ReLU, Sigmoid, Tanh
from tinygrad_nn.nn.attention import MultiheadAttention
from tinygrad_nn.nn.convolution import AvgPool2d, Conv2d, Flatten, MaxPool2d
from tinygrad_nn.nn.dropout import Dropout
from tinygrad_nn.nn.embedding import Embedding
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
from tinygrad_nn.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from tinygrad_nn.nn.recurrent import GRUCell, LSTMCell, RNNCell
from tinygrad_nn.nn.targets import one_hot

__all__ = [
    "GELU",
    "MLP",
    "Apply",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "LogisticRegression",
    "MaxPool2d",
    "Module",
    "MultiheadAttention",
    "Neuron",
    "Parameter",
    "RNNCell",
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
    "utils",
]

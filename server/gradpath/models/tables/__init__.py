"""What PyTorch's operations, layers and distributions do to autograd, as measured by `python -m tools.probe`."""

from gradpath.models.tables.arrays import array_error, array_operation, is_numpy_function, numpy_function
from gradpath.models.tables.behaviour import Behaviour, ResultType
from gradpath.models.tables.distributions import Distribution, distribution
from gradpath.models.tables.layers import Layer, layer
from gradpath.models.tables.operations import Operation, operation

__all__ = [
    "Behaviour",
    "Distribution",
    "Layer",
    "Operation",
    "ResultType",
    "array_error",
    "array_operation",
    "distribution",
    "is_numpy_function",
    "layer",
    "numpy_function",
    "operation",
]

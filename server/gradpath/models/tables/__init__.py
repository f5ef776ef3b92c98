"""What PyTorch's operations, layers and distributions do to autograd, as measured by `python -m tools.probe`."""

from gradpath.models.tables.arrays import array_error, array_operation, is_numpy_function, numpy_function
from gradpath.models.tables.behaviour import Behaviour, ResultType
from gradpath.models.tables.distributions import Distribution, distribution, distribution_names
from gradpath.models.tables.layers import Layer, layer, layer_names
from gradpath.models.tables.operations import Operation, operation, operation_names

__all__ = [
    "Behaviour",
    "Distribution",
    "Layer",
    "Operation",
    "ResultType",
    "array_error",
    "array_operation",
    "distribution",
    "distribution_names",
    "is_numpy_function",
    "layer",
    "layer_names",
    "numpy_function",
    "operation",
    "operation_names",
]

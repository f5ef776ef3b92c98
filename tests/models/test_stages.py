"""The methods by which a subclass can change a layer, against torch's source."""

import ast
import inspect
import textwrap

from torch import nn

from gradpath.models import tables
from gradpath.models.torch.layer_types import STAGES


def called_by_forward(cls):
    found = ["forward"]
    for name in found:
        tree = ast.parse(textwrap.dedent(inspect.getsource(getattr(cls, name))))
        for node in ast.walk(tree):
            is_own = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
            if is_own and inspect.isfunction(getattr(cls, node.attr, None)) and node.attr not in found:
                found.append(node.attr)
    return found


def test_every_method_that_a_modelled_forward_calls_is_a_stage():
    called = {name for each in dir(nn) if tables.layer(each) for name in called_by_forward(getattr(nn, each))}
    modelled = {*dir(nn.Module), "flatten_parameters"}
    assert called - modelled == STAGES

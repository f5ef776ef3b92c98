"""An annotation, `cast` or an `isinstance` assertion gives an unknown its class."""

import pytest

from tests.stacks.support import Folder

PROGRAM = """
import typing
import torch
import private

class Net(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Linear(width, 1)

    def forward(self, x):
        y = self.layer(x).sigmoid()
        y {operator} 2
        return y

{declaration}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(5):
    {clear}
    net(torch.randn(3, 4)).mean().backward()
    optimizer.step()
"""
DECLARATIONS = {
    "variable": "net: Net = private.make()",
    "string": "net: 'Net' = private.make()",
    "cast": "net = typing.cast(Net, private.make())",
    "cast to a string": "net = typing.cast('Net', private.make())",
    "assertion": "net = private.make()\nassert net is not None and isinstance(net, Net)",
    "parameter": "def same(given: Net):\n    return given\nnet = same(private.make())",
    "result": "def make() -> Net:\n    return private.make()\nnet = make()",
    "another name": "net = private.make()\nother: Net = net",
}


def folder(root, declaration, operator="*", clear="optimizer.zero_grad()"):
    return Folder(root, {"main.py": PROGRAM.format(declaration=declaration, operator=operator, clear=clear)})


@pytest.mark.parametrize("declaration", DECLARATIONS.values(), ids=DECLARATIONS)
def test_the_declared_class_is_followed(tmp_path, declaration):
    sound = folder(tmp_path, declaration)
    assert sound.is_traced()
    assert sound.problems() == []
    assert folder(tmp_path, declaration, operator="*=").problems() == ["main.py: warning saved-tensor-mutated"]


def test_the_code_that_made_it_clears_no_gradient_later(tmp_path):
    assert folder(tmp_path, DECLARATIONS["variable"], clear="").problems() == ["main.py: warning stale-gradients"]


@pytest.mark.parametrize(
    "declaration",
    [
        "net = private.make()",
        "net: Net | None = private.make()",
        "class Other(Net):\n    def forward(self, x):\n        return x\nnet: Net = private.make()",
    ],
    ids=["none", "union", "base class"],
)
def test_a_class_that_is_not_definite_is_not_assumed(tmp_path, declaration):
    assert folder(tmp_path, declaration, operator="*=").problems() == []


def test_a_value_that_is_seen_keeps_its_own_class(tmp_path):
    assert folder(tmp_path, "net: Net = torch.nn.Linear(4, 1)", operator="*=").problems() == []


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("net = private.make()", []),
        ("net: torch.nn.Module = private.make()", ["main.py: warning freed-graph"]),
    ],
)
def test_a_module_is_a_network_with_weights(tmp_path, declaration, expected):
    program = f"import torch, private\n{declaration}\nloss = net(torch.ones(2)).sum()\nloss.backward()\nloss.backward()"
    assert Folder(tmp_path, {"main.py": program}).problems() == expected


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("reward: numpy.ndarray = private.score()", ["main.py: error no-graph"]),
        ("def score() -> float:\n    return private.score()\nreward = score()", []),
    ],
)
def test_only_a_statement_makes_an_unknown_data(tmp_path, declaration, expected):
    program = f"import numpy, torch, private\n{declaration}\n(torch.ones(2) * reward).sum().backward()"
    assert Folder(tmp_path, {"main.py": program}).problems() == expected

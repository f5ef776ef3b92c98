"""Each row of the shape table against the real library, on seeded operands.

Whatever a row states must be true, also when some sizes, ranks and dtypes are hidden from it. It may refuse a call only
if the library does, and then in the library's words.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
from torch import distributions, nn

from gradpath.autograd.types import TensorType
from gradpath.models.shape_table import algebra, indexing, joining, layers, losses, reductions, table  # noqa: F401
from gradpath.models.shape_table import distributions as families  # noqa: F401
from gradpath.models.shape_table.calls import Call, Refused
from tests.shapes.operands import Draw, View, dtype_name
from tests.shapes.samples import ARGUMENTS, OPTIONS, is_distribution, is_layer, real_function

pytestmark = pytest.mark.filterwarnings("ignore")
DRAWS = 60
ROWS = sorted(name for name in table.ROWS if not is_distribution(name))
FAMILIES = sorted(name for name in table.ROWS if is_distribution(name) and "." not in name)
MEMBERS = sorted(name for name in table.ROWS if name.startswith("distribution."))


def _split(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    return (arguments[:-1], arguments[-1]) if arguments and isinstance(arguments[-1], dict) else (arguments, {})


def _call(name: str, view: View, positional: list[Any], keywords: dict[str, Any]) -> Call:
    described = {key: view.describe(value) for key, value in keywords.items()}
    return Call(name, [view.describe(each) for each in positional], described, view.sizes, None, "numpy." in name)


def _infer(call: Call) -> list[TensorType] | Refused:
    try:
        return table.infer(table.ROWS[call.name], call)
    except Refused as refused:
        return refused


def _flat(result: Any) -> list[Any]:
    return [leaf for each in result for leaf in _flat(each)] if isinstance(result, (tuple, list)) else [result]


def _judge(stated: list[TensorType] | Refused, view: View, run: Callable[[], Any], story: object) -> str:
    try:
        results = _flat(run())
    except Exception as error:
        if not isinstance(stated, Refused):
            return "missed"
        return "quoted" if stated.refusal.text in str(error) else f"misquoted {stated.refusal.text!r} for {error}"
    assert not isinstance(stated, Refused), (stated.refusal.text, story)
    for index, result in enumerate(results):
        own = stated[min(index, len(stated) - 1)]
        if own.shape is not None:
            real = tuple(np.shape(result) if not isinstance(result, torch.Tensor) else result.shape)
            assert len(own.shape) == len(real), (own, real, story)
            for size, actual in zip(own.shape, real, strict=True):
                known = size if isinstance(size, int) else view.meanings.get(size, actual)
                assert known == actual, (own, real, story)
        if own.dtype is not None and hasattr(result, "dtype"):
            assert own.dtype == dtype_name(result.dtype), (own, result.dtype, story)
    return "stated" if stated[0].axes is not None else "undecided"


def _layer_keywords(layer: nn.Module, positional: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(nn.LSTM.__mro__[1] if isinstance(layer, nn.RNNBase) else type(layer))
    bound = signature.bind(*[""] * isinstance(layer, nn.RNNBase), *positional, **keywords)
    bound.apply_defaults()
    simple = (int, float, str, tuple, type(None))
    return {name: value for name, value in bound.arguments.items() if isinstance(value, simple)}


def _check_layer(name: str, draw: Draw, view: View) -> str:
    positional, keywords = _split(OPTIONS[name](draw))
    layer = getattr(nn, name)(*positional, **keywords)
    options = _layer_keywords(layer, positional, keywords)
    tensors = {} if "Lazy" in name else dict(layer.state_dict())
    for key, tensor in tensors.items():
        axes = layers.weight_axes(_call(name, view, [], options), key)
        assert axes is None or tuple(axis.size for axis in axes) == tensor.shape, (name, key)
    inputs = ARGUMENTS[name](draw)
    own = {"bias": None} | {key: tensor for key, tensor in tensors.items() if "." not in key}
    stated = _infer(_call(name, view, inputs, options | own | {"training": True}))
    given = [inputs[0], tuple(inputs[1:])] if name.startswith("LSTM") and inputs[1:] else inputs
    return _judge(stated, view, lambda: layer(*given), (layer, _story(inputs)))


def _story(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_story, value))
    return f"{dtype_name(value.dtype)}{list(value.shape)}" if isinstance(value, (torch.Tensor, np.ndarray)) else value


def _check_function(name: str, draw: Draw, view: View) -> str:
    positional, keywords = _split(ARGUMENTS[name](draw))
    story = (_story(positional), keywords)
    stated = _infer(_call(name, view, positional, keywords))
    return _judge(stated, view, lambda: real_function(name)(*positional, **keywords), story)


def _check_outcomes(outcomes: Counter[str]) -> None:
    assert outcomes["stated"] >= max(1, outcomes["undecided"]), outcomes
    # Of two mistakes in one call, the library may name the other.
    misquoted = {outcome: count for outcome, count in outcomes.items() if outcome.startswith("misquoted") and count}
    assert sum(misquoted.values()) <= max(outcomes["quoted"], 2), misquoted


@pytest.mark.parametrize("name", ROWS)
def test_a_row_agrees_with_the_library(name: str) -> None:
    check = _check_layer if is_layer(name) else _check_function
    outcomes: Counter[str] = Counter()
    for number in range(DRAWS * (10 if "item__" in name or name in ("view", "cat", "__add__") else 1)):
        seed, hides = f"{name} {number}", number % 3 == 2
        outcome = check(name, Draw(seed, "numpy." in name), View(seed, hides))
        outcomes[outcome] += not hides
    _check_outcomes(outcomes)


def _parameters(family: str, draw: Draw) -> dict[str, Any]:
    if family == "MultivariateNormal":
        return {"loc": draw.floats([3, 2]), "covariance_matrix": torch.eye(2).expand(draw.pick([(2, 2), (3, 2, 2)]))}
    parameters = inspect.signature(getattr(distributions, family)).parameters
    names = [name for name, each in parameters.items() if each.default is inspect.Parameter.empty] or ["probs"]
    values = {"probs": 0.5, "low": 0}
    return {name: draw.tensor(draw.near(), "float32", values.get(name, 1)) for name in names}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_distribution_agrees_with_the_library(family: str) -> None:
    outcomes: Counter[str] = Counter()
    for number in range(DRAWS * 2):
        seed = f"{family} {number}"
        draw, view = Draw(seed), View(seed, number % 3 == 2)
        parameters, member = _parameters(family, draw), draw.pick([*MEMBERS, *["distribution.log_prob"] * 4])
        extra = draw.pick([0, 0, 1]) * (member.endswith(("log_prob", "entropy", "sample")))
        given = [(2,)] * draw.flag() if "sample" in member else []
        given += [draw.tensor(draw.near(), "float32", 0.5 * (family == "Beta"))] * member.endswith(("prob", "cdf"))

        def run(member: str = member, parameters: Any = parameters, extra: int = extra, given: Any = given) -> Any:
            real = getattr(distributions, family)(**parameters)
            found = getattr(distributions.Independent(real, 1) if extra else real, member.split(".")[1])
            return found(*given) if callable(found) else found

        stated = _infer(_call(family, view, [], parameters))
        if not isinstance(stated, Refused):
            call = _call(member, view, given, {"family": family, "reinterpreted": extra})
            call.positional = [stated[0], *call.positional]
            stated = _infer(call)
        outcomes[_judge(stated, view, run, (member, extra, _story([*parameters.values(), *given])))] += not view.hides
    _check_outcomes(outcomes)

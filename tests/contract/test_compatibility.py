"""The judge of the recorded surface lets additions through, and nothing else."""

from dataclasses import make_dataclass
from enum import Enum

import pytest

from tests.contract.compatibility import json_breaks, json_types, python_breaks, python_names


def breaks(old, new):
    return bool(python_breaks(python_names("it", old), python_names("it", new)))


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a=0, b=1, c=2, d=3, **more: 0, False),
        (lambda a, b=1: 0, True),
        (lambda z, b=1, *, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, /, b=1, *, c=2: 0, True),
        (lambda a, b, *, c=2: 0, True),
        (lambda a, b=5, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
        (3, True),
    ],
)
def test_a_function_must_take_the_calls_that_it_took(new, is_broken):
    assert breaks(lambda a, b=1, *, c=2: 0, new) == is_broken


@pytest.mark.parametrize(
    ("fields", "frozen", "is_broken"),
    [
        ([("a", "int"), ("b", "str"), ("c", "int", 0)], True, False),
        ([("a", "int"), ("b", "str"), ("c", "int")], True, True),
        ([("b", "str"), ("a", "int")], True, True),
        ([("a", "int"), ("b", "bytes")], True, True),
        ([("a", "int")], True, True),
        ([("a", "int"), ("b", "str")], False, True),
    ],
)
def test_a_dataclass_may_only_gain_optional_fields(fields, frozen, is_broken):
    old = make_dataclass("It", [("a", "int"), ("b", "str")], frozen=True)
    assert breaks(old, make_dataclass("It", fields, frozen=frozen)) == is_broken


@pytest.mark.parametrize(("members", "is_broken"), [({"A": 1, "B": 2}, False), ({"A": 2}, True), ({"B": 1}, True)])
def test_an_enum_may_only_gain_members(members, is_broken):
    assert breaks(Enum("It", {"A": 1}), Enum("It", members)) == is_broken


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        ([{"a": {"b": 2, "c": None}}], False),
        ([{"a": {}}], True),
        ([{"a": {"b": "1"}}], True),
        ([{"a": {"b": 1}}, {"a": {"b": None}}], True),
        ([{"a": {"b": 1}}, {}], True),
        ({"a": {"b": 1}}, True),
    ],
)
def test_json_may_only_gain_keys(new, is_broken):
    assert bool(json_breaks(json_types([[{"a": {"b": 1}}]]), json_types([new]))) == is_broken

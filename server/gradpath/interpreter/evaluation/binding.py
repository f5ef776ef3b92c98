"""Matches the arguments of a call to the parameters of a function."""

from __future__ import annotations

import ast

from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Arguments, Dict, Function, List, Unknown, Value
from gradpath.interpreter.machine import Machine


def _split(function: Function, arguments: Arguments) -> tuple[list[ast.arg], list[ast.arg]]:
    """The parameters that the positional arguments fill, and the rest."""
    signature, given = function.node.args, len(arguments.positional)
    parameters = [*signature.posonlyargs, *signature.args] if signature.posonlyargs else signature.args
    return parameters[:given], [*parameters[given:], *signature.kwonlyargs]


def bind(vm: Machine, function: Function, arguments: Arguments) -> dict[str, Value]:
    signature, (filled, rest) = function.node.args, _split(function, arguments)
    names = {parameter.arg: value for parameter, value in zip(filled, arguments.positional, strict=False)}
    keywords = dict(arguments.keywords)
    for parameter in rest:
        value = keywords.pop(parameter.arg, ABSENT)
        if value is ABSENT:
            value = function.defaults.get(parameter.arg, ABSENT)
        names[parameter.arg] = Unknown(f"`{parameter.arg}` is not given", Basis.UNSEEN) if value is ABSENT else value
    if signature.vararg:
        taken = len(signature.posonlyargs) + len(signature.args)
        names[signature.vararg.arg] = List(vm, (arguments.entries or arguments.positional)[taken:], "tuple")
    if signature.kwarg:
        names[signature.kwarg.arg] = Dict(vm, keywords)
    return names


def refusal(vm: Machine, function: Function, arguments: Arguments) -> str:
    """Why Python raises a `TypeError` for arguments that the call spells out. Empty if it does not."""
    call, node, signature = vm.node, function.node, function.node.args
    if not isinstance(call, ast.Call) or arguments.open:
        return ""
    filled, rest = _split(function, arguments)
    is_spelt_out = ast.Starred not in map(type, call.args)
    if is_spelt_out and not signature.vararg and len(arguments.positional) >= len(call.args) > len(filled):
        return "is given too many arguments"
    for name in (keyword.arg for keyword in call.keywords if keyword.arg in arguments.keywords):
        if any(each.arg == name for each in filled[len(signature.posonlyargs) :]):
            return f"is given `{name}` twice"
        if not signature.kwarg and all(each.arg != name for each in rest):
            return f"has no parameter `{name}`"
    missing = [each.arg for each in rest if each.arg not in arguments.keywords and each.arg not in function.defaults]
    if not missing or not is_spelt_out or not all(keyword.arg for keyword in call.keywords):
        return ""
    # A decorator or a library that stands between the call and the function might fill it.
    is_plain = vm.frame.module.is_user_code and isinstance(node, ast.FunctionDef) and not node.decorator_list
    is_direct = len(arguments.positional) - len(call.args) in (0, 1)
    return f"is not given `{missing[0]}`" if is_plain and is_direct else ""

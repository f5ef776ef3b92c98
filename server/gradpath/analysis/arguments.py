"""Arguments for a call that we make ourselves: from defaults, then annotations, else unknown."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import partial

from gradpath.autograd.objects import MODULE
from gradpath.domain import reasons
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.sites import Frame, Site
from gradpath.domain.values import ABSENT, Arguments, Choice, Class, Function, Unknown, Value
from gradpath.interpreter.evaluation import calls, classes, expressions
from gradpath.interpreter.machine import Machine
from gradpath.models.annotations import annotated_tensor
from gradpath.models.config import settings
from gradpath.models.torch import unseen
from gradpath.results import BlockerKind

_MAX_DEPTH = 3
PLAIN_CLASSES = frozenset(
    {"builtins.int", "builtins.float", "builtins.bool", "builtins.str", "numpy.ndarray", "torch.device"}
)


def evaluate_in(vm: Machine, node: ast.expr, scope: Frame) -> Value:
    frame, current = vm.frame, vm.node
    vm.frame = scope
    value = expressions.evaluate(vm, node)
    vm.frame, vm.node = frame, current
    return value


def _options(annotation: ast.expr | None) -> list[ast.expr]:
    """The members of a union."""
    match annotation:
        case ast.Constant(str(text)):
            with suppress(SyntaxError, ValueError):
                parsed = ast.parse(text, mode="eval").body
                return _options(parsed) if not isinstance(parsed, ast.Constant) else []
        case ast.BinOp(left, ast.BitOr(), right):
            return [*_options(left), *_options(right)]
        case ast.Subscript(ast.Name("Optional" | "Union") | ast.Attribute(_, "Optional" | "Union"), inner):
            return [option for each in getattr(inner, "elts", [inner]) for option in _options(each)]
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return [annotation]
    return []


def from_annotation(vm: Machine, name: str, annotation: ast.expr | None, scope: Frame, depth: int) -> Value:
    value = Unknown(reasons.reason(f"no caller in sight gives `{name}`", BlockerKind.NO_CALLER, name), Basis.UNSEEN)
    match annotation:
        case ast.Subscript(ast.Name() | ast.Attribute() as category, ast.Tuple([array, sizes])):
            if evaluate_in(vm, array, scope) is vm.host.library("torch.Tensor"):
                site = Site(annotation, scope)
                return annotated_tensor(vm, value, evaluate_in(vm, category, scope), sizes, site)
    options = _options(annotation)
    plain = bool(options)
    for option in options:
        wants_class = isinstance(option, ast.Subscript) and getattr(option.value, "id", "") in ("type", "Type")
        inner = _options(option.slice) if isinstance(option, ast.Subscript) and wants_class else [option]
        cls = (
            evaluate_in(vm, inner[0].value if isinstance(inner[0], ast.Subscript) else inner[0], scope)
            if inner
            else None
        )
        plain = plain and type(cls) is Class and cls.name in PLAIN_CLASSES
        if type(cls) is Class and cls.node is not None and not cls.inherits("enum.Enum"):
            if wants_class:
                return cls
            if depth and not cls.fields:
                return build(vm, cls, depth - 1)
        elif type(cls) is Class and cls.name == MODULE and not wants_class:
            unseen.network(vm, value)
    value.is_plain = plain
    return value


def _library_class(vm: Machine, annotation: ast.expr | None, scope: Frame) -> Class | None:
    """The one class that an optional parameter takes, if a stub defines it and it is no network."""
    options = _options(annotation)
    cls = evaluate_in(vm, options[0], scope) if len(options) == 1 and type(options[0]) is not ast.Subscript else None
    is_stub = type(cls) is Class and cls.frame is not None and cls.frame.module.location is None
    return cls if type(cls) is Class and is_stub and not cls.structural else None


def _as_instance(vm: Machine, cls: Class, given: Value) -> Value:
    return calls.call(vm, cls, Arguments()) if type(given) is Unknown else given


def invent_arguments(
    vm: Machine,
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda,
    scope: Frame,
    skip: int,
    depth: int = _MAX_DEPTH,
) -> Arguments:
    """`skip` is how many leading parameters are bound already."""
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
    arguments = Arguments()
    for position, (parameter, default) in enumerate(zip([*positional, *signature.kwonlyargs], defaults, strict=True)):
        if position < skip:
            continue
        if default is None:
            value = from_annotation(vm, parameter.arg, parameter.annotation, scope, depth)
        else:
            value = settings.setting(vm, f"`{parameter.arg}`", evaluate_in(vm, default, scope), is_plain=False)
            if type(value) is Choice and (cls := _library_class(vm, parameter.annotation, scope)):
                value = vm.each(value, partial(_as_instance, vm, cls))
        if position < len(positional):
            arguments.positional.append(value)
        else:
            arguments.keywords[parameter.arg] = value
    return arguments


def build(vm: Machine, cls: Class, depth: int = _MAX_DEPTH) -> Value:
    initialiser = cls.find("__init__")
    if type(initialiser) is Function:
        arguments = invent_arguments(vm, initialiser.node, initialiser.closure, 1, depth)
    else:
        arguments = Arguments()
        for name, field in classes.dataclass_fields(cls).items() if cls.is_dataclass else ():
            owner = next(base for base in cls.mro if name in base.annotations)
            if field.default is ABSENT and field.factory is ABSENT and field.init and owner.frame is not None:
                arguments.keywords[name] = from_annotation(vm, name, owner.annotations[name], owner.frame, depth)
    instance = calls.call(vm, cls, arguments)
    vm.path_condition = vm.path_condition or ALWAYS
    return instance

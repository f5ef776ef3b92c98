"""What the program says about the class of a value. It is heeded only where the value cannot be seen."""

from __future__ import annotations

import ast
from contextlib import suppress

from gradpath.domain.sites import Frame
from gradpath.domain.values import Function, Unknown, Value
from gradpath.interpreter.evaluation import expressions, scopes
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))


@per_run
def _class_in(vm: Machine, annotation: ast.expr, scope: Frame) -> Value:
    """The one class that an annotation names. A union says too little."""
    node = annotation
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        with suppress(SyntaxError, ValueError):
            node = ast.parse(node.value, mode="eval").body
            for each in ast.walk(node):
                ast.copy_location(each, annotation)
    if not _is_dotted_name(node):
        return None
    saved = vm.frame, vm.node
    vm.frame = scope
    cls = expressions.evaluate(vm, node)
    vm.frame, vm.node = saved
    return cls


def annotated(vm: Machine, value: Value, annotation: ast.expr | None, scope: Frame, is_signature: bool) -> Value:
    """`scope` is where the annotation's names are looked up."""
    if annotation is None or type(value) is not Unknown or value.is_plain or not scope.module.is_user_code:
        return value
    vm.node = annotation
    return vm.host.declared(value, _class_in(vm, annotation, scope), is_signature)


def heed_parameters(vm: Machine, function: Function) -> None:
    """Called in the new frame of a call."""
    names, signature = vm.frame.names, function.node.args
    for parameter in (*signature.args, *signature.kwonlyargs):
        if parameter.annotation is not None and type(value := names[parameter.arg]) is Unknown:
            names[parameter.arg] = annotated(vm, value, parameter.annotation, function.closure, is_signature=True)


def asserted(vm: Machine, test: ast.expr) -> None:
    """Called before an `assert` is tested."""
    match test:
        case ast.BoolOp(ast.And(), operands):
            for operand in operands:
                asserted(vm, operand)
        case ast.Call(ast.Name("isinstance"), [ast.Name() | ast.Attribute() as subject, cls]) if _is_dotted_name(
            subject
        ):
            value = expressions.evaluate(vm, subject)
            declared = annotated(vm, value, cls, vm.frame, is_signature=False)
            if declared is not value:
                scopes.assign(vm, subject, declared)

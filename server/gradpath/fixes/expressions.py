"""Rewrites one expression through libcst, which keeps its comments and spacing. The rest of the file is not parsed."""

from __future__ import annotations

import ast

import libcst as cst

from gradpath.fixes.blocks import Unsuitable
from gradpath.fixes.code import Code
from gradpath.results import Edit

_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.List, cst.ListComp, cst.Dict, cst.DictComp)
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _parse(text: str) -> cst.BaseExpression:
    # The brackets let an expression that spans lines stand alone.
    parsed = cst.parse_expression(f"({text})", cst.PartialParserConfig(default_newline="\n"))
    return parsed.with_changes(lpar=parsed.lpar[1:], rpar=parsed.rpar[:-1])


def _write(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def operand(text: str) -> str:
    """The expression, bracketed unless it binds tighter than every operator."""
    parsed = _parse(text)
    return text if parsed.lpar or isinstance(parsed, (*_ATOMS, cst.BaseNumber)) else f"({text})"


def replace(code: Code, node: ast.AST, text: str) -> Edit:
    return Edit(code.source.span(node), text)


def suffixed(code: Code, node: ast.expr, suffix: str) -> Edit:
    """`node` followed by, say, `.detach()`."""
    return replace(code, node, operand(code.text(node)) + suffix)


def wrapped(code: Code, node: ast.expr, function: str, *arguments: str) -> Edit:
    text = code.text(node)
    text = operand(text) if isinstance(node, (ast.Tuple, ast.Yield)) else text
    return replace(code, node, f"{function}({', '.join((text, *arguments))})")


def renamed(code: Code, call: ast.Call, name: str) -> Edit:
    """The same method call with another method."""
    function = cst.ensure_type(_parse(code.text(call.func)), cst.Attribute)
    return replace(code, call.func, _write(function.with_changes(attr=cst.Name(name))))


def with_keywords(code: Code, node: ast.Call, **values: str | None) -> Edit:
    return replace(code, node, call_with_keywords(code.text(node), **values))


def call_with_keywords(text: str, **values: str | None) -> str:
    """The call with keyword arguments set or, for None, left out."""
    call = cst.ensure_type(_parse(text), cst.Call)
    arguments = list(call.args)
    for name, value in values.items():
        index = next((i for i, each in enumerate(arguments) if each.keyword and each.keyword.value == name), None)
        if value is not None and index is not None:
            arguments[index] = arguments[index].with_changes(value=_parse(value))
        elif value is not None:
            if any(each.star == "**" for each in arguments):
                raise Unsuitable  # They may hold the same keyword.
            arguments = _appended(arguments, cst.Arg(_parse(value), cst.Name(name), _TIGHT))
        elif index is not None:
            gone = arguments.pop(index)
            if arguments and index == len(arguments) and "#" not in _write(arguments[-1]):
                ending = {"comma": gone.comma, "whitespace_after_arg": gone.whitespace_after_arg}
                arguments[-1] = arguments[-1].with_changes(**ending)
    if not arguments and "#" not in _write(call.whitespace_before_args):
        call = call.with_changes(whitespace_before_args=cst.SimpleWhitespace(""))
    return _write(call.with_changes(args=arguments))


def _appended(arguments: list[cst.Arg], new: cst.Arg) -> list[cst.Arg]:
    if not arguments:
        return [new]
    last = arguments[-1]
    value = last.value
    if isinstance(value, cst.GeneratorExp) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    last = last.with_changes(
        value=value, comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace("")
    )
    return [*arguments[:-1], last, new]

"""marimo's notebooks. Each cell is a function whose parameters name what other cells return."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from gradpath.domain.values import Arguments, Function, Instance, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native, State


@dataclass
class _Notebook(State):
    cells: list[Function] = field(default_factory=list)


def _cells(app: Instance) -> list[Function]:
    if not isinstance(app.state, _Notebook):
        app.state = _Notebook()
    return app.state.cells


def _cell(vm: Machine, app: Instance, arguments: Arguments) -> Value:
    function = arguments.get(0)
    if type(function) is not Function:
        return Native(lambda vm, given: _cell(vm, app, given) if given.positional else None)
    _cells(app).append(function)
    return function


def _needs(cell: Function) -> list[str]:
    return [parameter.arg for parameter in cell.node.args.args]


def _defines(cell: Function) -> list[str]:
    match cell.node.body:
        case [*_, ast.Return(ast.Tuple(names))]:
            return [name.id for name in names if isinstance(name, ast.Name)]
    return []


def _run(vm: Machine, app: Instance, arguments: Arguments) -> None:
    """A cell runs once the cells that define its parameters have."""
    waiting = list(_cells(app))
    defined: dict[str, Value] = {}
    while waiting:
        pending = {name for cell in waiting for name in _defines(cell)}
        cell = next((each for each in waiting if pending.isdisjoint(_needs(each))), waiting[0])
        waiting.remove(cell)
        given = [defined.get(name, Unknown(f"no cell defines `{name}`")) for name in _needs(cell)]
        result = api.call(vm, cell, Arguments(given))
        defined.update((name, api.get_item(vm, result, index)) for index, name in enumerate(_defines(cell)))


api.define_class(
    "marimo.App",
    {
        "__init__": api.nothing,
        "cell": _cell,
        "function class_definition": api.without_receiver(api.wrapper),
        "run": _run,
    },
)

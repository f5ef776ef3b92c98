"""marimo notebooks. A cell is a function whose parameters are what it reads, and which returns what it defines."""

from __future__ import annotations

import ast

from gradpath.domain.values import ABSENT, Arguments, Function, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.frameworks.loggers import Observer


def _reads(cell: Function) -> list[str]:
    return [parameter.arg for parameter in cell.node.args.args]


def _defines(cell: Function) -> list[str]:
    match cell.node.body:
        case [*_, ast.Return(ast.Tuple(names))]:
            return [name.id if isinstance(name, ast.Name) else "" for name in names]
    return []


class _App(Model):
    def __init__(self) -> None:
        self._cells: list[Function] = []

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "setup":
            return Observer()
        actions: dict[str, api.Run] = {
            "cell": self._add,
            "run": self._run,
            "function": api.wrapper,
            "class_definition": api.wrapper,
        }
        return Native(actions[name], whole=True) if name in actions else ABSENT

    def _add(self, vm: Machine, arguments: Arguments) -> Value:
        cell = arguments.get(0)
        if type(cell) is not Function:
            return Native(api.first if arguments.get(None, "disabled") is True else self._add, whole=True)
        self._cells.append(cell)
        return cell

    def _run(self, vm: Machine, arguments: Arguments) -> Value:
        """A cell runs after those that it reads from, and otherwise in the order of the file."""
        values: dict[str, Value] = {}
        waiting = list(self._cells)
        while waiting:
            undefined = {name for cell in waiting for name in _defines(cell)}
            cell = next((each for each in waiting if undefined.isdisjoint(_reads(each))), waiting[0])
            waiting.remove(cell)
            given = [values.get(name, Unknown(f"no cell that runs defines `{name}`")) for name in _reads(cell)]
            result = api.call(vm, cell, Arguments(given))
            if type(result) is List:
                values.update(zip(_defines(cell), result.elements, strict=False))
        return Unknown("it is the result of a marimo app")


api.define("marimo", "App", lambda vm, _: _App())
api.define("marimo", "cache lru_cache", api.wrapper, whole=True)
api.default("marimo", Observer())
api.default("marimo.status", api.Native(lambda vm, given: given.get(0, "collection", Observer()), whole=True))

"""Scopes, call stacks and places in the source."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, final

from gradpath.domain.guards import NEVER, Guard

if TYPE_CHECKING:
    from pathlib import Path

    from gradpath.domain.values import Consumer, Content, Function, Instance, Unknown, Value
    from gradpath.results import Span
    from gradpath.syntax import Source
    from gradpath.workspace import ModuleLocation


@dataclass(eq=False)
class Package:
    """What a run has learnt about an installed package."""

    name: str
    imports_tracked: bool = False
    """One of its modules that have run imports a tracked package."""
    given_up: dict[Path | ast.AST, Unknown] = field(default_factory=dict)
    """Its modules and functions that were too long, each with what stands for it."""
    half_built: set[Instance] = field(default_factory=set)
    """The objects whose constructors were given up."""


@final
class Module:
    """A module of the user's, or of a pure-Python library that we read."""

    __slots__ = ("is_bystander", "is_user_code", "location", "name", "names", "package", "source", "stars")

    def __init__(self, name: str, location: ModuleLocation | None, source: Source | None, is_user_code: bool) -> None:
        self.name, self.location, self.source, self.is_user_code = name, location, source, is_user_code
        self.names: dict[str, Content] = {"__name__": name}
        self.stars: list[Value] = []
        """The modules that it imports everything from."""
        self.package: Package | None = None
        """None for the user's modules and for stubs."""
        self.is_bystander: bool | None = None
        """Whether it has nothing to do with the modelled libraries, once that has been asked."""

    @property
    def is_stub(self) -> bool:
        return self.location is None and not self.is_user_code


class Exits:
    """The paths that have left the current pass of a loop."""

    broken = continued = NEVER


class Frame:
    function: Function | None = None
    receiver: Value = None
    """The first argument."""
    declared: dict[str, Frame] | None = None
    """The frames that own its `global` and `nonlocal` names."""
    exits: Exits | None = None
    consumer: Consumer | None = None
    is_class = False

    def __init__(self, module: Module, source: Source, parent: Frame | None, caller: Site | None, born: Guard) -> None:
        self.module, self.source, self.parent, self.caller, self.born = module, source, parent, caller, born
        self.names: dict[str, Content] = {}
        self.depth: int = caller.frame.depth + 1 if caller else 0
        self.returns: list[tuple[Guard, Value]] = []

    @property
    def is_comprehension(self) -> bool:
        return self.parent is not None and self.caller is self.parent.caller and not self.is_class

    def inner(self, born: Guard) -> Frame:
        """The scope of a comprehension or class body."""
        frame = Frame(self.module, self.source, self, self.caller, born)
        frame.function, frame.receiver = self.function, self.receiver
        return frame


@dataclass(eq=False, slots=True)
class Site:
    """A place in the source, with the calls that led there."""

    node: ast.AST
    frame: Frame

    def stack(self) -> Iterator[Site]:
        """This site, then its callers."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.frame.caller

    def user(self) -> Site:
        """The innermost site of the stack that is in the user's code."""
        return next((site for site in self.stack() if site.frame.module.is_user_code), self)

    @property
    def span(self) -> Span:
        return self.frame.source.span(self.node)

    @property
    def text(self) -> str:
        """The source on one line, with long arguments left out."""
        if isinstance(self.node, (ast.ClassDef, ast.FunctionDef)):
            return self.node.name
        text = self.frame.source.quotation(self.node)
        if len(text) > 48 and isinstance(self.node, ast.Call):
            text = self.frame.source.quotation(self.node.func) + "(...)"
        return _abridged(text, 60)

    @property
    def text_as_test(self) -> str:
        """The same with its arguments, since they name what is tested."""
        return _abridged(self.frame.source.quotation(self.node), 80) if isinstance(self.node, ast.Call) else self.text


def _abridged(text: str, width: int) -> str:
    kept = width // 2 - 2
    return text if len(text) <= width else f"{text[:kept]}...{text[-kept:]}"


def call_string(site: Site) -> tuple[ast.AST, ...]:
    """Equal for every pass through one line by way of the same calls."""
    return tuple(each.node for each in site.stack())

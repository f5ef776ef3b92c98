"""All that the interpreter knows of libraries: the values that their models make, and the host that provides them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, final

from gradpath.domain.guards import Guard
from gradpath.domain.integers import Number
from gradpath.domain.sites import Site
from gradpath.domain.values import ABSENT, Arguments, Class, Consumer, Foreign, Function, Origin, Part, Unknown, Value

if TYPE_CHECKING:
    from gradpath.interpreter.machine import Machine


class Model(Foreign):
    """An object whose behaviour a library supplies. A hook that returns ABSENT leaves the result unknown."""

    __slots__ = ()

    def attribute(self, vm: Machine, name: str) -> Value:
        return ABSENT

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        vm.escape(value)

    def item(self, vm: Machine, key: Value) -> Value:
        return ABSENT

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        vm.escape(value)

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        return ABSENT

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        """A binary operator or comparison, named as in `operator`. For a unary one, `other` is ABSENT.

        If it is both `reflected` and `inplace`, `other` may be changed in place, and so keep its type.
        """
        return ABSENT

    def scalar(self, vm: Machine) -> Value:
        """What `float`, `int` and a truth test see."""
        return True

    def needs_scalar(self, vm: Machine, kind: type) -> None:
        """The program takes it for one `bool`, `int` or `float`, which a library refuses if it holds several."""

    def length(self, vm: Machine) -> Number | None:
        return None

    def parts(self, vm: Machine) -> list[Part] | None:
        return None

    def within(self, vm: Machine, body: Consumer) -> None:
        """Run the body of a `with` statement."""
        body(self)

    def join(self, vm: Machine, arms: Sequence[tuple[Guard, Value]]) -> Value:
        """One value for a choice between several of this type."""
        return ABSENT

    def joined(self) -> Sequence[tuple[Guard, Value]]:
        """The values of which `join` has made this one. Empty if it has not."""
        return ()

    def summary_element(self, vm: Machine) -> Value:
        """Another value of the same kind, about which nothing can be proved."""
        return self

    def is_like(self, other: Value) -> bool:
        """False if nothing that holds of one element's type can be taken to hold of the other's."""
        return True

    def among(self, vm: Machine, peers: Sequence[Value]) -> Value:
        """This summary element, with only what holds of the other elements of its list too."""
        return self

    def stored(self, vm: Machine, holder: Value, key: Hashable) -> None:
        """It was bound to a name (`holder` is None), or put in an object or container, maybe under a key."""

    def escape(self, vm: Machine) -> None:
        """Code that we cannot see now has it."""


@final
@dataclass(slots=True, unsafe_hash=True)
class Native(Foreign):
    """A library function. Unless `whole`, it runs once for each arm of a `Choice` among its arguments."""

    run: Callable[[Machine, Arguments], Value]
    method: bool = False
    whole: bool = False
    name: str = ""


@final
@dataclass(slots=True, eq=False)
class Constructor(Foreign):
    """Builds the values of a class whose instances are not `Instance`s."""

    run: Callable[[Machine, Class, Arguments], Value]
    whole: bool = False
    """It takes a choice as it is, and not arm by arm."""


class Host(Protocol):
    """What the libraries give the interpreter."""

    tracked_packages: tuple[str, ...]
    """The packages whose state the host follows. Code that involves none of them is only data flow."""

    def library(self, dotted: str, guess: bool = True) -> Value:
        """The model of a module or of something in one, or ABSENT. With `guess`, a module's default applies."""

    def module(self, dotted: str) -> Value:
        """`library`, for a name that an import says is a module."""

    def modes(self) -> Callable[[], None]:
        """An action that puts the libraries' modes back as they are now."""

    def isolated(self, action: Callable[[], None]) -> None:
        """Run an action with the libraries' modes as they are when a program starts."""

    def wrapped(self, wrappers: tuple[Site, ...], action: Callable[[], None]) -> None:
        """Run an action inside unseen decorators or context managers, which may have switched the libraries' modes."""

    def declared(self, value: Unknown, cls: Value, is_signature: bool) -> Value:
        """What stands for an unknown that the program says is of a class."""

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value: ...

    def computed(self, name: str, operands: Sequence[Value]) -> tuple[Origin, ...]:
        """The provenance of what an operation on plain data gives."""

    def returned(self, function: Function, arguments: Arguments, result: Value) -> Value:
        """The result of a call that was followed, with the meaning that a library's interface gives it."""

    def chosen(self, guard: Guard, then: Value, otherwise: Value) -> Value:
        """One value for a conditional expression, if that has a meaning to a library. Else ABSENT."""

    def reached_back(self, start: int, end: int) -> bool:
        """Whether something since `end` has used an operation recorded between these times."""

    def has_differentiated(self, since: int = 0) -> bool:
        """Whether a backward has run since that time."""

    def expecting(self, errors: Value, action: Callable[[], None]) -> None:
        """Run code that the program expects to raise these."""

    def did_more(self, start: int, end: int) -> bool:
        """Whether an attached result was made since `end`, at a place that did not run between these times."""

    @property
    def operations(self) -> int:
        """How many operations the libraries have recorded."""

    @property
    def faults(self) -> int:
        """How many times a library has found that it would raise."""

    @property
    def changes(self) -> int:
        """A count that grows with `activity`, and with each write to a foreign value and each fault."""

    @property
    def activity(self) -> int:
        """A count that grows whenever something happens whose timing matters."""

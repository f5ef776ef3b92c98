"""The abstract values. Numbers, strings, bytes, None and booleans stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from types import EllipsisType
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias, TypeGuard, TypeVar, Union, final

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.objects import UNCERTAIN as UNCERTAIN
from gradpath.domain.objects import Dict as Dict
from gradpath.domain.objects import Guarded as Guarded
from gradpath.domain.objects import Holder as Holder
from gradpath.domain.objects import Instance as Instance
from gradpath.domain.objects import List as List
from gradpath.domain.objects import ListKind as ListKind
from gradpath.domain.objects import Segment as Segment
from gradpath.domain.objects import State as State
from gradpath.domain.sites import Frame, Module, Site

Constant: TypeAlias = int | float | complex | str | bytes | EllipsisType | None
_Symbolic: TypeAlias = Union[SymInt, "Truth", "Choice", "Unknown"]
_Code: TypeAlias = Union["Function", "Bound", "Descriptor", "Class", Module, "Deferred"]
Value: TypeAlias = Union[Constant, "Absent", _Symbolic, _Code, List, Dict, Instance, "Slice", "Foreign"]
Entry: TypeAlias = Value | Guarded | Segment
"""What a list holds."""
Content: TypeAlias = Union[Value, "Layered"]
"""What a variable, an attribute or a dictionary's slot holds."""
Consumer: TypeAlias = Callable[[Value], None]
Arm: TypeAlias = tuple[Guard, Value]
DescriptorKind: TypeAlias = Literal["property", "cached_property", "staticmethod", "classmethod"]
_Reach = TypeVar("_Reach", bound="Reach")
ScalarKind: TypeAlias = Literal["bool", "int", "float", "float64", "number"]
"""`float64` is NumPy's, which keeps its width in a tensor. A `number` may be of any kind."""
MAX_NAMES = 6


class Absent(Enum):
    """Bottom: an empty slot, an argument that was not given, a dead path's result, or a hook that declines."""

    ABSENT = auto()


ABSENT: Final = Absent.ABSENT


@final
class Option(str):
    """A string setting. It acts as its default, but comparing it is a decision."""

    name: str
    tests: dict[Hashable, Guard]


CONSTANTS: Final = frozenset({int, float, complex, bool, str, bytes, type(None), type(...), Option})


def is_constant(value: object) -> TypeGuard[Constant]:
    return type(value) in CONSTANTS


@final
@dataclass(eq=False, slots=True)
class Truth:
    """A boolean that is true where its guard holds."""

    guard: Guard
    may_be_mask: bool = False
    """It compares something unseen, which may be an array or a tensor."""


def boolean(guard: Guard, may_be_mask: bool = False) -> Value:
    return bool(guard) if guard <= ALWAYS else Truth(guard, may_be_mask)


@final
@dataclass(eq=False, slots=True)
class Choice:
    """One of several values. The guards exclude each other."""

    arms: list[Arm]


class Reach(Hashable, Protocol):
    """A set of pieces of a library's state. A value is attached if its set is not empty."""

    def __bool__(self) -> bool: ...
    def __or__(self: _Reach, other: _Reach, /) -> _Reach: ...
    def __le__(self: _Reach, other: _Reach, /) -> bool: ...


class Origin(Protocol):
    """All that the interpreter knows of the operation that computed a foreign value."""

    @property
    def site(self) -> Site: ...

    @property
    def reach(self) -> Reach:
        """The state that later operations on the result can still affect."""


class Draw(Enum):
    """How random numbers were drawn. As an index, one can mean any element."""

    WITH_REPLACEMENT = auto()
    DISTINCT = auto()


Question: TypeAlias = tuple[Hashable, ...]
"""An uninterpreted function's name and its other arguments."""


@final
class Unknown:
    """A value that we cannot see. Operations on it are uninterpreted functions: one question has one answer."""

    # A run makes very many, and asks most of them nothing, so these defaults are the class's.
    parent: Value = None
    name = ""
    """The attribute of `parent` that it is."""
    formula: tuple[str, Value, Value] | None = None
    constants: dict[Hashable, Guard] | None = None
    """Where it equals each constant that it has been compared to."""
    bounds: list[tuple[tuple[float, bool], Guard]] | None = None
    """In order, each bound that it has been compared to, whether that was inclusive, and where it is below."""
    number: Number | None = None
    """Its value, once it has been used as a whole number."""
    length: Number | None = None
    version = 0
    """When it was last changed in place."""
    draw: Draw | None = None
    scalar: ScalarKind | None = None
    """Set if it is certainly one number."""
    is_setting = False
    """It was written in a configuration, or computed from what was, so it is no array."""
    is_not_none = False
    is_mapping = False
    is_verdict = False
    """An unseen function returned it. As data it may be anything, but that code decides whether it is true."""
    caught: Value = None
    """The errors that the unseen function which returned it was given. As a context manager, it expects them."""
    is_read_out = False
    """It is the very number that `sources` hold, so a test of it is a test of them."""
    proxy: Foreign | None = None
    """What stands for it as the operand of a library's operation."""
    hidden_state: Foreign | None = None
    """What stands for the state that a library has concluded, from its use, that it holds."""

    def __init__(
        self, label: str = "", basis: Basis = Basis.DATA, *, is_plain: bool = False, sources: tuple[Origin, ...] = ()
    ) -> None:
        self.label = label
        """Why it is unknown, or what the source calls it."""
        self.basis = basis
        self.is_plain = is_plain
        """Known to be ordinary data, which is attached to nothing."""
        self.sources = sources
        """The provenance of the foreign values that it was computed from."""
        self.attrs: dict[str, Content] = {}
        self.derived: dict[Question, Unknown] = {}
        self.tests: dict[Question, Guard] = {}


def datum(sources: tuple[Origin, ...] = ()) -> Unknown:
    """Some number, string or other ordinary data."""
    return Unknown(is_plain=True, sources=sources)


def some(kind: ScalarKind | None, sources: tuple[Origin, ...] = ()) -> Unknown:
    """A datum that is one number, unless `kind` is None."""
    value = datum(sources)
    value.scalar = kind
    return value


def scalar_of(*values: Value) -> ScalarKind | None:
    """The kind of number that a value is, if it may be any of these."""
    kinds = {_scalar_kind(value) for value in values}
    return None if None in kinds or not kinds else kinds.pop() if len(kinds) == 1 else "number"


def _scalar_kind(value: Value) -> ScalarKind | None:
    if type(value) is Unknown:
        return value.scalar
    if type(value) is Choice:
        return scalar_of(*(arm for _, arm in value.arms))
    if isinstance(value, (bool, Truth)):
        return None if type(value) is Truth and value.may_be_mask else "bool"
    return "int" if isinstance(value, (int, SymInt)) else "float" if isinstance(value, float) else None


@final
@dataclass(eq=False, slots=True)
class Layered:
    """The content of a slot that was written under a guard. Reads turn it into a value."""

    guard: Guard
    value: Value
    older: Content
    seen_on: Guard = NEVER
    """The path condition of the last read, which gave `seen`."""
    seen: Value = None


@final
@dataclass(eq=False, slots=True)
class Deferred:
    """An imported name that has not been used yet."""

    fetch: Callable[[], Value]
    site: Site
    started: bool = False


class Part(NamedTuple):
    """A run of `size` elements of an iterable, present where `guard` holds."""

    guard: Guard
    size: Number
    at: Callable[[Number], Value]
    is_summary: bool = False
    """They only repeat, in kind, the elements before them."""
    listed: bool = False
    """Each is a value of its own, so that skipping one loses something."""
    endless: bool = False
    """A loop over them ends only by one of its own exits."""


class Arguments:
    __slots__ = ("entries", "keywords", "open", "positional")

    def __init__(self, positional: Sequence[Value] = (), keywords: dict[str, Value] | None = None) -> None:
        self.positional = list(positional)
        self.keywords = keywords or {}
        self.open = False
        """A starred argument may have supplied more."""
        self.entries: list[Entry] | None = None
        """The positional arguments as list entries, when a starred list of uncertain length gave some."""

    def get(self, position: int | None, name: str = "", default: Value = None) -> Value:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name, default)

    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def replace(self, positional: Sequence[Value], entries: list[Entry] | None = None) -> Arguments:
        other = Arguments(positional, self.keywords)
        other.open, other.entries = self.open, entries
        return other

    def after(self, first: Value) -> Arguments:
        return self.replace([first, *self.positional], self.entries and [first, *self.entries])

    def rest(self) -> Arguments:
        return self.replace(self.positional[1:], self.entries and self.entries[1:])


class Foreign:
    """A value that a library's model makes. `interpreter.protocol` says how such values behave."""

    __slots__ = ()

    @property
    def type_names(self) -> tuple[str, ...]:
        """The dotted names of its classes, most specific first."""
        return ()

    @property
    def structural(self) -> bool:
        """It is a part of the program's fixed structure. Loops over such values run in full."""
        return False

    @property
    def is_data(self) -> bool:
        """It is not attached, and holds nothing that is."""
        return False

    @property
    def is_tracked(self) -> bool:
        """Even as data, changing it in place matters."""
        return False

    def provenance(self) -> tuple[Origin, ...]:
        return ()


@final
class Slice(NamedTuple):
    start: Value = None
    stop: Value = None
    step: Value = None


@final
class Function:
    __slots__ = ("attrs", "closure", "defaults", "name", "node", "owner", "wrappers")

    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, closure: Frame) -> None:
        self.node, self.closure = node, closure
        self.name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
        self.defaults: dict[str, Value] = {}
        self.attrs: dict[str, Content] = {}
        self.owner: Class | None = None
        self.wrappers: tuple[Site, ...] = ()
        """Its decorators that cannot be seen."""


@final
class Bound(NamedTuple):
    function: Value
    receiver: Value


@final
class Descriptor(NamedTuple):
    kind: DescriptorKind
    function: Value
    setter: Value = None


@final
class Class:
    __slots__ = ("annotations", "attrs", "fields", "frame", "make", "mro", "name", "node", "opaque", "structural")

    def __init__(self, name: str, bases: Sequence[Class] = (), attrs: dict[str, Content] | None = None) -> None:
        self.name = name
        """Dotted for a library's class."""
        self.attrs = attrs or {}
        order = [ancestor for base in bases for ancestor in base.mro]
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(order)))]
        self.opaque: bool = any(base.opaque for base in bases)
        """One of its bases is unknown."""
        self.structural: bool = any(base.structural for base in bases)
        self.make: Foreign | None = None
        """Builds the value, for a type whose instances are not `Instance`s."""
        self.fields: tuple[str, ...] = next((base.fields for base in bases if base.fields), ())
        self.annotations: dict[str, ast.expr] = {}
        self.node: ast.ClassDef | None = None
        self.frame: Frame | None = None

    def find(self, name: str) -> Content:
        for cls in self.mro:
            if name in cls.attrs:
                return cls.attrs[name]
        return ABSENT

    def inherits(self, name: str) -> bool:
        return any(cls.name == name for cls in self.mro)

    @property
    def is_dataclass(self) -> bool:
        return self.find("__dataclass_fields__") is not ABSENT


def is_structural(value: Entry) -> bool:
    if type(value) is List:
        return any(is_structural(entry) for entry in value.entries[:3] if type(entry) is not List)
    return isinstance(value, (Instance, Foreign)) and value.structural


def sources_of(values: Iterable[Entry]) -> tuple[Origin, ...]:
    """The provenance of some values, as far as it is kept."""
    found: tuple[Origin, ...] = ()
    for value in values:
        if type(value) is Unknown:
            found += value.sources
        elif type(value) is List:
            found += sources_of([entry for entry in value.entries[:6] if type(entry) is not List])
        elif type(value) is Guarded:
            found += sources_of([value.value] if type(value.value) is not List else [])
        elif type(value) is Choice:
            found += sources_of([arm for _, arm in value.arms])
        elif isinstance(value, Foreign):
            found += value.provenance()
    return tuple(dict.fromkeys(found))[-6:] if len(found) > 1 else found

"""The abstract values. Numbers, strings, bytes, None and booleans stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from types import EllipsisType
from typing import (
    TYPE_CHECKING,
    Final,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeGuard,
    TypeVar,
    Union,
    cast,
    final,
)

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.sites import Frame, Module, Site

if TYPE_CHECKING:
    from gradpath.domain.history import History

Constant: TypeAlias = int | float | complex | str | bytes | EllipsisType | None
Value: TypeAlias = Union[
    Constant,
    "Absent",
    SymInt,
    "Truth",
    "Choice",
    "Unknown",
    "List",
    "Dict",
    "Slice",
    "Function",
    "Bound",
    "Descriptor",
    "Class",
    "Instance",
    Module,
    "Foreign",
    "Deferred",
]
Entry: TypeAlias = Union[Value, "Guarded", "Segment"]
"""What a list holds."""
Content: TypeAlias = Union[Value, "Layered"]
"""What a variable, an attribute or a dictionary's slot holds."""
Consumer: TypeAlias = Callable[[Value], None]
Arm: TypeAlias = tuple[Guard, Value]
ListKind: TypeAlias = Literal["list", "tuple", "deque", "set"]
DescriptorKind: TypeAlias = Literal["property", "cached_property", "staticmethod", "classmethod"]
_Key = TypeVar("_Key", bound=Hashable)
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
class Truth:
    """A boolean that is true where its guard holds."""

    __slots__ = ("guard",)

    def __init__(self, guard: Guard) -> None:
        self.guard = guard


def boolean(guard: Guard) -> Value:
    return bool(guard) if guard <= ALWAYS else Truth(guard)


@final
class Choice:
    """One of several values. The guards exclude each other."""

    __slots__ = ("arms",)

    def __init__(self, arms: list[tuple[Guard, Value]]) -> None:
        self.arms = arms


class Origin(Protocol):
    """All that the interpreter knows of the operation that computed a foreign value."""

    @property
    def site(self) -> Site: ...

    @property
    def reach(self) -> int:
        """The state that it is still attached to, as a set of bits."""


class Draw(Enum):
    """How random numbers were drawn. As an index, one can mean any element."""

    WITH_REPLACEMENT = auto()
    DISTINCT = auto()


Question: TypeAlias = tuple[Hashable, ...]
"""An uninterpreted function's name and its other arguments."""


@final
class Unknown:
    """A value that we cannot see. Operations on it are uninterpreted functions: one question has one answer."""

    __slots__ = (
        "attrs",
        "basis",
        "bounds",
        "constants",
        "derived",
        "draw",
        "formula",
        "hidden_state",
        "is_not_none",
        "is_plain",
        "is_read_out",
        "label",
        "length",
        "name",
        "number",
        "parent",
        "proxy",
        "sources",
        "tests",
        "version",
    )

    def __init__(
        self, label: str = "", basis: Basis = Basis.DATA, *, is_plain: bool = False, sources: tuple[Origin, ...] = ()
    ) -> None:
        self.label = label
        """Why it is unknown, or what the source calls it."""
        self.basis = basis
        self.is_plain = is_plain
        """Known to be ordinary data, which carries no graph."""
        self.sources = sources
        """The provenance of the foreign values that it was computed from."""
        self.attrs: dict[str, Content] = {}
        self.parent: Value = None
        self.name = ""
        """The attribute of `parent` that it is."""
        self.formula: tuple[str, Value, Value] | None = None
        self.derived: dict[Question, Unknown] = {}
        self.tests: dict[Question, Guard] = {}
        self.constants: dict[Hashable, Guard] | None = None
        """Where it equals each constant that it has been compared to."""
        self.bounds: list[tuple[tuple[float, bool], Guard]] | None = None
        """In order, each bound that it has been compared to, whether that was inclusive, and where it is below."""
        self.number: Number | None = None
        """Its value, once it has been used as a whole number."""
        self.length: Number | None = None
        self.version = 0
        """When it was last changed in place."""
        self.draw: Draw | None = None
        self.is_not_none = False
        self.is_read_out = False
        """It is the very number that `sources` hold, so a test of it is a test of them."""
        self.proxy: Foreign | None = None
        """What stands for it as the operand of a library's operation."""
        self.hidden_state: Foreign | None = None
        """What stands for the state that a library has concluded, from its use, that it holds."""


def datum(sources: tuple[Origin, ...] = ()) -> Unknown:
    """Some number, string or other ordinary data."""
    return Unknown(is_plain=True, sources=sources)


@final
class Layered:
    """The content of a slot that was written under a guard. Reads turn it into a value."""

    __slots__ = ("guard", "older", "seen", "seen_on", "value")

    def __init__(self, guard: Guard, value: Value, older: Content) -> None:
        self.guard, self.value, self.older = guard, value, older
        self.seen_on: Guard = NEVER
        self.seen: Value = None


@final
class Deferred:
    """An imported name that has not been used yet."""

    __slots__ = ("fetch", "site", "started")

    def __init__(self, fetch: Callable[[], Value], site: Site) -> None:
        self.fetch, self.site = fetch, site
        self.started = False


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

    type_names: tuple[str, ...] = ()
    """The dotted names of its classes, most specific first."""

    @property
    def structural(self) -> bool:
        """It is a part of the program's fixed structure. Loops over such values run in full."""
        return False

    @property
    def is_data(self) -> bool:
        """It has no graph, and holds nothing that has one."""
        return False

    @property
    def is_tracked(self) -> bool:
        """Even as data, changing it in place matters."""
        return False

    def provenance(self) -> tuple[Origin, ...]:
        return ()


class Moment(Protocol):
    """Where and when a run makes an object."""

    path_condition: Guard
    clock: int
    history: History

    def site(self) -> Site: ...


class Holder:
    """A mutable object. Writes made under `born`, the path that created it, need no guard."""

    __slots__ = ("born", "escaped", "names", "site", "time")

    def __init__(self, vm: Moment) -> None:
        self.born = vm.path_condition
        self.time = vm.clock
        self.escaped = False
        self.site: Site | None = None
        self.names: tuple[Site, ...] = ()
        """The first assignment targets that it was bound to."""


@final
class Guarded(NamedTuple):
    """A list entry that is present only where its guard holds."""

    guard: Guard
    value: Value


@final
class Segment(NamedTuple):
    """List entries that skipped loop passes would have added."""

    guard: Guard
    size: Number


UNCERTAIN: Final = frozenset({Guarded, Segment})


@final
class List(Holder):
    """A list, tuple, deque or set. Each entry is a value, a `Guarded` value or a `Segment`."""

    __slots__ = ("claims", "cls", "emptied", "entries", "is_exact", "kind", "lasting", "latest", "limit")

    def __init__(
        self, vm: Moment, entries: Sequence[Entry], kind: ListKind = "list", is_exact: bool | None = None
    ) -> None:
        super().__init__(vm)
        self.entries = list(entries)
        self.kind: ListKind = kind
        self.is_exact = UNCERTAIN.isdisjoint(map(type, entries)) if is_exact is None else is_exact
        """Each entry is a value: we know exactly which elements there are."""
        self.cls: Class | None = None
        self.limit: Value = None
        self.emptied = False
        """Entries have been taken out of it."""
        self.claims: dict[Hashable, Value] | None = None
        """Until it changes: the element that each uncertain index was taken to mean, and what `in` has answered."""
        self.latest: tuple[Value, Value] | None = None
        """The last write at an uncertain index."""
        self.lasting: dict[int, Guard] | None = None
        """By the id of an entry: where skipped passes have not yet written over it."""

    @property
    def elements(self) -> Sequence[Value]:
        """The values that it holds on any path. If it is exact, these are its entries."""
        if self.is_exact:
            return cast("list[Value]", self.entries)  # The flag saves a scan.
        return [each.value if type(each) is Guarded else each for each in self.entries if type(each) is not Segment]


@final
class Dict(Holder):
    __slots__ = ("factory", "keys", "open", "slots")

    def __init__(self, vm: Moment, slots: Mapping[_Key, Content] | None = None) -> None:
        super().__init__(vm)
        self.slots: dict[Hashable, Content] = dict(slots.items()) if slots else {}
        self.keys: dict[Hashable, Value] = {}
        """The value behind each key that is not itself a value, such as a tuple's."""
        self.open = False
        """It may hold entries that we have not seen."""
        self.factory: Value = None

    def key(self, hashed: Hashable) -> Value:
        return self.keys.get(hashed, cast("Value", hashed))  # By the invariant of `keys`.


@final
class Slice(NamedTuple):
    start: Value = None
    stop: Value = None
    step: Value = None


@final
class Function:
    __slots__ = ("attrs", "closure", "defaults", "name", "node", "owner")

    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, closure: Frame) -> None:
        self.node = node
        self.name: str = getattr(node, "name", "<lambda>")
        self.closure = closure
        self.defaults: dict[str, Value] = {}
        self.attrs: dict[str, Content] = {}
        self.owner: Class | None = None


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


class State:
    """What a library's model keeps in an `Instance` of one of its classes."""

    __slots__ = ()

    def copied(self, copy: Callable[[Value], Value]) -> State:
        """The state of a deep copy of the instance."""
        return self


_State = TypeVar("_State", bound=State)


@final
class Instance(Holder):
    __slots__ = ("attrs", "cls", "missing", "payload", "state", "structural")

    def __init__(self, vm: Moment, cls: Class) -> None:
        super().__init__(vm)
        self.cls = cls
        self.attrs: dict[str, Content] = {}
        self.missing: dict[str, Value] = {}
        """What stands in for the attributes that were read and never set."""
        self.payload: Value = None
        """The container that it also is, if its class extends one."""
        self.state: State | None = None
        self.structural = cls.structural
        self.site = vm.site()
        if cls.structural:
            vm.history.structures.append(self)

    def state_as(self, kind: type[_State]) -> _State | None:
        return self.state if isinstance(self.state, kind) else None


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

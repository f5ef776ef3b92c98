"""The abstract values. Numbers, strings, bytes, None and booleans stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from gradpath.domain.guards import ALWAYS, Basis, Guard
from gradpath.domain.integers import Number

if TYPE_CHECKING:
    from gradpath.domain.sites import Frame, Site
    from gradpath.interpreter.machine import Machine

Value: TypeAlias = Any
Consumer: TypeAlias = Callable[[Value], None]
ABSENT: Final[Any] = object()
"""No value: an empty slot, an argument that was not given, or a hook that declines."""
MAX_NAMES = 6


class Option(str):
    """A string setting. It acts as its default, but comparing it is a decision."""

    name: str
    tests: dict[Any, Guard]


CONSTANTS: Final = frozenset({int, float, complex, bool, str, bytes, type(None), type(...), Option})


class Truth:
    """A boolean that is true where its guard holds."""

    __slots__ = ("guard",)

    def __init__(self, guard: Guard) -> None:
        self.guard = guard


def boolean(guard: Guard) -> Value:
    return bool(guard) if guard <= ALWAYS else Truth(guard)


class Choice:
    """One of several values. The guards exclude each other."""

    __slots__ = ("arms",)

    def __init__(self, arms: list[tuple[Guard, Value]]) -> None:
        self.arms = arms


class Unknown:
    """A value that we cannot see. Asking the same thing of it twice gives the same answer."""

    __slots__ = ("attrs", "basis", "formula", "label", "memo", "name", "parent", "plain", "role", "sources")

    def __init__(
        self, label: str = "", basis: Basis = Basis.DATA, *, plain: bool = False, sources: tuple[Any, ...] = ()
    ) -> None:
        self.label = label
        """Why it is unknown, or what the source calls it."""
        self.basis = basis
        self.plain = plain
        """Known to be ordinary data, which carries no graph."""
        self.sources = sources
        """The provenance of the modelled values that it was computed from. The `reach` of each is 0 without a graph."""
        self.attrs: dict[Any, Value] = {}
        self.memo: dict[Any, Any] = {}
        self.parent: Value = None
        self.name = ""
        """The attribute of `parent` that it is."""
        self.formula: tuple[str, Value, Value] | None = None
        self.role: Any = None
        """What a library has concluded from its use."""


def datum(sources: tuple[Any, ...] = ()) -> Unknown:
    """Some number, string or other ordinary data."""
    return Unknown(plain=True, sources=sources)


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
        self.entries: list[Value] | None = None
        """The positional arguments as list entries, when a starred list of uncertain length gave some."""

    def get(self, position: int | None, name: str = "", default: Value = None) -> Value:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name, default)

    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def replace(self, positional: Sequence[Value], entries: list[Value] | None = None) -> Arguments:
        other = Arguments(positional, self.keywords)
        other.open, other.entries = self.open, entries
        return other

    def after(self, first: Value) -> Arguments:
        return self.replace([first, *self.positional], self.entries and [first, *self.entries])

    def rest(self) -> Arguments:
        return self.replace(self.positional[1:], self.entries and self.entries[1:])


class Model:
    """A value whose behaviour a library supplies. A hook that returns ABSENT leaves the result unknown."""

    __slots__ = ()
    type_names: tuple[str, ...] = ()
    """The dotted names of its classes, most specific first."""
    structural = False
    """A part of the program's fixed structure. Loops over such values run in full."""

    is_data = False
    """It has no graph, and holds nothing that has one."""
    is_tracked = False
    """Even as data, changing it in place matters."""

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
        """A binary operator or comparison, named as in `operator`. For a unary one, `other` is ABSENT."""
        return ABSENT

    def scalar(self, vm: Machine) -> Value:
        """What `float`, `int` and a truth test see."""
        return True

    def length(self, vm: Machine) -> Number | None:
        return None

    def parts(self, vm: Machine) -> list[Part] | None:
        return None

    def within(self, vm: Machine, body: Consumer) -> None:
        """Run the body of a `with` statement."""
        body(self)

    def join(self, vm: Machine, arms: list[tuple[Guard, Any]]) -> Value:
        """One value for a choice between several of this type."""
        return ABSENT

    def summary_element(self, vm: Machine) -> Value:
        """Another value of the same kind, about which nothing can be proved."""
        return self

    def provenance(self) -> tuple[Any, ...]:
        return ()

    def stored(self, vm: Machine, holder: Value) -> None:
        """It was bound to a name (`holder` is None), or put in an object or container."""

    def escape(self, vm: Machine) -> None:
        """Code that we cannot see now has it."""


class Holder:
    """A mutable object. Writes made under `born`, the path that created it, need no guard."""

    __slots__ = ("born", "escaped", "names", "site", "time")

    def __init__(self, vm: Machine) -> None:
        self.born = vm.path_condition
        self.time = vm.clock
        self.escaped = False
        self.site: Site | None = None
        self.names: tuple[Site, ...] = ()
        """The first assignment targets that it was bound to."""


class Guarded(NamedTuple):
    """A list entry that is present only where its guard holds."""

    guard: Guard
    value: Value


class Segment(NamedTuple):
    """List entries that skipped loop passes would have added."""

    guard: Guard
    size: Number


UNCERTAIN: Final = frozenset({Guarded, Segment})


class List(Holder):
    """A list, tuple, deque or set. Each entry is a value, a `Guarded` value or a `Segment`."""

    __slots__ = ("claims", "cls", "emptied", "entries", "kind", "lasting", "latest", "limit", "plain")

    def __init__(self, vm: Machine, entries: list[Value], kind: str = "list", plain: bool | None = None) -> None:
        super().__init__(vm)
        self.entries = entries
        self.kind = kind
        self.plain = UNCERTAIN.isdisjoint(map(type, entries)) if plain is None else plain
        self.cls: Class | None = None
        self.limit: Value = None
        self.emptied = False
        """Entries have been taken out of it."""
        self.claims: dict[Any, Value] | None = None
        """Until it changes: the element that each uncertain index was taken to mean, and what `in` has answered."""
        self.latest: tuple[Value, Value] | None = None
        """The last write at an uncertain index."""
        self.lasting: dict[int, Guard] | None = None
        """By the id of an entry: where skipped passes have not yet written over it."""


class Dict(Holder):
    __slots__ = ("factory", "keys", "open", "slots")

    def __init__(self, vm: Machine, slots: dict[Any, Value] | None = None) -> None:
        super().__init__(vm)
        self.slots = slots or {}
        self.keys: dict[Any, Value] = {}
        """The value behind each key that is not its own stand-in."""
        self.open = False
        """It may hold entries that we have not seen."""
        self.factory: Value = None


class Slice(NamedTuple):
    start: Value = None
    stop: Value = None
    step: Value = None


class Function:
    __slots__ = ("attrs", "closure", "defaults", "name", "node", "owner")

    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, closure: Frame) -> None:
        self.node = node
        self.name: str = getattr(node, "name", "<lambda>")
        self.closure = closure
        self.defaults: dict[str, Value] = {}
        self.attrs: dict[str, Value] = {}
        self.owner: Class | None = None


class Native(NamedTuple):
    """A library function. Unless `whole`, it runs once for each arm of a `Choice` among its arguments."""

    run: Callable[[Machine, Arguments], Value]
    method: bool = False
    whole: bool = False
    name: str = ""


class Bound(NamedTuple):
    function: Value
    receiver: Value


class Descriptor(NamedTuple):
    kind: str
    """property, cached_property, staticmethod or classmethod."""
    function: Value
    setter: Value = None


class Class:
    __slots__ = ("annotations", "attrs", "fields", "frame", "make", "mro", "name", "node", "opaque", "structural")

    def __init__(self, name: str, bases: Sequence[Class] = (), attrs: dict[str, Value] | None = None) -> None:
        self.name = name
        """Dotted for a library's class."""
        self.attrs = attrs or {}
        order = [ancestor for base in bases for ancestor in base.mro]
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(order)))]
        self.opaque: bool = any(base.opaque for base in bases)
        """One of its bases is unknown."""
        self.structural: bool = any(base.structural for base in bases)
        self.make: Callable[[Machine, Class, Arguments], Value] | None = None
        """Builds the value, for a type whose instances are not `Instance`s."""
        self.fields: tuple[str, ...] = next((base.fields for base in bases if base.fields), ())
        self.annotations: dict[str, ast.expr] = {}
        self.node: ast.ClassDef | None = None
        self.frame: Frame | None = None

    def find(self, name: str) -> Value:
        for cls in self.mro:
            if name in cls.attrs:
                return cls.attrs[name]
        return ABSENT

    def inherits(self, name: str) -> bool:
        return any(cls.name == name for cls in self.mro)


class Instance(Holder):
    __slots__ = ("attrs", "cls", "missing", "payload", "state", "structural")

    def __init__(self, vm: Machine, cls: Class) -> None:
        super().__init__(vm)
        self.cls = cls
        self.attrs: dict[str, Value] = {}
        self.missing: dict[str, Value] = {}
        """What stands in for the attributes that were read and never set."""
        self.payload: Value = None
        """The container that it also is, if its class extends one."""
        self.state: Any = None
        """Belongs to the library that models its base class."""
        self.structural = cls.structural
        self.site = vm.site()
        if cls.structural:
            vm.structures.append(self)


def is_structural(value: Value) -> bool:
    if type(value) is List:
        return any(is_structural(entry) for entry in value.entries[:3] if type(entry) is not List)
    return isinstance(value, (Instance, Model)) and value.structural


def sources_of(values: Sequence[Value]) -> tuple[Any, ...]:
    """The provenance of some values, as far as it is kept."""
    found: tuple[Any, ...] = ()
    for value in values:
        kind = type(value)
        if kind is Unknown:
            found += value.sources
        elif kind is List:
            found += sources_of([entry for entry in value.entries[:6] if type(entry) is not List])
        elif kind is Guarded:
            found += sources_of([value.value] if type(value.value) is not List else [])
        elif kind is Choice:
            found += sources_of([arm for _, arm in value.arms])
        elif isinstance(value, Model):
            found += value.provenance()
    return tuple(dict.fromkeys(found))[-6:] if len(found) > 1 else found

"""The abstract values that can change: lists, dictionaries and instances. `values` exports them with the rest."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final, Literal, NamedTuple, Protocol, TypeAlias, TypeVar, cast, final

from gradpath.domain.guards import Guard
from gradpath.domain.integers import Number
from gradpath.domain.sites import Site

if TYPE_CHECKING:
    from gradpath.domain.history import History
    from gradpath.domain.values import Class, Content, Entry, Value

ListKind: TypeAlias = Literal["list", "tuple", "deque", "set"]
_Key = TypeVar("_Key", bound=Hashable)
_State = TypeVar("_State", bound="State")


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


@dataclass(slots=True)
class Claims:
    """What has been concluded about a list, and has to stay consistent until it changes."""

    by_index: dict[Value, Value] = field(default_factory=dict)
    """The element that each uncertain index was taken to mean."""
    handed_out: set[int] = field(default_factory=set)
    """The ids of the elements that some index has meant."""
    members: dict[Hashable, Guard] = field(default_factory=dict)
    """Where `in` has found each key."""
    is_varied: bool | None = None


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
        self.claims: Claims | None = None
        self.latest: tuple[Value, Value] | None = None
        """The last write at an uncertain index."""
        self.lasting: dict[int, Guard] | None = None
        """By the id of an element: where skipped passes and uncertain writes have not replaced it."""

    @property
    def elements(self) -> Sequence[Value]:
        """The values that it holds on any path. If it is exact, these are its entries."""
        if self.is_exact:
            return cast("list[Value]", self.entries)  # The flag saves a scan.
        return [each.value if type(each) is Guarded else each for each in self.entries if type(each) is not Segment]


@final
class Dict(Holder):
    __slots__ = ("factory", "keys", "open", "skipped", "slots")

    def __init__(self, vm: Moment, slots: Mapping[_Key, Content] | None = None) -> None:
        super().__init__(vm)
        self.slots: dict[Hashable, Content] = dict(slots.items()) if slots else {}
        self.keys: dict[Hashable, Value] = {}
        """The value behind each key that is not itself a value, such as a tuple's."""
        self.open = False
        """It may hold entries that we have not seen."""
        self.skipped: Number = 0
        """How many of those the skipped passes of loops have added."""
        self.factory: Value = None

    def key(self, hashed: Hashable) -> Value:
        return self.keys.get(hashed, cast("Value", hashed))  # By the invariant of `keys`.


class State:
    """What a library's model keeps in an `Instance` of one of its classes."""

    __slots__ = ()

    def copied(self, copy: Callable[[Value], Value]) -> State:
        """The state of a deep copy of the instance."""
        return self


@final
class Instance(Holder):
    __slots__ = ("attrs", "cls", "missing", "payload", "set_where", "state", "structural")

    def __init__(self, vm: Moment, cls: Class) -> None:
        super().__init__(vm)
        self.cls = cls
        self.attrs: dict[str, Content] = {}
        self.set_where: dict[str, Guard] = {}
        """The paths that have each attribute which only some have. On the others, reading it would raise."""
        self.missing: dict[str, Value] = {}
        """The values given to the attributes that were read and never set."""
        self.payload: Value = None
        """The container that it also is, if its class extends one."""
        self.state: State | None = None
        self.structural = cls.structural
        self.site = vm.site()
        if cls.structural:
            vm.history.structures.append(self)

    def state_as(self, kind: type[_State]) -> _State | None:
        return self.state if isinstance(self.state, kind) else None

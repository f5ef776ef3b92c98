"""A program while it is being written: the choices that drive it, the names in scope, and the lines so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field


class Tape:
    """Turns Hypothesis's bytes into choices. Past its end, every choice is the first, which is the plainest."""

    def __init__(self, data: bytes):
        self._bytes = iter(data)

    def pick(self, options: Sequence):
        return options[next(self._bytes, 0) * len(options) // 256]

    def chance(self, probability: float) -> bool:
        return next(self._bytes, 0) >= 256 * (1 - probability)

    def weighted(self, weights: Mapping):
        return self.pick([option for option, weight in weights.items() for _ in range(weight)])

    def shuffled(self, items: Sequence) -> list:
        return sorted(items, key=lambda _: next(self._bytes, 0))


@dataclass
class Scope:
    """The local names that are certain to be bound. What it says of graphs is a guess that only steers choices."""

    tensors: dict[str, bool] = field(default_factory=dict)
    """Each tensor of shape (3, 4), and whether it probably has a graph."""
    losses: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    counters: list[tuple[str, int]] = field(default_factory=list)
    """Each enclosing loop's variable and length."""
    grad_mode: bool = True
    must_reach_end: bool = False
    """An enclosing loop is left only by a test at the end of its body."""

    def copy(self) -> "Scope":
        return deepcopy(self)


class Draft:
    """In its lines, `$name` is state that outlives a function, and `<<test>>` is a test of data."""

    def __init__(self, tape: Tape):
        self.tape = tape
        self.risk = tape.pick([0.06, 0.15, 0.25, 0.4])
        self.scope = Scope()
        self.lines: list[str] = []
        self.depth = 0
        self.passes = 1
        """How often the current line may run, to keep nested loops short."""
        self.kinds: dict = {}
        """The kinds of statement that this program uses, with their weights."""
        self.nesting: tuple = ()
        """Those that hold other statements."""
        self.networks: list[str] = []
        self.optimizers: list[str] = []
        self.state: dict[str, str] = {}
        self.parts: list[str] = []
        self.routines: dict[str, list[str]] = {}
        self._names = 0

    def careless(self, scale: float = 1.0) -> bool:
        """Whether to leave out a precaution. Only PyTorch knows if that matters, or if precautions suffice."""
        return self.tape.chance(self.risk * scale)

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def keep(self, name: str, *initial_values: str) -> str:
        """Declare a piece of lasting state on its first use."""
        if name not in self.state:
            self.state[name] = self.tape.pick(initial_values)
        return f"${name}"

    def part(self, name: str) -> str:
        """Ask for a definition from `parts.PARTS`."""
        if name not in self.parts:
            self.parts.append(name)
        return name

    def emit(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + line for text in lines for line in text.split("\n")]

    @contextmanager
    def block(self, header: str, *, certain: bool = False) -> Iterator[None]:
        """An indented block. Unless it is certain to run to its end, the names that it binds are forgotten."""
        outer, self.scope = self.scope, self.scope.copy()
        self.emit(header)
        self.depth += 1
        yield
        self.depth -= 1
        if certain:
            self.scope.grad_mode = outer.grad_mode
        else:
            self.scope = outer

    def retire_graphs(self) -> None:
        """Stop using what was computed so far, as a careful author does after a backward or a step."""
        self.scope.tensors = {n: graph for n, graph in self.scope.tensors.items() if not graph or self.careless()}
        self.scope.losses = [name for name in self.scope.losses if self.careless()]

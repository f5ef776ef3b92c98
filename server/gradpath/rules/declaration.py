"""What a rule declares, and what its check gives back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from gradpath.autograd.faults import Cause, Fault
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.sites import Site
from gradpath.record.recording import Recording
from gradpath.record.unseen import Proviso
from gradpath.results import Severity
from gradpath.rules.trace import Trace

if TYPE_CHECKING:
    from gradpath.fixes.case import Builder

_Evidence = TypeVar("_Evidence")
Builders: TypeAlias = "Sequence[Builder[_Evidence]]"


@dataclass(frozen=True)
class Claim:
    """The part of a run that a diagnosis accounts for. Code is named by its syntax, so a claim covers every pass."""

    backwards: frozenset[ast.AST] = frozenset()
    values: frozenset[ast.AST] = frozenset()
    leaves: LeafSet = NO_LEAVES

    def __or__(self, other: Claim) -> Claim:
        return Claim(self.backwards | other.backwards, self.values | other.values, self.leaves | other.leaves)


NOTHING = Claim()


@dataclass(frozen=True, eq=False)
class Diagnosis(Generic[_Evidence]):
    """One root cause. It becomes a finding if `site`, the place to change, was reached from the user's code."""

    site: Site
    message: str
    trace: Trace
    evidence: _Evidence
    """What the rule's fix builders are given."""
    claim: Claim = NOTHING
    severity: Severity = Severity.WARNING
    fault: Fault[Cause] | None = None
    """What raises, for a crash."""
    unless: Proviso | None = None
    """Unseen code may make it false. It is then no finding, and leaves its training step unchecked."""


@dataclass(frozen=True)
class Rule(Generic[_Evidence]):
    """The `RULE` of the module that is named after a page."""

    name: str
    check: Callable[[Recording, Claim], Iterable[Diagnosis[_Evidence]]]
    """It is given all that the rules which supersede it have claimed, and keeps quiet about that."""
    fixes: Callable[[], Builders[_Evidence]] = tuple
    """The builders, in order of preference. It imports them when called, since they load libcst."""
    supersedes: tuple[str, ...] = ()
    """The rules that would report consequences of what this one reports."""
    echoes: tuple[str, ...] = ()
    """The rules that tell of the same bug if they blame the same code for the same failing line."""
    uncovers: tuple[str, ...] = ()
    """The rules whose findings a right fix can bring about. The fix goes on to mend those too."""
    hides: tuple[str, ...] = ()
    """The rules whose findings were there all along if they appear after a fix, and so do not count against it."""
    loses_gradient: bool = False
    """Its findings say that a loss lacks a gradient, so no other rule's edit of their line is safe."""
    is_fixed_last: bool = False
    """Its crashes often follow from another, whose fix is tried first."""

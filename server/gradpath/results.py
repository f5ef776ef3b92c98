"""What gradpath tells its front ends: plain, picklable data that knows nothing of editors or terminals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

MAX_TRACE_STEPS = 12


class GradpathError(Exception):
    """A wrong call or an unusable input. The message is one line that names the cause."""


class Cancelled(Exception):
    """The caller no longer wants the analysis that was running."""


class Severity(str, Enum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Applicability(str, Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"


@dataclass(frozen=True, order=True)
class Span:
    """A range of text. Lines and columns count from 1, columns in code points, and the end is exclusive.

    The path is absolute. In a notebook, lines count through the joined code cells.
    """

    path: Path
    line: int
    column: int
    end_line: int
    end_column: int

    def contains(self, line: int, column: int) -> bool:
        return (self.line, self.column) <= (line, column) < (self.end_line, self.end_column)


@dataclass(frozen=True)
class Step:
    """One event in the story of a finding."""

    span: Span
    message: str
    is_context: bool = field(default=False, compare=False)
    """It only names a call on the way to another step, so a short telling leaves it out."""


class BlockerKind(str, Enum):
    """What kept a training step from being checked, by what would help."""

    MISSING_MODULE = "missing-module"
    UNMODELLED = "unmodelled"
    UNKNOWN_VALUE = "unknown-value"
    NO_CALLER = "no-caller"
    UNREACHED = "unreached"
    UNENTERED = "unentered"
    LIMIT = "limit"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Blocker:
    kind: BlockerKind
    span: Span
    reason: str
    """What could not be seen, as a sentence."""
    advice: str
    """The next thing to do, as a sentence."""
    subject: str = ""
    """The name that the advice is about, if any: a module, a dotted name, a parameter or a definition."""


@dataclass(frozen=True)
class TrainingStep:
    """A backward call, or a `training_step` or `compute_loss` that no run entered."""

    span: Span
    blocker: Blocker | None = None

    @property
    def checked(self) -> bool:
        """Whether the forward, the loss, the backward, the optimizer and what it holds were all seen."""
        return self.blocker is None


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    location: Span
    """The expression to change."""
    related: tuple[Step, ...] = ()
    """The story in the order it happens. For a crash it ends at `raises_at`."""
    raises_at: Span | None = None
    blocker: Blocker | None = None
    """For an `unchecked` note. Its `related` places are then the steps that this blocks."""


@dataclass(frozen=True)
class Edit:
    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    """Edits that apply together or not at all. They do not overlap."""

    title: str
    applicability: Applicability
    edits: tuple[Edit, ...]
    basis: Mapping[Path, str] = field(default_factory=dict, compare=False, repr=False)
    """The text of each edited file when the fix was checked. The fix holds for that text only."""


@dataclass(frozen=True)
class BackwardCall:
    """How far one `backward()` or `autograd.grad()` in the user's code was followed."""

    span: Span
    traced: bool
    detail: str
    """What it reaches or, if it was not traced, what blocked it."""


@dataclass(frozen=True)
class Failure:
    """A fault in gradpath itself, which cost one entry point."""

    path: Path
    entry: str
    traceback: str


@dataclass(frozen=True)
class Report:
    files: tuple[Path, ...] = ()
    findings: tuple[Finding, ...] = ()
    backward_calls: tuple[BackwardCall, ...] = ()
    failures: tuple[Failure, ...] = ()
    training_steps: tuple[TrainingStep, ...] = ()


@dataclass(frozen=True)
class FixedTexts:
    """The outcome of applying fixes until none is left. Nothing has been written."""

    before: Mapping[Path, str]
    after: Mapping[Path, str]
    """The new text of each file that changed."""
    applied: tuple[str, ...]
    """The title of each fix."""


@dataclass(frozen=True)
class Hover:
    span: Span
    markdown: str
    text: str
    """The same answer for a terminal, or for an editor without Markdown."""


class HintKind(str, Enum):
    BACKWARD = "backward"
    STEP = "step"
    BUFFER = "buffer"
    SHAPE = "shape"


DEFAULT_HINTS = (HintKind.BACKWARD, HintKind.STEP, HintKind.BUFFER)
"""Shapes would stand on nearly every line, so they are shown only when asked for."""


@dataclass(frozen=True)
class Hint:
    """An inlay hint, shown at the end of its span."""

    span: Span
    kind: HintKind
    label: str


@dataclass(frozen=True)
class MapNode:
    id: str
    kind: str
    """One of network, buffer, loss and optimizer."""
    label: str
    span: Span | None
    has_finding: bool = False


@dataclass(frozen=True)
class MapEdge:
    source: str
    target: str
    kind: str
    """gradient (drawn solid), cut (dashed), update (an optimizer steps a network) or copy (weights are copied)."""
    label: str = ""
    span: Span | None = None
    has_finding: bool = False
    is_unused: bool = False
    """A loss's gradient reaches a network, and no optimizer step uses it."""


@dataclass(frozen=True)
class GradientMap:
    nodes: tuple[MapNode, ...] = ()
    edges: tuple[MapEdge, ...] = ()

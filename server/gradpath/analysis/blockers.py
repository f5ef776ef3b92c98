"""Words what kept a training step from being checked, and the next thing to do about it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from pathlib import Path

from gradpath.autograd.events import Suspicion
from gradpath.domain import reasons
from gradpath.domain.sites import Site
from gradpath.domain.solver import Doubt
from gradpath.record.recording import Recording
from gradpath.record.wording import code, listing, quote
from gradpath.results import Blocker, BlockerKind, Span
from gradpath.syntax import Source

_COMPOUND = (ast.If, ast.For, ast.While, ast.With, ast.Try, ast.Match)
_ADVICE = {
    BlockerKind.MISSING_MODULE: (
        "Give `--environment` one that has `{package}`, or describe it in a stub, `gradpath_stubs/{package}.py`."
    ),
    BlockerKind.UNMODELLED: "Describe it in a stub, `gradpath_stubs/{package}.py`.",
    BlockerKind.NO_CALLER: "Annotate `{subject}` with its class, or check a script that makes this call.",
    BlockerKind.UNKNOWN_VALUE: "Annotate it with its class, or give the script its flags in the `arguments` setting.",
    BlockerKind.LIMIT: "Name a smaller script that runs this step in the `entry-points` setting.",
}


def _place(site: Site) -> Span:
    site = site.user()
    source, node = site.frame.source, site.node
    if not hasattr(node, "lineno"):
        return Span(source.path, 1, 1, 1, 1)
    return source.head(node) if isinstance(node, ast.stmt) else site.span


def unseen(lead: str, label: str, use: Site) -> Blocker:
    """`lead` ends in a preposition. `use` is where the unknown with this label was met."""
    why = reasons.of_label(label)
    package = why.subject.lstrip(".").partition(".")[0]
    is_standard = why.kind is BlockerKind.UNMODELLED and package in sys.stdlib_module_names
    kind = BlockerKind.UNKNOWN_VALUE if is_standard else why.kind
    advice = _ADVICE[kind].format(subject=why.subject, package=package)
    if why.call is not None:
        text = f"{lead} {quote(why.call)}, which cannot be followed"
    else:
        text = f"{lead} a value that is unknown at {quote(use)}"
    site = why.call or use
    says_more = why and not why.startswith("it comes from code")
    return Blocker(kind, _place(site), f"{text}: {why}." if says_more else f"{text}.", advice, why.subject)


def handed_over(networks: str, label: str, site: Site) -> Blocker:
    if getattr(site.node, "unread", False):
        text = f"A statement that is not valid Python may use the weights of {networks}."
        return Blocker(BlockerKind.UNKNOWN_VALUE, _place(site), text, "Correct its syntax.")
    why = reasons.after_call(label, site, is_method=True)
    why.call = site
    return unseen(f"The weights of {networks} are given to", why, site)


def partial_optimizer(site: Site) -> Blocker:
    text = f"Some of the parameters that {quote(site)} is given cannot be seen."
    return Blocker(BlockerKind.UNKNOWN_VALUE, _place(site), text, "Pass it the networks' `parameters()` directly.")


def no_step(recording: Recording, site: Site) -> Blocker:
    text = f"No caller of `{recording.definition}` is in sight, and it does not apply its gradients itself."
    return Blocker(
        BlockerKind.NO_CALLER,
        _place(site),
        text,
        "Name its script in the `entry-points` setting.",
        recording.definition,
    )


def no_loop(recording: Recording, site: Site) -> Blocker:
    text = f"No caller of `{recording.definition}` is in sight, so what one step leaves for the next was not checked."
    advice = "Name a script that calls it in the `entry-points` setting."
    return Blocker(BlockerKind.NO_CALLER, _place(site), text, advice, recording.definition)


def limit(recording: Recording, site: Site, wording: str) -> Blocker:
    text = f"`{recording.definition or recording.path.name}` was not followed in full: {wording}."
    return Blocker(BlockerKind.LIMIT, _place(site), text, _ADVICE[BlockerKind.LIMIT])


def crowded(path: Path, most: int) -> Blocker:
    text = f"More than {most} scripts import this file, and only that many were followed."
    return Blocker(BlockerKind.LIMIT, Span(path, 1, 1, 1, 1), text, "Check the whole project.")


def parted(site: Site) -> Blocker:
    text = f"Other threads or processes run between two passes of {quote(site)}, so each pass was checked alone."
    return Blocker(BlockerKind.UNDECIDED, _place(site), text, "Check by hand what one pass leaves for the next.")


def undecided(site: Site, doubt: Doubt) -> Blocker:
    text = f"{quote(site)} raises on a path that was neither confirmed nor ruled out, because {doubt.value}."
    return Blocker(BlockerKind.UNDECIDED, _place(site), text, "Run it until this line has run twice.")


def suspected(suspicion: Suspicion, backward: Site) -> Blocker:
    node, culprit = quote(suspicion.node.site), suspicion.culprit.site
    if suspicion.is_of_summary:
        text = (
            f"{quote(backward)} uses an element of a list that was not located."
            f" It raises if that holds the graph of {node} from before {quote(culprit)}."
        )
        return Blocker(BlockerKind.UNDECIDED, _place(backward), text, "Detach what the list keeps across updates.")
    text = f"{quote(culprit)} changes a tensor that {node} saves for backward only with some shapes or options."
    return Blocker(BlockerKind.UNDECIDED, _place(culprit), text, "Make the change after the backward, or on a copy.")


def ran_ahead(site: Site) -> Blocker:
    text = f"{quote(site)} builds a graph in a generator that is read piecemeal, which was not followed in order."
    return Blocker(BlockerKind.UNDECIDED, _place(site), text, "Read the generator with a `for` loop.")


def unproved(site: Site, is_reached: bool, doubt: Doubt) -> Blocker:
    what = f"gets to {quote(site)}{' a second time' if is_reached else ''}"
    text = f"A run that {what} was neither found nor ruled out, because {doubt.value}."
    return Blocker(BlockerKind.UNDECIDED, _place(site), text, "Check by hand what one pass leaves for the next.")


def not_taken(source: Source, statement: ast.stmt) -> Blocker:
    """`statement` ran, and the backward call inside it did not."""
    span = source.head(statement)
    if not isinstance(statement, _COMPOUND):
        text = f"{code(source.text_at(span))} runs, but no tensor is known to get to its backward call."
        return Blocker(BlockerKind.UNKNOWN_VALUE, span, text, "Hover over the loss to see where it is lost.")
    header = source.text_at(span).removesuffix(":")
    text = f"No run gets to the backward call inside {code(header)}."
    advice = "If a flag decides this, give the script its flags in the `arguments` setting."
    return Blocker(BlockerKind.UNREACHED, span, text, advice)


def unreached(span: Span, definition: str) -> Blocker:
    text = f"No run gets to a backward call in `{definition or span.path.name}`."
    advice = "Name the script that trains in the `entry-points` setting, and give it its flags in `arguments`."
    return Blocker(BlockerKind.UNREACHED, span, text, advice, definition)


def unentered(span: Span, names: Sequence[str]) -> Blocker:
    text = f"No run enters {listing(names)}, so {'it was' if len(names) == 1 else 'they were'} not checked."
    advice = "If the class is in use, give the flags that choose it in the `arguments` setting."
    return Blocker(BlockerKind.UNENTERED, span, text, advice, names[0])

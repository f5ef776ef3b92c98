"""Why a value cannot be seen, in a form that lets a note point at the cause."""

from __future__ import annotations

from typing import final

from gradpath.domain.sites import Site
from gradpath.results import BlockerKind


@final
class Reason(str):
    """The label of an unknown. It reads as its wording, and passes with it to all that is derived from the unknown."""

    kind = BlockerKind.UNKNOWN_VALUE
    subject = ""
    """The dotted name that is missing or has no model, or the parameter that nobody gives."""
    call: Site | None = None
    """The first call of unseen code on the way to the value."""
    applied: Site | None = None
    """Where an unseen object was last called itself, as a network is."""


def reason(wording: str, kind: BlockerKind, subject: str = "") -> Reason:
    made = Reason(wording)
    made.kind, made.subject = kind, subject
    return made


def of_label(label: str) -> Reason:
    return label if type(label) is Reason else Reason(label)


def after_call(label: str, site: Site, is_method: bool) -> Reason:
    """The reason for the result of calling an unknown that has this label."""
    before = of_label(label)
    after = reason(label, before.kind, before.subject)
    is_object = before.call is not None or before.kind is BlockerKind.NO_CALLER
    after.call = before.call or (None if is_object else site)
    after.applied = site if is_object and not is_method else before.applied
    return after

"""`gradpath rule`."""

from __future__ import annotations

import sys

from gradpath import catalogue
from gradpath.cli.terminal import Status, write
from gradpath.results import GradpathError
from gradpath.workspace import suggestion

_GROUPS = (
    ("Crashes", catalogue.CRASH_RULES),
    ("Silent bugs", catalogue.SILENT_RULES),
    ("Wasted work", catalogue.INFO_RULES),
    ("About gradpath's input", catalogue.INPUT_RULES),
)


def show_rule(name: str | None) -> Status:
    if name is None:
        write(sys.stdout, _listing())
    elif name in catalogue.RULES:
        write(sys.stdout, catalogue.page(name))
    elif found := catalogue.rules_for(name):
        write(sys.stdout, "\n".join(map(catalogue.page, found)))
    else:
        raise GradpathError(f"there is no rule `{name}`. {suggestion(name, catalogue.RULES)}")
    return Status.CLEAN


def _listing() -> str:
    column = max(map(len, catalogue.RULES))
    return "\n".join(
        f"{title}\n" + "".join(f"  {rule:<{column}}  {catalogue.summary(rule)}\n" for rule in rules)
        for title, rules in _GROUPS
    )

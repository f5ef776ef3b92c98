"""The names of the rules, and their pages. The folder of pages is the only list of rules.

A page's first line gives its group and its position in that group's listing, as in `<!-- crash 3 -->`.
"""

from __future__ import annotations

from pathlib import Path

_PAGES = {path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("pages").glob("*.md")}


def _group(name: str) -> tuple[str, ...]:
    heads = ((text.split(maxsplit=3)[1:3], rule) for rule, text in _PAGES.items())
    return tuple(
        rule for _, rule in sorted((int(position), rule) for (group, position), rule in heads if group == name)
    )


CRASH_RULES, SILENT_RULES, INFO_RULES, INPUT_RULES = map(_group, ("crash", "silent", "info", "input"))
RULES = (*CRASH_RULES, *SILENT_RULES, *INFO_RULES, *INPUT_RULES)


def page(rule: str) -> str:
    """The rule's page in Markdown: a `# name` heading, a one-sentence summary, then its sections."""
    return _PAGES[rule].partition("\n")[2]


def summary(rule: str) -> str:
    return " ".join(page(rule).split("\n\n")[1].split())

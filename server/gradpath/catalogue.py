"""The names of the rules, and their pages. The folder of pages is the only list of rules.

A page's first line gives its group and its position in that group's listing, as in `<!-- crash 3 -->`.
"""

from __future__ import annotations

import re
from pathlib import Path

_PAGES = {path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("pages").glob("*.md")}
_TELLING_WORDS = 4
"""So many words in a row tell one of PyTorch's errors from the others."""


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


def rules_for(error: str) -> list[str]:
    """The rules whose pages quote the most of an error's text. Sizes and punctuation do not count."""
    phrases = _phrases(error)
    shared = {rule: len(phrases & _phrases(" ".join(_quoted_errors(rule)))) for rule in CRASH_RULES}
    most = max(shared.values())
    return [rule for rule, count in shared.items() if count and 2 * count >= most]


def _quoted_errors(rule: str) -> list[str]:
    section = page(rule).partition("## PyTorch's error")[2].partition("\n## ")[0]
    return [block or quote for block, quote in re.findall(r'```text(.*?)```|"(.*?)"', section, re.DOTALL)]


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"[a-z]+", text.lower())
    return {tuple(words[start : start + _TELLING_WORDS]) for start in range(len(words) - _TELLING_WORDS + 1)}

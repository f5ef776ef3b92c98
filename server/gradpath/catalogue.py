"""The names of the rules, and their pages."""

from __future__ import annotations

from importlib import resources

CRASH_RULES = (
    "freed-graph",
    "stale-weights",
    "saved-tensor-mutated",
    "numpy-on-graph",
    "no-graph",
    "leaf-mutated",
    "non-leaf-parameter",
    "graph-copied",
    "inference-tensor",
)
SILENT_RULES = (
    "untrained-parameters",
    "cut-gradient",
    "attached-target",
    "attached-advantage",
    "attached-old-policy",
    "reparameterized-score",
    "stale-gradients",
    "discarded-gradients",
    "crossed-gradients",
    "ineffective-clip",
    "aliased-target",
    "frozen-target",
    "graph-leak",
)
INFO_RULES = ("needless-graph", "needless-retain-graph")
INPUT_RULES = ("unused-ignore", "not-analysed")
RULES = (*CRASH_RULES, *SILENT_RULES, *INFO_RULES, *INPUT_RULES)


def page(rule: str) -> str:
    """The rule's page in Markdown: a `# name` heading, a one-sentence summary, then its sections."""
    return (resources.files("gradpath") / "pages" / f"{rule}.md").read_text(encoding="utf-8")


def summary(rule: str) -> str:
    return " ".join(page(rule).split("\n\n")[1].split())

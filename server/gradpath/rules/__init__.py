"""The rules. Each reads what a run logged, and gives findings with a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradpath.rules.crashes import (
    freed_graph,
    graph_copied,
    inference_tensor,
    leaf_mutated,
    no_graph,
    non_leaf_parameter,
    numpy_on_graph,
    saved_tensor_mutated,
    stale_weights,
)
from gradpath.rules.recording import Diagnosis, Recording

Rule = Callable[[Recording], Iterable[Diagnosis]]
CRASH_RULES: tuple[Rule, ...] = (
    freed_graph.check,
    stale_weights.check,
    saved_tensor_mutated.check,
    numpy_on_graph.check,
    no_graph.check,
    leaf_mutated.check,
    non_leaf_parameter.check,
    graph_copied.check,
    inference_tensor.check,
)


def diagnose(recording: Recording) -> list[Diagnosis]:
    """One diagnosis for each root cause."""
    crashes = [diagnosis for rule in CRASH_RULES for diagnosis in rule(recording)]
    crashes.sort(key=lambda diagnosis: diagnosis.faults[0].time)
    recording.crashes = crashes
    return crashes

"""The rules. Each reads what a run logged, and gives findings with a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradpath.record.recording import Diagnosis, Recording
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
from gradpath.rules.silent import (
    aliased_target,
    attached_advantage,
    attached_old_policy,
    attached_target,
    crossed_gradients,
    cut_gradient,
    discarded_gradients,
    frozen_target,
    graph_leak,
    ineffective_clip,
    needless_graph,
    needless_retain_graph,
    reparameterized_score,
    stale_gradients,
    untrained_parameters,
)
from gradpath.rules.silent.training import Training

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
SILENT_RULES: tuple[Callable[[Training], Iterable[Diagnosis]], ...] = (
    cut_gradient.check,
    untrained_parameters.check,
    stale_gradients.check,
    discarded_gradients.check,
    attached_target.check,
    attached_advantage.check,
    attached_old_policy.check,
    reparameterized_score.check,
    crossed_gradients.check,
    ineffective_clip.check,
    aliased_target.check,
    frozen_target.check,
    graph_leak.check,
    needless_graph.check,
    needless_retain_graph.check,
)
"""Causes come before their consequences: a rule skips what an earlier one has explained."""


def diagnose(recording: Recording) -> list[Diagnosis]:
    """One diagnosis for each root cause."""
    crashes = [diagnosis for rule in CRASH_RULES for diagnosis in rule(recording)]
    crashes.sort(key=lambda diagnosis: diagnosis.faults[0].time)
    recording.crashes = crashes
    # A computed tensor that is used as a parameter also outlives its graph.
    computed = {each.finding.location for each in crashes if each.finding.rule == "non-leaf-parameter"}
    crashes = [each for each in crashes if each.finding.rule != "freed-graph" or each.finding.location not in computed]
    if not recording.events:
        return crashes
    training = Training(recording)
    return [*crashes, *(diagnosis for rule in SILENT_RULES for diagnosis in rule(training))]

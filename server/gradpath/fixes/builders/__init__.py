"""The builders of each rule's fixes, in order of preference. A builder proposes; it need not be right."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradpath.fixes.builders import (
    arrays,
    attached,
    boundaries,
    detaching,
    gradients,
    leaves,
    parameters,
    recomputing,
    reconnecting,
    reordering,
    writes,
)
from gradpath.fixes.case import Candidate, Case

Builder = Callable[[Case], Iterable[Candidate]]

_BETWEEN_UPDATES = (boundaries.reset_total, boundaries.empty_rollout, boundaries.detach_state)

BUILDERS: dict[str, tuple[Builder, ...]] = {
    "freed-graph": (
        detaching.weight_of_score,
        detaching.old_data,
        detaching.unused_by_first,
        detaching.shared_old_policy,
        *_BETWEEN_UPDATES,
        reordering.merge_backwards,
        reordering.retain,
        recomputing.recompute,
        detaching.bootstrap_value,
        detaching.old_inputs,
        boundaries.renew_storage,
    ),
    "stale-weights": (
        detaching.weight_of_score,
        detaching.old_data,
        *_BETWEEN_UPDATES,
        reordering.merge_backwards,
        reordering.swap_updates,
        reordering.delay_change,
        reordering.step_first,
        recomputing.recompute,
        detaching.bootstrap_value,
        detaching.old_inputs,
        boundaries.renew_storage,
    ),
    "saved-tensor-mutated": (writes.out_of_place, writes.clone_what_is_saved),
    "numpy-on-graph": (arrays.convert_array, arrays.detach_for_numpy),
    "no-graph": (reconnecting.missing_graph,),
    "leaf-mutated": (leaves.written_leaf,),
    "non-leaf-parameter": (leaves.computed_parameter,),
    "graph-copied": (detaching.copied_graph, boundaries.kept_loss),
    "inference-tensor": (leaves.inference_mode,),
    "untrained-parameters": (
        parameters.plain_container,
        parameters.missing_step,
        parameters.rebound_leaf,
        parameters.missing_parameters,
    ),
    "cut-gradient": (reconnecting.cut_term,),
    "attached-target": (attached.target,),
    "attached-advantage": (attached.advantage,),
    "attached-old-policy": (attached.old_policy,),
    "reparameterized-score": (attached.own_sample,),
    "stale-gradients": (gradients.missing_clear,),
    "discarded-gradients": (gradients.early_clear,),
    "crossed-gradients": (gradients.stray_gradients,),
    "ineffective-clip": (gradients.misplaced_clip,),
    "aliased-target": (parameters.own_weights,),
    "graph-leak": (attached.leak,),
    "needless-graph": (attached.needless_graph,),
    "needless-retain-graph": (attached.needless_retain_graph,),
}

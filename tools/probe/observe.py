"""Runs one call and finds out by experiment what it did to autograd."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

import torch
from torch import Tensor

from gradpath.models.tables.behaviour import Behaviour, merge

# Outputs are differentiated one at a time, and the later ones of a long sequence are like the first.
MAX_OUTPUTS = 3
# The short form is for a saved view that came from `unbind` or `split`.
_MODIFIED = "modified (by an )?inplace"


class Refused(Exception):
    """PyTorch does not accept this call."""


@dataclass
class Trial:
    """A call that has just run."""

    result: object
    arguments: Mapping[int, Sequence[Tensor]]
    """The tensors passed in each slot."""
    leaves: Mapping[int, Sequence[Tensor]]
    """The leaves behind the arguments that require grad."""
    state: Mapping[str, Tensor] = field(default_factory=dict)
    wrote_first: bool = False
    """The call raised the version of argument 0."""

    @property
    def outputs(self) -> list[Tensor]:
        return list(tensors_in(self.result))


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def category(tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return "bool"
    return "float" if tensor.is_floating_point() or tensor.is_complex() else "int"


def observe(run: Callable[[], Trial]) -> Behaviour:
    """The behaviour of one call, but for its shape. `run` makes the call anew, on fresh tensors."""
    trial = run()
    outputs = trial.outputs
    form = Behaviour(
        outputs=len(outputs),
        fields=tuple(getattr(trial.result, "__match_args__", ())) if outputs else (),
        attached=tuple(output.requires_grad for output in outputs),
        alias=alias_of(trial),
        dtype=tuple(map(category, outputs)),
    )
    attached = [output for output in outputs if output.requires_grad][:MAX_OUTPUTS]
    if not attached:
        return form
    form = replace(form, single_node=_saving_nodes(attached) <= 1)
    # A backward frees the graph, so each further output needs a call of its own.
    trials = [trial, *(run() for _ in attached[1:])]
    seen = merge([_differentiate(each, index, form) for index, each in enumerate(trials)])
    if not (seen.frees or seen.may_free):
        return seen
    packed = _packed_arguments(run) - set(seen.saves) - ({0} if form.alias == "self" else set())
    return replace(seen, may_save=tuple(sorted(packed.union(seen.may_save))))


def alias_of(trial: Trial) -> str:
    outputs = trial.outputs
    if trial.wrote_first and outputs and outputs[0] is trial.arguments[0][0]:
        return "self"
    if outputs and len(trial.arguments.get(0, ())) == 1 and all(sharing(trial.arguments[0], outputs)):
        return "view"
    return "maybe" if any(sharing(tensors_in(list(trial.arguments.values())), outputs)) else "fresh"


def sharing(sources: Iterable[Tensor], others: Sequence[Tensor]) -> list[bool]:
    """Which of `others` share a version counter with one of `sources`."""
    before = [other._version for other in others]
    with _changed(*sources):
        return [other._version != version for other, version in zip(others, before, strict=True)]


@contextmanager
def _changed(*tensors: Tensor) -> Iterator[None]:
    """Make the tensors count as written in place for a while, so that one graph serves many experiments."""
    versions = tuple(tensor._version for tensor in tensors)
    torch.autograd.graph.increment_version(tensors)
    try:
        yield
    finally:
        torch._C._autograd._unsafe_set_version_counter(tensors, versions)


def _differentiate(trial: Trial, which: int, form: Behaviour) -> Behaviour:
    """Backward through one attached output: plainly, after a change to each tensor in turn, and twice."""
    outputs = trial.outputs
    total = [output for output in outputs if output.requires_grad][which].sum()
    loss = total.real if total.is_complex() else total
    sources = [(slot, leaf) for slot, leaves in trial.leaves.items() for leaf in leaves]
    inputs = [leaf for _, leaf in sources] + [tensor for tensor in trial.state.values() if tensor.requires_grad]
    if not inputs:
        raise Refused("the result requires grad and no argument does")

    root = torch.ones_like(loss)

    def backward(retain_graph: bool = True) -> tuple[Tensor | None, ...]:
        # `torch.autograd.grad` without its argument checks, which cost more than these small graphs do.
        engine = torch.autograd.Variable._execution_engine
        return engine.run_backward((loss,), (root,), retain_graph, False, tuple(inputs), True, False)

    def backward_says(words: str) -> bool:
        try:
            backward()
        except RuntimeError as error:
            if not re.search(words, str(error)):
                raise
            return True
        return False

    def is_saved(tensor: Tensor) -> bool:
        with _changed(tensor):
            return backward_says(_MODIFIED)

    try:
        gradients = backward()
    except RuntimeError as error:
        if re.search(_MODIFIED, str(error)) and form.alias == "self":
            # The call saved the value that it then overwrote, so no backward through it can work.
            return replace(form, flows=tuple(trial.leaves), saves=(0,), may_free=True)
        if "not implemented" in str(error):
            return replace(form, flows=tuple(trial.leaves))
        raise Refused(str(error)) from error

    saved = {
        slot: [is_saved(tensor) for tensor in tensors]
        for slot, tensors in trial.arguments.items()
        if tensors and (slot != 0 or form.alias != "self")
    }
    seen = replace(
        form,
        flows=tuple(slot for (slot, _), gradient in zip(sources, gradients, strict=False) if gradient is not None),
        saves=tuple(slot for slot, answers in saved.items() if all(answers)),
        may_save=tuple(slot for slot, answers in saved.items() if any(answers) and not all(answers)),
        saves_outputs=tuple(index for index, output in enumerate(outputs) if is_saved(output)),
        saves_state=tuple(name for name, tensor in trial.state.items() if is_saved(tensor)),
    )
    backward(retain_graph=False)
    return replace(seen, frees=backward_says("a second time"))


def _packed_arguments(run: Callable[[], Trial]) -> set[int]:
    """The slots whose storage the saved-tensor hooks see. Hooks turn version checks off, so this is a call apart."""
    packed: list[Tensor] = []

    def pack(tensor: Tensor) -> None:
        packed.append(tensor.detach())

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda nothing: nothing):
        trial = run()
    addresses = {tensor.untyped_storage().data_ptr() for tensor in packed}
    return {
        slot
        for slot, tensors in trial.arguments.items()
        if any(tensor.untyped_storage().data_ptr() in addresses for tensor in tensors)
    }


def _saving_nodes(outputs: Sequence[Tensor]) -> int:
    pending = [output.grad_fn for output in outputs]
    nodes = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending.extend(earlier for earlier, _ in node.next_functions)
    return sum(_can_save(type(node)) for node in nodes)


@cache
def _can_save(node_type: type) -> bool:
    # CopySlices hides the node of a write to a view, and a custom function hides what it saves.
    hidden = node_type.__name__ == "CopySlices" or issubclass(node_type, torch.autograd.function.BackwardCFunction)
    return hidden or any(name.startswith("_raw_saved_") for name in dir(node_type))

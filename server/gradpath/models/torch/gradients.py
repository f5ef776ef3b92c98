"""`backward`, `autograd.grad` and gradient clipping."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.backward import run_backward
from gradpath.autograd.derivatives import derivative
from gradpath.autograd.events import Backward, Clip
from gradpath.autograd.faults import PlainInput, UnusedInput
from gradpath.autograd.graph import Edge, Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.types import UNKNOWN_TYPE, TensorType
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import Arguments, Dict, Entry, List, Unknown, Value, boolean
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.operands import Operand, operand
from gradpath.models.torch.hooks import Hooks
from gradpath.models.torch.modes import Mode

_MAX_DERIVATIVES = 16


def _flatten(vm: Machine, value: Value) -> list[Entry]:
    """The tensors of an argument that is one tensor or any iterable of them."""
    if isinstance(value, Tensor) or type(value) is Unknown:
        return [value]
    if type(value) is Dict:
        return [element for _, _, element in api.dict_items(vm, value)]
    return api.collect(vm, value).entries


def leaves_in(vm: Machine, value: Value) -> list[tuple[Guard, Leaf]]:
    tensors = operand(autograd_of(vm), List(vm, _flatten(vm, value)))
    return [(guard, tensor.node.leaf) for guard, tensor in tensors if tensor.node.leaf is not None]


def _differentiate(
    vm: Machine, arguments: Arguments, roots: Value, wanted: Value, offset: int, functional: bool
) -> tuple[Backward, Guard, list[Entry], Operand]:
    autograd = autograd_of(vm)
    creates = flag(vm, arguments, offset + 1, "create_graph")
    retain = arguments.get(offset, "retain_graph", arguments.get(None, "retain_variables"))
    retains = api.truth(vm, vm.each(retain, lambda value: boolean(creates) if value is None else value))
    if arguments.open and "retain_graph" not in arguments.keywords:
        retains = ALWAYS
    inputs = [] if wanted is None else _flatten(vm, wanted)
    found = operand(autograd, List(vm, inputs))
    seen = all(tensor.node.op != "unknown" for _, tensor in found)
    starts = operand(autograd, List(vm, _flatten(vm, roots)))
    if not starts and type(roots) is Unknown:
        starts = operand(autograd, Unknown(roots.label))
    targets = [tensor.node for _, tensor in found] if wanted is not None and seen else None
    event = run_backward(
        autograd, starts, retains, targets, creates_graph=bool(creates), functional=functional, provable=seen
    )
    if creates and not functional:
        autograd.graph_gradients |= LeafSet.of(event.reached)
    return event, creates, inputs, starts


@api.function("torch.autograd", "backward", whole=True)
def backward(vm: Machine, arguments: Arguments) -> None:
    roots, wanted = arguments.get(0, "tensors"), arguments.get(4, "inputs")
    event, creates, _, _ = _differentiate(vm, arguments, roots, wanted, 2, functional=False)
    for leaf, hooks in list(accumulation_hooks(vm).items()):
        for hook in hooks:
            run = partial(Mode(vm, enabled=creates).run, vm, partial(hook.run, vm, leaf.tensor))
            vm.under(event.reached.get(leaf, NEVER), run)


@api.per_run
def accumulation_hooks(vm: Machine) -> dict[Leaf, Hooks]:
    """Those that run once a backward has added to a leaf's `.grad`."""
    return {}


@api.function("torch.autograd", "grad", whole=True)
def _grad(vm: Machine, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    wanted = arguments.get(1, "inputs")
    event, creates, inputs, roots = _differentiate(
        vm, arguments, arguments.get(0, "outputs"), wanted, 3, functional=True
    )
    _check_inputs(vm, event, inputs, arguments)
    node = autograd.node(
        "autograd.grad", [edge for guard, root in roots for edge in autograd.edges(root, creates, 0, guard)]
    )
    node.soft, node.frees = True, creates
    node.opaque = next((root.node.opaque for _, root in roots if root.node.opaque and creates), "")

    def result(value: Value) -> Value:
        certain = None
        if creates and isinstance(value, Tensor) and not value.arms and len(inputs) <= _MAX_DERIVATIVES:
            certain = derivative(autograd, event, value.node, node.attached)
        output = autograd.node("output", [Edge(each, ALWAYS, node.attached, 0) for each in (node, certain) if each])
        output.opaque = node.opaque
        return autograd.tensor(output, value.type if isinstance(value, Tensor) else UNKNOWN_TYPE)

    if type(wanted) is Unknown:
        return Unknown(wanted.label, sources=(node,))
    return List(vm, api.changed_entries(vm, List(vm, inputs), result), "tuple")


def _check_inputs(vm: Machine, event: Backward, inputs: list[Entry], arguments: Arguments) -> None:
    """`autograd.grad` refuses an input that needs no gradient, and inputs that the outputs do not depend on."""
    autograd, logic = autograd_of(vm), vm.logic
    found = operand(autograd, List(vm, inputs))
    if not found or not all(root.attached for root in event.roots) or any(node.opaque for node in event.nodes):
        return
    # One of many outputs is made anew at each read, and so forgets a `requires_grad_()`.
    if any(node.opaque or node.soft or node.escaped or node.op == "output" for node in (t.node for _, t in found)):
        return
    if plain := next((pair for pair in found if logic.and_not(pair[0], autograd.requires(pair[1]))), None):
        where = logic.and_(logic.and_not(plain[0], autograd.requires(plain[1])), plain[1].node.guard)
        autograd.fault(PlainInput(), plain[1].node, where, event)
        return
    is_strict = not (
        arguments.open or flag(vm, arguments, 6, "allow_unused") or flag(vm, arguments, 8, "materialize_grads")
    )
    wanted = LeafSet.of(tensor.node.leaf for _, tensor in found)
    are_leaves = all(tensor.node.leaf and not tensor.node.leaf.presumed for _, tensor in found)
    # A loss that was computed from the inputs, but not through a graph, has lost them at a cut.
    influenced = [root for root in event.roots if root.influence & wanted]
    if is_strict and are_leaves and influenced and not any(root.reach & wanted for root in event.roots):
        autograd.fault(UnusedInput(wanted), influenced[0], influenced[0].guard, event)


@api.function("torch.nn.utils", "clip_grad_norm_ clip_grad_norm clip_grad_value_", whole=True)
def clip(vm: Machine, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    norm = autograd.constant(TensorType(()), "gradient_norm")
    given, limit = arguments.get(0, "parameters"), arguments.get(1, "max_norm", arguments.get(None, "clip_value"))
    leaves = tuple(leaf for _, leaf in leaves_in(vm, given))
    used_up = autograd.generators.get(given) if type(given) is List and given in autograd.used_up else None
    autograd.log(Clip, leaves=leaves, limit=limit, used_up=used_up)
    return norm


api.alias("torch.nn.utils.clip_grad", "torch.nn.utils")

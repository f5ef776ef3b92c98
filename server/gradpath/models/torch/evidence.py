"""Evidence from use: what a call on an unknown object says about that object."""

from __future__ import annotations

import ast
from functools import partial

from gradpath.autograd import presence
from gradpath.autograd.events import UnseenCall
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import is_module, presumed_weights
from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import ABSENT, CONSTANTS, Arguments, Bound, Instance, List, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.numpy import arrays
from gradpath.models.operands import detached, operand, unknown_tensor
from gradpath.models.tables import Behaviour
from gradpath.models.torch import escapes, gradients, unseen
from gradpath.models.torch.call import Call
from gradpath.models.torch.module_methods import MODULE_METHODS

_GIVES_DATA = frozenset({"numpy", "tolist", "size", "dim", "numel"})
_QUESTIONS = frozenset({"item", "any", "all", "sum"})
"""Until the object changes, each of these gives the same answer again."""
_RETURNS_ITSELF = frozenset({"to", "cuda", "cpu", "train", "eval", "share_memory", "float", "double", "half"})
_CHANGES_TRAINING = frozenset({"step", "zero_grad", "minimize", "apply_gradients"})
_RUNS_TRAINING_CODE = frozenset({"forward", "backward", "zero_grad", "requires_grad_", "load_state_dict"})


def _forward(vm: Machine, value: Unknown, arguments: Arguments) -> Tensor:
    autograd = autograd_of(vm)
    operands = [operand(autograd, given) for given in arguments.values()]
    operands.append(((ALWAYS, unseen.network(vm, value).tensor),))
    flows = tuple(range(len(operands)))
    behaviour = Behaviour(attached=(True,), flows=flows, saves_state=("weights",), frees=True, single_node=False)
    call = Call(autograd, "forward", operands, lambda _: behaviour, ("weights",))
    node = call.node
    callee = vm.node.func if isinstance(vm.node, ast.Call) else vm.node
    called = vm.frame.source.quotation(callee).removesuffix(".forward")
    node.assumption, node.owner = f"`{called}`, which cannot be seen, is a network with weights", value
    result = call.output(0)
    result.dense = False
    return result


def _as_network(vm: Machine, receiver: Unknown, name: str, arguments: Arguments) -> Value:
    """A method that only a module has, or ABSENT."""
    autograd = autograd_of(vm)
    if name == "forward":
        return _forward(vm, receiver, arguments)
    if name in ("parameters", "named_parameters"):
        escapes.give_up(vm, receiver)
    if name == "parameters":
        return List(vm, [unseen.network(vm, receiver).tensor])
    if name == "named_parameters":
        return List(vm, [api.make_tuple(vm, (datum(), unseen.network(vm, receiver).tensor))])
    weights = presumed_weights(receiver)
    if weights is None:
        return ABSENT
    if name == "load_state_dict":
        autograd.bump(weights.tensor, "load_state_dict")
        return None
    if name == "requires_grad_":
        autograd.set_requires_grad(weights.tensor, flag(vm, arguments, 0, "requires_grad", True))
        return receiver
    if name == "zero_grad":
        presence.clear(autograd, [(ALWAYS, weights)], ALWAYS, receiver)
        return None
    return ABSENT


def _as_optimizer(vm: Machine, receiver: Unknown, name: str) -> bool:
    """`x.y.step()` after a backward through `x` updates `x`."""
    autograd, leaf = autograd_of(vm), presumed_weights(receiver.parent) if receiver.name else None
    if leaf is None:
        autograd.log(UnseenCall, method=name, leaves=escapes.optimized_by(vm, receiver))
    elif name == "zero_grad":
        presence.clear(autograd, [(ALWAYS, leaf)], ALWAYS, receiver)
    else:
        text = vm.frame.source.quotation(vm.node)
        presence.step(
            autograd, receiver, [(ALWAYS, leaf)], assumption=f"`{text}` updates the network that it belongs to"
        )
    return leaf is not None


def _as_tensor(vm: Machine, receiver: Unknown, name: str, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    is_given_loss = isinstance(arguments.get(0), Tensor)
    if name == "backward" and is_given_loss and not receiver.sources:
        # `accelerator.backward(loss)` and its like.
        gradients.backward(vm, Arguments(arguments.positional[:1], arguments.keywords))
        return None
    is_unseen_backward = name == "backward" and not receiver.is_plain
    if is_unseen_backward and vm.imports.workspace.mentions(vm.frame.source.path, vm.host.tracked_packages):
        gradients.backward(vm, arguments.after(receiver))
        return None
    if name == "detach":
        return detached(vm, unknown_tensor(autograd, receiver))
    if name in _GIVES_DATA:
        return datum(receiver.sources)
    takes_objects = name != "to" and any(type(value) not in CONSTANTS for value in arguments.values())
    may_be_module = not (receiver.sources or receiver.is_plain or takes_objects)
    return receiver if name in _RETURNS_ITSELF and may_be_module else ABSENT


def call_unknown(vm: Machine, callee: Unknown, arguments: Arguments) -> Value:
    receiver, name = callee.parent, callee.name
    if escapes.as_scheduler(vm, callee):
        return datum()
    if callee.hidden_state is not None:
        escapes.wake(vm, callee, arguments)
        return _forward(vm, callee, arguments)
    if type(receiver) is Instance and name in MODULE_METHODS and is_module(receiver):
        return api.call(vm, Bound(MODULE_METHODS[name], receiver), arguments)
    if type(receiver) is Unknown and name in _QUESTIONS and not arguments.values():
        ask = partial(datum, receiver.sources) if name == "item" else partial(api.call_unseen, vm, callee, arguments)
        return arrays.asked(vm, receiver, name, ask)
    if type(receiver) is Unknown and name:
        for meaning in (_as_network, _as_tensor):
            result = meaning(vm, receiver, name, arguments)
            if result is not ABSENT:
                if name in _RUNS_TRAINING_CODE:
                    escapes.wake(vm, callee, arguments)
                return result
        if name in _CHANGES_TRAINING and not arguments.positional and _as_optimizer(vm, receiver, name):
            escapes.wake(vm, callee, arguments)
            return None
    if isinstance(receiver, Tensor):
        vm.escape(receiver)
    return escapes.call(vm, callee, arguments)

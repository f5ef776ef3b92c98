"""Evidence from use: what a call on an unknown object says about that object."""

from __future__ import annotations

from gradpath.autograd.events import UnseenCall
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.objects import is_module, presumed_weights
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.values import ABSENT, CONSTANTS, Arguments, Bound, Instance, List, Unknown, Value, datum
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import calls
from gradpath.interpreter.machine import Machine
from gradpath.models.registry import autograd_of, flag
from gradpath.models.tables import Behaviour
from gradpath.models.torch import gradients, modules, operations, tensors
from gradpath.models.torch.operations import Call, operand

_GIVES_DATA = frozenset({"numpy", "tolist", "size", "dim", "numel"})
_QUESTIONS = frozenset({"item", "any", "all", "sum"})
"""Until the object changes, each of these gives the same answer again."""
_RETURNS_ITSELF = frozenset({"to", "cuda", "cpu", "train", "eval", "share_memory", "float", "double", "half"})
_CHANGES_TRAINING = frozenset({"step", "zero_grad", "minimize", "apply_gradients"})


def may_be_network(value: Unknown) -> bool:
    """Whether an unknown attribute of a module may be a submodule."""
    return value.hidden_state is not None or (value.basis is Basis.DATA and not is_data(value) and value.proxy is None)


def is_data(value: Unknown) -> bool:
    """Whether an unknown is plain, or has been used as a number."""
    return value.is_plain or value.formula is not None or value.number is not None


def network(vm: Machine, value: Unknown) -> Leaf:
    """The one leaf that stands for all the weights of an unknown network."""
    if value.hidden_state is None:
        autograd = autograd_of(vm)
        tensor = autograd.constant(None, "float")
        tensor.born = tensor.node.guard = tensor.trainable = ALWAYS
        leaf, value.hidden_state = autograd.make_leaf(tensor), tensor
        leaf.presumed, leaf.is_parameter, leaf.owner = True, True, value
    found = presumed_weights(value)
    assert found is not None
    return found


def _forward(vm: Machine, value: Unknown, arguments: Arguments) -> Tensor:
    autograd = autograd_of(vm)
    operands = [*(operand(autograd, given) for given in arguments.values()), ((ALWAYS, network(vm, value).tensor),)]
    flows = tuple(range(len(operands)))
    behaviour = Behaviour(attached=(True,), flows=flows, saves_state=("weights",), frees=True, single_node=False)
    call = Call(autograd, "forward", operands, lambda _: behaviour, ("weights",))
    node = call.node
    called = vm.frame.source.segment(getattr(vm.node, "func", vm.node)).removesuffix(".forward")
    node.assumption, node.owner = f"`{called}`, which cannot be seen, is a network with weights", value
    result = call.output(0, None)
    result.dense, result.device, result.dtype = False, None, None
    return result


def _owning_network(value: Value) -> Leaf | None:
    """The network `x` of an unknown `x.y`."""
    owner = value.parent if type(value) is Unknown else None
    return presumed_weights(owner) if type(value) is Unknown and value.name else None


def _as_network(vm: Machine, receiver: Unknown, name: str, arguments: Arguments) -> Value:
    """A method that only a module has, or ABSENT."""
    autograd = autograd_of(vm)
    if name == "forward":
        return _forward(vm, receiver, arguments)
    if name == "parameters":
        return List(vm, [network(vm, receiver).tensor])
    if name == "named_parameters":
        return List(vm, [lists.make_tuple(vm, (datum(), network(vm, receiver).tensor))])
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
        return autograd.clear([(ALWAYS, weights)], ALWAYS, receiver)
    return ABSENT


def _as_optimizer(vm: Machine, receiver: Unknown, name: str) -> bool:
    """`x.y.step()` after a backward through `x` updates `x`."""
    autograd, leaf = autograd_of(vm), _owning_network(receiver)
    if leaf is None:
        autograd.log(UnseenCall, method=name)
    elif name == "zero_grad":
        autograd.clear([(ALWAYS, leaf)], ALWAYS, receiver)
    else:
        text = vm.frame.source.segment(vm.node)
        autograd.step(receiver, [(ALWAYS, leaf)], assumption=f"`{text}` updates the network that it belongs to")
    return leaf is not None


def _as_tensor(vm: Machine, receiver: Unknown, name: str, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    if (
        name == "backward"
        and any(isinstance(value, Tensor) for value in arguments.positional[:1])
        and not receiver.sources
    ):
        # `accelerator.backward(loss)` and its like.
        return gradients.backward(vm, Arguments(arguments.positional[:1], arguments.keywords))
    if name == "backward" and not receiver.is_plain and "torch" in vm.frame.source.text:
        return gradients.backward(vm, arguments.after(receiver))
    if name == "detach":
        return tensors.detached(vm, operations.unknown_tensor(autograd, receiver))
    if name in _GIVES_DATA:
        return datum(receiver.sources)
    takes_objects = name != "to" and any(type(value) not in CONSTANTS for value in arguments.values())
    return (
        receiver if name in _RETURNS_ITSELF and not (receiver.sources or receiver.is_plain or takes_objects) else ABSENT
    )


def call_unknown(vm: Machine, callee: Unknown, arguments: Arguments) -> Value:
    receiver, name = callee.parent, callee.name
    if callee.hidden_state is not None:
        return _forward(vm, callee, arguments)
    if type(receiver) is Instance and name in modules.MODULE_METHODS and is_module(receiver):
        return calls.call(vm, Bound(modules.MODULE_METHODS[name], receiver), arguments)
    if type(receiver) is Unknown and name in _QUESTIONS and not arguments.values():
        question = ("asked", name, receiver.version)
        if question not in receiver.derived:
            is_number = name == "item"
            receiver.derived[question] = (
                datum(receiver.sources) if is_number else calls.call_unseen(vm, callee, arguments)
            )
        return receiver.derived[question]
    if type(receiver) is Unknown and name:
        for meaning in (_as_network, _as_tensor):
            result = meaning(vm, receiver, name, arguments)
            if result is not ABSENT:
                return result
        if name in _CHANGES_TRAINING and not arguments.positional and _as_optimizer(vm, receiver, name):
            return None
    if isinstance(receiver, Tensor):
        vm.escape(receiver)
    return calls.call_unseen(vm, callee, arguments)

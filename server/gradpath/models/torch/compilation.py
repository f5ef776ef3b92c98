"""`torch.compile`, whose results share one backward function."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.objects import MODULE, is_module
from gradpath.domain.guards import NEVER
from gradpath.domain.values import Arguments, Dict, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native, autograd_of, flag
from gradpath.models.operands import operand

_OPTIMIZED = "torch._dynamo.OptimizedModule"
_ONE_GRAPH = "`torch.compile` traces the call without a graph break, and so makes one node of it"


def run_compiled(function: Value, vm: Machine, arguments: Arguments) -> Value:
    """A backward through any result frees what all of them need."""
    autograd, site, start, first = autograd_of(vm), vm.site(), vm.tick(), len(autograd_of(vm).nodes)
    result = api.call(vm, function, arguments)
    returned = List(vm, vm.contents(result)) if type(result) is Dict else result
    found = operand(autograd, returned) if type(returned) is List else ()
    outputs = {tensor.node for _, tensor in found if tensor.node.time > start and tensor.node.attached}
    frees = vm.logic.any_of(node.frees for node in autograd.nodes[first:]) if len(outputs) > 1 else NEVER
    if frees:
        whole = autograd.node("compile")
        whole.site, whole.time, whole.frees, whole.assumption = site, start, frees, _ONE_GRAPH
        for node in outputs:
            node.compiled_into = whole
            whole.reach |= node.reach
    return result


def _compile(vm: Machine, arguments: Arguments) -> Value:
    subject = arguments.get(0, "model")
    if subject is None:
        return Native(lambda vm, given: _compile(vm, arguments.replace(given.positional)), whole=True)
    records_as_usual = arguments.get(None, "backend") == "eager" or flag(vm, arguments, None, "disable")
    if records_as_usual or type(subject) is Unknown:
        return subject
    if not is_module(subject):
        return Native(partial(run_compiled, subject), method=True, whole=True)
    wrapper = api.instantiate(vm, _OPTIMIZED)
    wrapper.attrs["_orig_mod"] = subject
    return wrapper


def _original(vm: Machine, wrapper: Instance) -> Value:
    return vm.read(wrapper.attrs.get("_orig_mod"))


def _get(vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    return api.get_attribute(vm, _original(vm, wrapper), name) if isinstance(name, str) else Unknown()


def _set(vm: Machine, wrapper: Instance, arguments: Arguments) -> None:
    if isinstance(name := arguments.get(0), str):
        api.set_attribute(vm, _original(vm, wrapper), name, arguments.get(1))


api.define("torch", "compile", _compile)
api.define_class(
    _OPTIMIZED,
    {
        "forward": lambda vm, wrapper, given: run_compiled(_original(vm, wrapper), vm, given),
        "__getattr__": _get,
        "__setattr__": _set,
    },
    MODULE,
)

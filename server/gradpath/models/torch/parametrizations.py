"""Weights that a module computes from its real parameters.

`spectral_norm`, `weight_norm` and `prune` set the attribute before each call, so it keeps the last call's graph.
Those of `nn.utils.parametrize` make it a property, which computes it at each read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE, is_module
from gradpath.autograd.types import UNKNOWN_TYPE
from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Consumer,
    Descriptor,
    Dict,
    Instance,
    List,
    Unknown,
    Value,
    boolean,
)
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native, autograd_of, flag
from gradpath.models.operands import operand
from gradpath.models.tables import Behaviour
from gradpath.models.torch import containers, modules
from gradpath.models.torch.call import Call
from gradpath.models.torch.modes import no_grad

_PACKAGE = "torch.nn.utils"
_LIST = f"{_PACKAGE}.parametrize.ParametrizationList"
_SAVES_SOURCES = frozenset({"spectral_norm", "weight_norm"})
"""The others save only copies and masks."""
_Change = Callable[[Machine, Instance, str, Tensor, Arguments], None]


def _computed(vm: Machine, op: str, sources: Sequence[Value]) -> Tensor:
    autograd = autograd_of(vm)
    behaviour = Behaviour(attached=(True,), saves_state=("source",) if op in _SAVES_SOURCES else (), frees=True)
    operands = [operand(autograd, source, depth=0) for source in sources]
    call = Call(autograd, op, operands, lambda _: behaviour, ["source"] * len(sources))
    return call.output(0, sources[-1].type if isinstance(sources[-1], Tensor) else UNKNOWN_TYPE)


def _magnitude(vm: Machine, owner: Instance, name: str, weight: Tensor) -> Value:
    """The second parameter that weight norm splits off."""
    parameter = api.call_library(vm, "torch.nn.Parameter", autograd_of(vm).constant(weight.type._replace(axes=None)))
    if isinstance(parameter, Tensor) and parameter.node.leaf is not None:
        parameter.node.leaf.owner, parameter.node.leaf.name = owner, name
    return parameter


def _changing(change: _Change, default: str | None = "weight") -> api.Run:
    """A function of a module and the name of one of its tensors, which gives the module back."""

    def run(vm: Machine, arguments: Arguments) -> Value:
        module = arguments.get(0, "module")
        name = arguments.get(1, "name", arguments.get(None, "tensor_name", default))
        weight = api.get_attribute(vm, module, name) if isinstance(name, str) else None
        if is_module(module) and isinstance(name, str) and isinstance(weight, Tensor):
            change(vm, module, name, weight, arguments)
        else:
            vm.escape(module)
        return module

    return run


def _by_hook(op: str, vm: Machine, module: Instance, name: str, weight: Tensor, arguments: Arguments) -> None:
    state = modules.state_of(module)
    if name in state.computed:
        return
    sources: dict[str, Value] = {f"{name}_orig": weight}
    if op == "weight_norm":
        sources = {f"{name}_g": _magnitude(vm, module, f"{name}_g", weight), f"{name}_v": weight}

    def compute(vm: Machine, given: Arguments) -> None:
        this = given.get(0)
        api.set_attribute(vm, this, name, _computed(vm, op, [api.get_attribute(vm, this, each) for each in sources]))

    for each, source in sources.items():
        api.set_own_attribute(vm, module, each, source)
    state.computed[name] = tuple(sources)
    state.before_forward.add(vm, Native(compute, whole=True, name=name))
    if op == "spectral_norm":
        api.set_own_attribute(vm, module, name, api.get_attribute(vm, weight, "data"))
    else:
        compute(vm, Arguments([module]))


def _remove_hook(is_kept: bool, vm: Machine, module: Instance, name: str, weight: Tensor, given: Arguments) -> None:
    """Pruning gives its parameter back. The norms make a new one, which no optimizer has."""
    state = modules.state_of(module)
    sources = [vm.read(module.attrs.pop(each, None)) for each in state.computed.pop(name, ())]
    for hook in state.before_forward:
        if type(hook.function) is Native and hook.function.name == name:
            state.before_forward.remove(vm, hook)
    if sources:
        restored = sources[0] if is_kept else api.call_library(vm, "torch.nn.Parameter", weight)
        api.set_own_attribute(vm, module, name, restored)


def _prune_all(vm: Machine, arguments: Arguments) -> None:
    prune = _changing(partial(_by_hook, "prune"), None)
    for guard, pair in api.elements(vm, api.collect(vm, arguments.get(0, "parameters"))):
        vm.under(guard, partial(prune, vm, api.spread(vm, pair)))


def _lists(vm: Machine, module: Value) -> Dict | None:
    held = vm.read(module.attrs.get("parametrizations")) if type(module) is Instance else None
    return held.payload if type(held) is Instance and type(held.payload) is Dict else None


def _list_for(vm: Machine, module: Value, name: Value) -> Instance | None:
    lists = _lists(vm, module)
    found = api.dict_find(vm, lists, name)[1] if lists is not None else None
    return found if type(found) is Instance else None


class _Cache(Model):
    """Inside `parametrize.cached()`, each weight is computed once."""

    def __init__(self) -> None:
        self.depth = 0
        self.weights: dict[Instance, Value] = {}

    def within(self, vm: Machine, body: Consumer) -> None:
        self.depth += 1
        body(None)
        self.depth -= 1
        if not self.depth:
            self.weights.clear()


@api.per_run
def _cache(vm: Machine) -> _Cache:
    return _Cache()


def _read(name: str, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    steps = _list_for(vm, module, name)
    if steps is None:
        return Unknown()
    cache = _cache(vm)
    if not cache.depth:
        return api.call(vm, steps, Arguments())
    if steps not in cache.weights:
        cache.weights[steps] = api.call(vm, steps, Arguments())
    return cache.weights[steps]


def _assign(name: str, vm: Machine, module: Instance, arguments: Arguments) -> None:
    steps = _list_for(vm, module, name)
    for _, _, original in modules.named_tensors(vm, steps, recurse=False) if steps else []:
        api.set_attribute(vm, original, "data", arguments.get(0))


def _evaluate(vm: Machine, steps: Instance, arguments: Arguments) -> Value:
    originals = [vm.read(content) for name, content in steps.attrs.items() if name.startswith("original")]
    return containers.in_sequence(vm, steps.payload, originals[0] if len(originals) == 1 else List(vm, originals))


def _parametrize(vm: Machine, module: Instance, name: str, step: Value, originals: dict[str, Value]) -> None:
    steps = _list_for(vm, module, name)
    if steps is None:
        steps = api.instantiate(vm, _LIST)
        steps.payload = List(vm, [])
        steps.attrs.update(originals)
        if _lists(vm, module) is None:
            module.attrs["parametrizations"] = api.call_library(vm, "torch.nn.ModuleDict")
        api.set_item(vm, _lists(vm, module), name, steps)
        module.attrs.pop(name, None)
        getter, setter = (Native(api.method(partial(each, name)).run) for each in (_read, _assign))
        base = module.cls
        module.cls = Class(base.name, [base], {name: Descriptor("property", getter, setter)})
        module.cls.node, module.cls.frame = base.node, base.frame
    api.call_method(vm, steps.payload, "append", step)


def _built_in(op: str, vm: Machine, module: Instance, name: str, weight: Tensor, arguments: Arguments) -> None:
    def step(vm: Machine, given: Arguments) -> Value:
        source = given.get(0)
        return _computed(vm, op, vm.contents(source) if type(source) is List else [source])

    originals: dict[str, Value] = {"original": weight}
    if op == "weight_norm" and _list_for(vm, module, name) is None:
        originals = {"original0": _magnitude(vm, module, "original0", weight), "original1": weight}
    _parametrize(vm, module, name, Native(step), originals)


def _register(vm: Machine, module: Instance, name: str, weight: Tensor, arguments: Arguments) -> None:
    step = arguments.get(2, "parametrization")
    if type(step) is Instance and step.cls.find("right_inverse") is not ABSENT:
        parts = no_grad(vm).run(vm, lambda: api.call_method(vm, step, "right_inverse", weight))
        if type(parts) is List:
            originals = [api.call_library(vm, "torch.nn.Parameter", part) for part in vm.contents(parts)]
            spread = Native(lambda vm, given: api.call(vm, step, api.spread(vm, given.get(0))))
            named = {f"original{index}": each for index, each in enumerate(originals)}
            _parametrize(vm, module, name, spread, {**named, "0": step})
            return
    _parametrize(vm, module, name, step, {"original": weight})


def _unregister(vm: Machine, module: Instance, name: str, weight: Tensor, arguments: Arguments) -> None:
    steps = _list_for(vm, module, name)
    if steps is None:
        return
    original = vm.read(steps.attrs.get("original"))
    if original is None:
        original = api.call_library(vm, "torch.nn.Parameter", weight)
    elif flag(vm, arguments, 2, "leave_parametrized", True) == ALWAYS:
        api.set_attribute(vm, original, "data", weight)
    api.call_method(vm, _lists(vm, module), "pop", name)
    base = module.cls
    module.cls = Class(base.name, [base], {name: None})
    module.cls.node, module.cls.frame = base.node, base.frame
    module.attrs[name] = original


def _is_parametrized(vm: Machine, arguments: Arguments) -> Value:
    module, name = arguments.get(0, "module"), arguments.get(1, "tensor_name")
    return boolean(api.truth(vm, _lists(vm, module))) if name is None else _list_for(vm, module, name) is not None


for _op in ("spectral_norm", "weight_norm"):
    api.define(_PACKAGE, _op, _changing(partial(_by_hook, _op)))
    api.define(_PACKAGE, f"remove_{_op}", _changing(partial(_remove_hook, False)))
for _op in ("spectral_norm", "weight_norm", "orthogonal"):
    api.define(f"{_PACKAGE}.parametrizations", _op, _changing(partial(_built_in, _op)))
api.define(
    f"{_PACKAGE}.prune",
    "identity random_unstructured l1_unstructured random_structured ln_structured custom_from_mask",
    _changing(partial(_by_hook, "prune"), None),
)
api.define(f"{_PACKAGE}.prune", "global_unstructured", _prune_all)
api.define(f"{_PACKAGE}.prune", "remove", _changing(partial(_remove_hook, True), None))
api.define(f"{_PACKAGE}.parametrize", "register_parametrization", _changing(_register, None))
api.define(f"{_PACKAGE}.parametrize", "remove_parametrizations", _changing(_unregister, None))
api.define(f"{_PACKAGE}.parametrize", "is_parametrized", _is_parametrized)
api.define(f"{_PACKAGE}.parametrize", "cached", lambda vm, _: _cache(vm))
api.define_class(_LIST, {"forward": _evaluate}, MODULE)

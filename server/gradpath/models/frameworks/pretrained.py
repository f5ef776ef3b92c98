"""Networks that are downloaded or loaded. Each is a module whose layers cannot be seen."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import partial

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import MODULE
from gradpath.autograd.types import TensorType
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.values import ABSENT, Arguments, Instance, List, Part, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.torch import modules, unseen

_GIVES_TENSOR = "torch.nn.Pretrained"
_GIVES_RECORD = "transformers.Pretrained"
_LAYERS = "layers of its own"
"""The attribute that holds the unseen network. No program can spell it."""
_UNSEEN = "it is part of a pretrained network"
_DESCRIPTIONS = ("config", "device", "dtype")
_BUILDER = re.compile(r"(?!get_|list_|feature_|optical_)[a-z]+[\d_]\w*|alexnet|googlenet|get_model")
_NETWORK_CLASS = re.compile(r"[A-Z]\w*(Model|For[A-Z]\w+)|AutoModel\w*|Autoencoder\w*")


class _Record(Model):
    """The named results of one forward pass, such as `.loss` and `.logits`."""

    def __init__(self, whole: Tensor) -> None:
        self._whole = whole
        self._fields: dict[Hashable, Tensor] = {}

    def item(self, vm: Machine, key: Value) -> Value:
        hashed, autograd = api.key_of(key), api.autograd_of(vm)
        if hashed not in self._fields:
            # Made now, but the graph is that of the forward pass, whatever the grad mode has become.
            node = autograd.node("output", autograd.edges(self._whole, ALWAYS))
            node.site, node.opaque, node.cut = self._whole.node.site, self._whole.node.opaque, self._whole.node.cut
            field = self._fields[hashed] = autograd.tensor(node, TensorType(() if hashed == "loss" else None))
            field.dense, field.storage.inference = False, self._whole.storage.inference
        return self._fields[hashed]

    def attribute(self, vm: Machine, name: str) -> Value:
        return ABSENT if hasattr(dict, name) or name == "to_tuple" else self.item(vm, name)

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, vm.numbers.symbol(1), partial(self.item, vm))]

    def provenance(self) -> tuple[Node, ...]:
        return self._whole.provenance()

    def stored(self, vm: Machine, holder: Value) -> None:
        vm.note_store(self._whole, holder)

    def escape(self, vm: Machine) -> None:
        vm.escape(self._whole)


def _forward(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """A layer that the program has put in, such as a new head, takes part too."""
    autograd = api.autograd_of(vm)
    own = [(guard, leaf) for guard, leaf in modules.leaves(vm, module) if not leaf.presumed]
    added = List(vm, [api.guarded(vm, leaf.tensor, guard) for guard, leaf in own])
    result = api.call(vm, api.get_attribute(vm, module, _LAYERS), Arguments([*arguments.values(), added]))
    if isinstance(result, Tensor) and vm.restrict(autograd.enabled):
        # One leaf stands for all the weights, so its being frozen does not show that they all are.
        result.node.opaque = result.node.opaque or ("" if result.node.attached == ALWAYS else _UNSEEN)
    return result


def _forward_to_record(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    result = _forward(vm, module, arguments)
    return _Record(result) if isinstance(result, Tensor) else result


@api.per_run
def _member(vm: Machine, layers: Unknown, name: str) -> Unknown:
    return Unknown(_UNSEEN, Basis.UNSEEN, is_plain=name in _DESCRIPTIONS)


def _part(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """The program reaches inside, where it can freeze or step weights without our seeing which."""
    layers, name = vm.read(module.attrs.get(_LAYERS)), arguments.get(0)
    if type(layers) is not Unknown or not isinstance(name, str):
        return Unknown(_UNSEEN, Basis.UNSEEN)
    if name not in _DESCRIPTIONS:
        vm.escape(unseen.network(vm, layers).tensor)
    return _member(vm, layers, name)


def _listing(name: str, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    return _part(vm, module, Arguments([name]))


def _load(class_name: str, vm: Machine, arguments: Arguments) -> Value:
    module, layers = api.instantiate(vm, class_name), Unknown(_UNSEEN)
    module.attrs[_LAYERS] = layers
    unseen.network(vm, layers).owner = module
    vm.counts.built += 1
    return module


def _vision_builder(name: str, find: api.Find) -> Value:
    return Native(partial(_load, _GIVES_TENSOR), whole=True) if _BUILDER.fullmatch(name) else ABSENT


def _network_class(name: str, find: api.Find) -> Value:
    """The class itself stays unknown, so that a subclass of it has a base that cannot be seen."""
    if not _NETWORK_CLASS.fullmatch(name):
        return ABSENT
    cls = Unknown(f"`{name}` is not modelled", Basis.UNSEEN)
    cls.attrs["from_pretrained"] = cls.attrs["from_config"] = Native(partial(_load, _GIVES_RECORD), whole=True)
    return cls


_SHARED: dict[str, api.Method] = {
    "__getattr__": _part,
    **{name: partial(_listing, name) for name in ("children", "named_children", "modules", "named_modules")},
}
_RECORD_METHODS: dict[str, api.Method] = {
    "forward": _forward_to_record,
    "generate": lambda vm, module, _: Unknown("it is generated without a graph", is_plain=True),
    "save_pretrained": api.nothing,
}
api.define_class(_GIVES_TENSOR, {**_SHARED, "forward": _forward}, MODULE)
api.define_class(_GIVES_RECORD, _SHARED | _RECORD_METHODS, MODULE)
for _module, _function in (("timm", "create_model"), ("torch.hub", "load"), ("torch.jit", "load")):
    api.define(_module, _function, partial(_load, _GIVES_TENSOR), whole=True)
api.resolve_with("torchvision.models", _vision_builder)
for _module in ("transformers", "diffusers"):
    api.resolve_with(_module, _network_class)

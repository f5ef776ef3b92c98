"""Networks that are downloaded or loaded. Each is a module whose layers cannot be seen."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import partial

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import MODULE
from gradpath.autograd.types import TensorType
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.values import ABSENT, Arguments, Instance, Part, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.dtypes import DTYPES
from gradpath.models.operands import operand, unknown_tensor
from gradpath.models.tables import Behaviour
from gradpath.models.torch import escapes, modules, unseen
from gradpath.models.torch.call import Call

_GIVES_TENSOR = "torch.nn.Pretrained"
_GIVES_RECORD = "transformers.modeling_utils.Pretrained"
_ADAPTED = "peft_config"
_TOKEN = DTYPES["long"]
_UNSEEN = "it is part of a pretrained network"
_DESCRIPTIONS = ("config", "generation_config", "name_or_path", "device", "dtype")
_BUILDER = re.compile(r"(?!get_|list_|feature_|optical_)[a-z]+[\d_]\w*|alexnet|googlenet|get_model")
_NETWORK_CLASS = re.compile(r"[A-Z]\w*Model|Autoencoder\w*")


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
            node.assumption = ""  # What the layers save is assumed, but not that they have weights.
            field = self._fields[hashed] = autograd.tensor(node, TensorType(() if hashed == "loss" else None))
            field.dense, field.storage.inference = False, self._whole.storage.inference
        return self._fields[hashed]

    def attribute(self, vm: Machine, name: str) -> Value:
        return ABSENT if hasattr(dict, name) or name == "to_tuple" else self.item(vm, name)

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, vm.numbers.symbol(1), partial(self.item, vm))]

    def provenance(self) -> tuple[Node, ...]:
        return self._whole.provenance()

    def stored(self, vm: Machine, holder: Value, key: Hashable) -> None:
        vm.note_store(self._whole, holder, key)

    def escape(self, vm: Machine) -> None:
        vm.escape(self._whole)


def _weights(vm: Machine, module: Instance) -> Value:
    return vm.read(module.attrs.get(unseen.ALL_WEIGHTS))


def _through_layers(vm: Machine, module: Instance, inputs: list[Value], saved: Value = None) -> Tensor:
    """A layer that the program has put in, such as a new head, takes part too."""
    autograd = api.autograd_of(vm)
    weights = tuple((guard, leaf.tensor) for guard, leaf in modules.leaves(vm, module))
    # Data are operands too, so that the scores of two batches are not taken for the same.
    inputs = [unknown_tensor(autograd, given) if type(given) is Unknown else given for given in inputs]
    operands = [operand(autograd, saved), weights, *(operand(autograd, given) for given in inputs)]
    flows = tuple(range(len(operands)))
    behaviour = Behaviour(attached=(True,), flows=flows, saves=(0, 1), frees=True, single_node=False)
    call = Call(autograd, "forward", operands, lambda _: behaviour)
    call.node.assumption = "the pretrained network, whose layers cannot be seen, keeps what it needs for backward"
    result = call.output(0)
    result.dense = False
    if vm.restrict(autograd.enabled) and result.node.attached != ALWAYS and _ADAPTED not in module.attrs:
        # One leaf stands for all the weights, so its being frozen does not show that they all are, unless peft did it.
        may_be_frozen = vm.logic.and_not(vm.restrict(autograd.enabled), result.node.attached)
        result.node.opaque = result.node.opaque or (_UNSEEN if may_be_frozen else "")
    return result


def _forward(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    return _through_layers(vm, module, list(arguments.values()))


def _forward_to_record(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """An embedding that is trained saves the tokens. Under an adapter it is frozen."""
    tokens = arguments.get(0, "input_ids")
    is_embedded = isinstance(tokens, Tensor) and tokens.dtype is _TOKEN and _ADAPTED not in module.attrs
    return _Record(_through_layers(vm, module, list(arguments.values()), tokens if is_embedded else None))


def _generate(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    if arguments.get(None, "return_dict_in_generate", False) is not False:
        return Unknown("it is generated without a graph", is_plain=True)
    return api.autograd_of(vm).constant(TensorType(dtype=_TOKEN), op="generate")


@api.per_run
def _member(vm: Machine, module: Instance, name: Value) -> Unknown:
    return Unknown(_UNSEEN, Basis.UNSEEN, is_plain=name in _DESCRIPTIONS)


def _part(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """The program reaches inside, where it can freeze or step weights without our seeing which."""
    name = arguments.get(0)
    part = _member(vm, module, name if isinstance(name, str) else "")
    if name not in _DESCRIPTIONS:
        escapes.take_out(vm, part, _weights(vm, module))
    return part


def _listing(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """Its layers are an unseen object that keeps its weights, so a look at them changes nothing later on."""
    return escapes.call(vm, Unknown(_UNSEEN, Basis.UNSEEN), Arguments([_weights(vm, module)]))


def _initialise(vm: Machine, module: Instance, arguments: Arguments) -> None:
    weights = api.call_library(vm, "torch.nn.Parameter", api.autograd_of(vm).constant())
    api.set_attribute(vm, module, unseen.ALL_WEIGHTS, weights)
    vm.counts.built += 1


def _load(class_name: str, vm: Machine, arguments: Arguments) -> Value:
    return api.call_library(vm, class_name)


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
    "__init__": _initialise,
    "__getattr__": _part,
    "children named_children modules named_modules": _listing,
}
_RECORD_METHODS: dict[str, api.Method] = {
    "forward": _forward_to_record,
    "generate": _generate,
    "save_pretrained": api.nothing,
}
api.define_class(_GIVES_TENSOR, {**_SHARED, "forward": _forward}, MODULE)
api.define_class(_GIVES_RECORD, _SHARED | _RECORD_METHODS, MODULE)
for _module, _function in (("timm", "create_model"), ("torch.hub", "load"), ("torch.jit", "load")):
    api.define(_module, _function, partial(_load, _GIVES_TENSOR), whole=True)
api.resolve_with("torchvision.models", _vision_builder)
api.resolve_with("diffusers", _network_class)

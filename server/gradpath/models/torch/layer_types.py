"""The types of a layer's weights and of its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gradpath.autograd.types import TensorType
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.values import ABSENT, Arguments, Instance, Unknown, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine
from gradpath.models.arguments import Names, describe
from gradpath.models.dtypes import defaults, device_of, dtype_of
from gradpath.models.shape_table import elementwise, layers, table
from gradpath.models.tables import Layer

STAGES = frozenset(
    """_apply_instance_norm _check_input_dim _conv_forward _ff_block _get_no_batch_dim _handle_no_batch_input
    _init_flat_weights _mha_block _output_padding _sa_block _update_flat_weights _weights_have_changed
    check_forward_args check_hidden_size check_input get_expected_cell_size get_expected_hidden_size merge_masks
    permute_hidden""".split()  # noqa: SIM905
)
"""The methods that torch's own `forward`s call. A subclass that has one of its own may take and give other types."""


def weight_types(vm: Machine, layer: Layer, options: Mapping[str, Value], given: Arguments) -> dict[str, TensorType]:
    names = (*layer.parameters, *layer.buffers)
    if not names:
        return {}
    if layer.name == "Linear":
        _note_width(vm, options["in_features"])
    call = shapes.make_call(vm, layer.name, Arguments((), dict(options)))
    # A weight has its outputs first, and a constructor takes them last.
    call.name_of = Names(vm, given, backwards=layer.name != "Embedding")
    dtype = defaults(vm).dtype if options.get("dtype") is None else dtype_of(options["dtype"])
    device = device_of(vm, options.get("device"))._replace(made=call.site)
    is_seen = not given.open and given.entries is None
    return {
        name: TensorType(
            layers.weight_axes(call, name) if is_seen else None,
            "int64" if name == "num_batches_tracked" else dtype,
            device,
            cast=call.site,
        )
        for name in names
    }


@api.per_run
def _input_widths(vm: Machine) -> dict[Unknown, Guard]:
    return {}


def _note_width(vm: Machine, width: Value) -> None:
    if type(width) is Unknown:
        widths = _input_widths(vm)
        widths[width] = vm.logic.or_(widths.get(width, NEVER), vm.path_condition)


def is_input_width(vm: Machine, size: Unknown) -> bool:
    """Whether a linear layer takes this many inputs on every path that leads here."""
    return vm.logic.implies(vm.path_condition, _input_widths(vm).get(size, NEVER))


def result_types(
    vm: Machine, layer: Layer, module: Instance, inputs: Sequence[Value], given: Arguments, training: bool
) -> shapes.Typed:
    call = shapes.make_call(vm, layer.name, Arguments(inputs))
    row = table.find(layer.name)
    if row is not None and row.shape is not elementwise.unchanged:
        names = dict.fromkeys((*layer.arguments, *layer.parameters, *layer.buffers))
        own = {name: describe(vm, vm.read(module.attrs[name])) for name in names if name in module.attrs}
        call.keywords = {**own, **{key: describe(vm, value) for key, value in given.keywords.items()}}
        call.keywords = {**call.keywords, "training": training}
        if module.escaped:
            weights = (each for each in own.values() if isinstance(each, TensorType))
            made = (axis.made for each in weights for axis in each.axes or () if axis.made)
            shapes.replaceable(vm).update(made, filter(None, [call.site]))
    is_redefined = any(module.cls.find(name) is not ABSENT for name in STAGES)
    return shapes.apply(vm, call, is_seen=not (module in _unseen_options(vm) or given.open or is_redefined))


def note_options(vm: Machine, module: Instance, given: Arguments) -> None:
    if given.open or given.entries is not None:
        _unseen_options(vm).add(module)


@api.per_run
def _unseen_options(vm: Machine) -> set[Instance]:
    return set()

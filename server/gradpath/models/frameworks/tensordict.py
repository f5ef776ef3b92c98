"""`TensorDict`: a mapping that holds the very tensors it is given, and applies tensor operations to each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeGuard

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray, is_module
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.integers import Number
from gradpath.domain.values import Arguments, Choice, Dict, Instance, List, Unknown, Value, boolean, datum
from gradpath.models import api, shapes
from gradpath.models.api import Machine, Native
from gradpath.models.torch import modules, operations

_BASE, _CLASS = "tensordict.TensorDictBase", "tensordict.TensorDict"
_SLOTS = "tensors by key"
"""The attribute that holds the mapping, so that whatever walks an instance finds it. No program can spell it."""
_TAKEN_FROM = "module that had them"
_RESHAPES = ("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "expand")
_KEEPS_SHAPE = ("detach", "to", "cpu", "cuda", "float", "double", "half", "contiguous")
_SIZES = frozenset({"batch_size", "shape", "ndim", "ndimension", "batch_dims", "numel", "size", "dim"})
_DESCRIPTIONS = _SIZES | {"device", "names", "get_item_shape", "is_empty", "sorted_keys"}
_NEXT_STEP = "next"
_HANDED_OVER = "code that cannot be seen has had this TensorDict"
_MAX_NESTING = 6


class _Batch(api.State):
    def __init__(self, size: Number) -> None:
        self.size = size


def _is_tensordict(value: Value) -> TypeGuard[Instance]:
    return type(value) is Instance and type(value.attrs.get(_SLOTS)) is Dict


def _new(vm: Machine) -> Instance:
    made = api.instantiate(vm, _CLASS)
    made.attrs[_SLOTS] = Dict(vm)
    return made


def _slots(vm: Machine, this: Instance) -> Dict:
    """Once unseen code has had it, any key may have been added or replaced."""
    slots = this.attrs.get(_SLOTS)
    if type(slots) is Dict and not this.escaped:
        return slots
    unseen = Dict(vm)
    unseen.open = unseen.escaped = True
    return unseen


def _path(key: Value) -> list[str] | None:
    """The names that a key leads through, or None if it is an index into the batch."""
    steps = key.entries if type(key) is List and key.kind == "tuple" else (key,)
    names = [step for step in steps if isinstance(step, str)]
    return names if names and len(names) == len(steps) else None


def _stored(vm: Machine, value: Value, depth: int = _MAX_NESTING) -> Value:
    """What a value becomes when it is stored."""
    if type(value) is Dict and depth:
        nested = _new(vm)
        _merge(vm, nested, value, depth - 1)
        return nested
    if isinstance(value, (int, float, NumpyArray)):
        return api.call_library(vm, "torch.as_tensor", value)
    return value


def _put(vm: Machine, this: Instance, key: Value, value: Value, depth: int = _MAX_NESTING) -> None:
    slots, names = _slots(vm, this), _path(key)
    if slots.escaped or names is None:
        vm.escape(List(vm, [this, value]))
        return
    name, *rest = names
    if rest:
        present, inner = api.dict_find(vm, slots, name)
        if not present:
            inner = _new(vm) if slots.factory is None else _of_data(vm, Arguments())
            api.dict_put(vm, slots, name, inner)
        api.set_item(vm, inner, api.make_tuple(vm, rest), value)
    else:
        api.dict_put(vm, slots, name, vm.each(value, partial(_stored, vm, depth=depth)))


def _merge(vm: Machine, this: Instance, source: Value, depth: int = _MAX_NESTING) -> None:
    mapping = _slots(vm, source) if _is_tensordict(source) else source
    if type(mapping) is not Dict or mapping.open:
        vm.escape(List(vm, [this, source]))
        return
    for guard, key, value in api.dict_items(vm, mapping):
        present, old = api.dict_find(vm, _slots(vm, this), key)
        if present == ALWAYS and depth and _is_tensordict(old) and (_is_tensordict(value) or type(value) is Dict):
            vm.under(guard, partial(_merge, vm, old, value, depth - 1))
        else:
            vm.under(guard, partial(_put, vm, this, key, value, depth))


def _initialise(vm: Machine, this: Instance, arguments: Arguments) -> None:
    this.attrs[_SLOTS] = Dict(vm)
    options = ("source", "batch_size", "device", "names", "non_blocking", "lock")
    named = Dict(vm, {key: value for key, value in arguments.keywords.items() if key not in options})
    source = arguments.get(0, "source")
    vm.each(named if source is None else source, partial(_merge, vm, this))
    if (device := arguments.get(2, "device")) is not None:
        moved = _each_tensor("to", vm, this, Arguments((), {"device": device}))
        this.attrs[_SLOTS] = _slots(vm, moved if _is_tensordict(moved) else this)


def _mapped(vm: Machine, this: Instance, change: Callable[[Value], Value], depth: int = _MAX_NESTING) -> Value:
    slots, result = _slots(vm, this), _new(vm)
    if slots.escaped or not depth:
        return Unknown(_HANDED_OVER)
    _slots(vm, result).factory = slots.factory

    def changed(value: Value) -> Value:
        return _mapped(vm, value, change, depth - 1) if _is_tensordict(value) else change(value)

    def carry(key: Value, value: Value) -> None:
        api.dict_put(vm, _slots(vm, result), key, vm.each(value, changed))

    for guard, key, value in api.dict_items(vm, slots):
        vm.under(guard, partial(carry, key, value))
    return result


def _of_unknown_shape(value: Value) -> Value:
    """Axes and indices count through the batch only, so the shape that the tensor's own rule gives is wrong."""
    arms = value.arms if isinstance(value, (Choice, Tensor)) else ()
    for tensor in [value, *(arm for _, arm in arms)]:
        if isinstance(tensor, Tensor):
            shapes.forget_axes(tensor)
    return value


def _each_tensor(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    def change(value: Value) -> Value:
        result = api.call(vm, api.get_attribute(vm, value, name), arguments)
        return _of_unknown_shape(result) if name in _RESHAPES else result

    return _mapped(vm, this, change)


def _shallow_copy(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    return _mapped(vm, this, lambda value: value)


def _clone(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    deep = api.flag(vm, arguments, 0, "recurse", True)
    return _each_tensor("clone", vm, this, Arguments()) if deep else _shallow_copy(vm, this, arguments)


def _item(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    key = arguments.get(0, "key")
    names = _path(key)
    if names is not None:
        slots = _slots(vm, this)
        if slots.factory is not None and not api.dict_find(vm, slots, names[0])[0]:
            is_nested = len(names) > 1 or names[0] == _NEXT_STEP
            entry = _of_data(vm, Arguments()) if is_nested else api.call(vm, slots.factory, Arguments())
            api.dict_put(vm, slots, names[0], entry)
        found = api.get_item(vm, slots, names[0])
        return api.get_item(vm, found, api.make_tuple(vm, names[1:])) if names[1:] else found
    if _may_be_name(key):
        vm.escape(this)
    return _mapped(vm, this, lambda value: _of_unknown_shape(api.get_item(vm, value, key)))


def _may_be_name(key: Value) -> bool:
    if type(key) is List:
        return any(isinstance(step, str) for step in key.entries)
    return type(key) is Unknown and key.number is None and key.draw is None and key.formula is None


def _set_item(vm: Machine, this: Instance, arguments: Arguments) -> None:
    key, value = arguments.get(0), arguments.get(1)
    if _path(key) is not None or _may_be_name(key):
        _put(vm, this, key, value)
    else:
        _write_into(vm, this, _stored(vm, value), key)


def _write_into(vm: Machine, this: Instance, source: Value, index: Value, depth: int = _MAX_NESTING) -> None:
    """Write in place. A key that is missing gets zeros first."""
    if not _is_tensordict(source) or source.escaped or this.escaped or not depth:
        vm.escape(List(vm, [this, source]))
        return

    def write(key: Value, value: Value) -> None:
        present, target = api.dict_find(vm, _slots(vm, this), key)
        if not present:
            target = _new(vm) if _is_tensordict(value) else api.autograd_of(vm).constant(op="zeros")
            api.dict_put(vm, _slots(vm, this), key, target)
        if _is_tensordict(target):
            _write_into(vm, target, value, index, depth - 1)
        else:
            api.set_item(vm, target, index, value)

    for guard, key, value in api.dict_items(vm, _slots(vm, source)):
        vm.under(guard, partial(write, key, value))


def _contains(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    key = arguments.get(0, "key")
    if not isinstance(key, str) or _slots(vm, this).factory is not None:
        return boolean(vm.decide(Basis.UNSEEN))
    return boolean(api.contains(vm, _slots(vm, this), key))


def _get(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    if isinstance(key := arguments.get(0, "key"), str) and _slots(vm, this).factory is None:
        return api.call_method(vm, _slots(vm, this), "get", key, arguments.get(1, "default"))
    return _item(vm, this, arguments)


def _set(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    key, value = arguments.get(0, "key"), arguments.get(1, "item")
    if api.flag(vm, arguments, 2, "inplace"):
        return _update_in_place(vm, this, Arguments([Dict(vm, {key if isinstance(key, str) else Unknown(): value})]))
    _put(vm, this, key, value)
    return this


def _update(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    if len(arguments.values()) > 1:
        vm.escape(List(vm, [this, *arguments.values()]))
    else:
        vm.each(arguments.get(0, "input_dict_or_td"), partial(_merge, vm, this))
    return this


def _update_in_place(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    _write_into(vm, this, _stored(vm, arguments.get(0)), ...)
    return this


def _choose(keep: bool, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    has_plain_keys = all(isinstance(key, str) for key in arguments.positional)
    if arguments.open or api.flag(vm, arguments, None, "inplace") or not has_plain_keys:
        vm.escape(this)
    result = _shallow_copy(vm, this, arguments)
    if _is_tensordict(result):
        slots = _slots(vm, result)
        slots.slots = {key: held for key, held in slots.slots.items() if (key in arguments.positional) == keep}
    return result


def _as_mapping(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    """Nested keys, and the options that list them, are not followed."""
    given = arguments.values()
    is_by_name = name in ("pop", "__delitem__") and bool(given) and isinstance(given[0], str)
    if not is_by_name and (given or _slots(vm, this).factory is not None):
        vm.escape(this)
    return api.call_method(vm, _slots(vm, this), "pop" if name == "__delitem__" else name, *given)


def _length(vm: Machine, this: Instance, arguments: Arguments) -> Number:
    batch = this.state = this.state_as(_Batch) or _Batch(vm.numbers.symbol(1))
    return batch.size


def _rows(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    return api.stream(_length(vm, this, arguments), lambda row: _item(vm, this, Arguments([row])))


@api.per_run
def _description(vm: Machine, this: Instance, name: Value) -> Unknown:
    return datum()


def _other(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    if name == "data":
        return _mapped(vm, this, lambda value: api.get_attribute(vm, value, "data"))
    if name in _DESCRIPTIONS:
        return _description(vm, this, name)
    vm.escape(this)
    return Unknown(f"`TensorDict.{name!s}` is not modelled")


def _holds_tensordicts(vm: Machine, value: Value) -> bool:
    held = vm.contents(value) if type(value) in (List, Choice) else [value]
    return any(_is_tensordict(arm) for each in held for arm in (vm.contents(each) if type(each) is Choice else [each]))


def _joined(name: str, vm: Machine, items: List, depth: int = _MAX_NESTING) -> Value:
    members = [value for _, value in api.elements(vm, items)]
    seen = [each for each in members if _is_tensordict(each) and not each.escaped]
    if not seen or len(seen) < len(members) or not depth:
        vm.escape(items)
        return Unknown("it joins TensorDicts that cannot all be seen")

    def cell(key: Value, member: Value) -> Value:
        return _item(vm, member, Arguments([key])) if _is_tensordict(member) else member

    result = _new(vm)
    _slots(vm, result).factory = _slots(vm, seen[0]).factory
    for _, key, sample in api.dict_items(vm, _slots(vm, seen[0])):
        values = List(vm, api.changed_entries(vm, items, partial(cell, key)))
        if _is_tensordict(sample):
            joined = _joined(name, vm, values, depth - 1)
        else:
            joined = _of_unknown_shape(operations.apply(vm, name, Arguments([values])))
        api.dict_put(vm, _slots(vm, result), key, joined)
    return result


def _torch_function(name: str, vm: Machine, arguments: Arguments) -> Value:
    """A function of torch's that also takes TensorDicts."""
    subject = arguments.get(1 if name == "where" else 0, "tensors")
    if not _holds_tensordicts(vm, subject):
        return operations.apply(vm, name, arguments)
    if type(subject) is List:
        return _joined(name, vm, subject)
    return api.call(vm, api.get_attribute(vm, subject, name), arguments.rest())


def _from_module(vm: Machine, arguments: Arguments) -> Value:
    module, result = arguments.get(0, "module"), _new(vm)
    if not is_module(module):
        return api.call_unseen(vm, Unknown("its module cannot be seen"), arguments)
    for guard, name, tensor in modules.named_tensors(vm, module, buffers=True):
        vm.under(guard, partial(_put, vm, result, api.make_tuple(vm, name.split(".")), tensor))
    is_wrapped = api.flag(vm, arguments, 1, "as_module")
    return api.call_library(vm, "tensordict.TensorDictParams", result) if is_wrapped else result


def _to_module(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    """Put the tensors in the place of the module's. The result has those, and as a context it puts them back."""
    module, replaced = arguments.get(0, "module"), _new(vm)
    if this.escaped or not is_module(module) or api.flag(vm, arguments, None, "inplace"):
        return api.call_unseen(vm, Unknown("the weights that it puts in cannot be seen"), arguments.after(this))
    held = {name: value for _, name, value in modules.members(vm, module)}
    for _, name, value in api.dict_items(vm, _slots(vm, this)):
        if not isinstance(name, str) or name not in held:
            vm.escape(module)
        elif _is_tensordict(value):
            _put(vm, replaced, name, _to_module(vm, value, Arguments([held[name]])))
        else:
            _put(vm, replaced, name, held[name])
            api.set_own_attribute(vm, module, name, value)
    replaced.attrs[_TAKEN_FROM] = module
    return replaced


def _exit(vm: Machine, this: Instance, arguments: Arguments) -> None:
    if _TAKEN_FROM in this.attrs:
        _to_module(vm, this, Arguments([vm.read(this.attrs[_TAKEN_FROM])]))


def _of_data(vm: Machine, arguments: Arguments) -> Value:
    """A batch from an environment or a buffer: under any key that nothing has set, it has data."""
    made = _new(vm)
    is_plain = arguments.get(None, "is_plain", True) is True
    _slots(vm, made).factory = Native(api.plain_data if is_plain else lambda vm, _: Unknown(_HANDED_OVER))
    return made


def _entries(vm: Machine, arguments: Arguments) -> Value:
    """The pairs of key and value that are set, without the data that a batch may also have."""
    this = arguments.get(0)
    if not _is_tensordict(this) or this.escaped:
        return Unknown(_HANDED_OVER)
    return api.call_method(vm, _slots(vm, this), "items")


_METHODS: dict[str, api.Method] = {
    "__init__": _initialise,
    "__getitem__": _item,
    "__setitem__": _set_item,
    "__contains__": _contains,
    "__len__": _length,
    "__iter__": _rows,
    "__getattr__": _other,
    "get": _get,
    "set": _set,
    "update": _update,
    "update_ copy_": _update_in_place,
    "clone": _clone,
    "to_tensordict": lambda vm, this, _: _clone(vm, this, Arguments()),
    "copy": _shallow_copy,
    "to_module": _to_module,
    "__enter__": lambda vm, this, _: this,
    "__exit__": _exit,
    "select": partial(_choose, True),
    "exclude": partial(_choose, False),
    **{name: partial(_each_tensor, name) for name in (*_RESHAPES, *_KEEPS_SHAPE)},
    **{name: partial(_as_mapping, name) for name in ("keys", "values", "items", "pop", "__delitem__")},
}
api.define_class(_BASE, _METHODS, from_module=Native(_from_module))
api.alias("tensordict.tensordict", "tensordict")
api.define("tensordict", "from_module", _from_module)
api.define("tensordict", "_of_data", _of_data)
api.define("tensordict", "_entries", _entries)
for _name in ("stack", "cat", "clone", "squeeze", "unsqueeze", "permute", "split", "unbind", "gather", "where"):
    api.define("torch", _name, partial(_torch_function, _name), whole=True)

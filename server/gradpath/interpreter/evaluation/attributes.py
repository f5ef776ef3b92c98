"""Reading and writing attributes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, certainly
from gradpath.domain.integers import SymInt
from gradpath.domain.sites import Module
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Bound,
    Choice,
    Class,
    Content,
    Descriptor,
    Dict,
    Function,
    Instance,
    Layered,
    List,
    Truth,
    Unknown,
    Value,
    datum,
    is_structural,
    sources_of,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, elements, lists
from gradpath.interpreter.evaluation import calls, imports, methods, statements
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Model, Native


class Super(Model):
    def __init__(self, owner: Class, receiver: Value) -> None:
        self._owner, self._receiver = owner, receiver

    def attribute(self, vm: Machine, name: str) -> Value:
        receiver = self._receiver
        cls = receiver if type(receiver) is Class else methods.own_class(receiver) or self._owner
        order = cls.mro[cls.mro.index(self._owner) + 1 :] if self._owner in cls.mro else self._owner.mro[1:]
        for base in order:
            if name in base.attrs:
                return bind(vm, base.attrs[name], receiver, cls, name)
        if type(receiver) is Instance and receiver.payload is not None:
            found = methods.find(receiver.payload, name)
            if found is not ABSENT:
                return found
        if cls.opaque:
            vm.escape(receiver)
            return Unknown(f"the base class of `{cls.name}` cannot be seen")
        default = methods.OBJECT.get(name, methods.NOTHING)
        return default if name == "__new__" else Bound(default, receiver)


class ModuleNames(Model):
    """The result of `globals()`, or the `__dict__` of a module."""

    def __init__(self, module: Module | imports.Library) -> None:
        self._module = module

    def item(self, vm: Machine, key: Value) -> Value:
        if not isinstance(key, str):
            return ABSENT
        module = self._module
        value = get(vm, module, str(key))
        if type(module) is Module and type(value) is Unknown and key not in module.names and not module.stars:
            error = calls.call(vm, vm.host.library("builtins.KeyError"), Arguments())
            if statements.catching(vm, error):
                statements.throw(vm, error)
        return value

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if isinstance(key, str):
            assign(vm, self._module, str(key), value)
        else:
            vm.escape(value)


def bind(vm: Machine, content: Content, receiver: Value, cls: Class, name: str) -> Value:
    """What a class's member gives when it is read from an instance, or from the class if `receiver` is it."""
    member = vm.read(content)
    if type(member) is Function or (type(member) is Native and member.method):
        return member if receiver is cls else Bound(member, receiver)
    if type(member) is not Descriptor:
        return member
    if member.kind == "staticmethod":
        return member.function
    if member.kind == "classmethod":
        return Bound(member.function, cls)
    if receiver is cls:
        return member
    value = calls.call(vm, member.function, Arguments([receiver]))
    if member.kind == "cached_property" and type(receiver) is Instance:
        receiver.attrs[name] = value
    return value


def missing(vm: Machine, instance: Instance, name: str) -> Value:
    """The unknown for an attribute that nothing we saw has set."""
    if name not in instance.missing:
        unknown = instance.missing[name] = Unknown(f"nothing in sight sets `.{name}`", Basis.UNSEEN)
        unknown.parent, unknown.name = instance, name
    return instance.missing[name]


def own(vm: Machine, instance: Instance, name: str) -> Value:
    """An attribute as `object.__getattribute__` finds it, or ABSENT."""
    content = instance.attrs.get(name, ABSENT)
    if content is not ABSENT:
        value = vm.read(content)
        if value is not ABSENT:
            return value
    member = instance.cls.find(name)
    if member is not ABSENT:
        return bind(vm, member, instance, instance.cls, name)
    if name == "__class__":
        return instance.cls
    if name == "__dict__":
        return attribute_dict(vm, instance)
    if name in ("__setattr__", "__getattribute__") and not instance.cls.opaque:
        return Bound(methods.OBJECT[name], instance)
    return ABSENT if instance.payload is None else methods.find(instance.payload, name)


def attribute_dict(vm: Machine, instance: Instance) -> Dict:
    """`instance.__dict__`. The two share one table, so as in Python a key need not be a string."""
    mapping = Dict(vm)
    mapping.slots, mapping.born = cast("dict[Hashable, Content]", instance.attrs), instance.born
    return mapping


def get(vm: Machine, value: Value, name: str) -> Value:
    if type(value) is Instance:
        found = own(vm, value, name)
        if found is ABSENT and value.cls.find("__getattr__") is not ABSENT and name not in value.missing:
            value.missing[name] = Unknown(basis=Basis.UNSEEN)  # Ends the recursion if the hook reads the same name.
            found = calls.call_method(vm, value, "__getattr__", name)
            del value.missing[name]
        return missing(vm, value, name) if found is ABSENT else found
    if isinstance(value, Model):
        found = value.attribute(vm, name)
        if found is ABSENT:
            found = Unknown(f"`.{name}` is not modelled", sources=sources_of([value]))
            found.parent, found.name = value, name
        return found
    if type(value) is Unknown:
        return vm.read(value.attrs[name]) if name in value.attrs else unknowns.attribute(value, name)
    if type(value) is Choice:
        return vm.each(value, lambda arm: ABSENT if arm is None else get(vm, arm, name))
    if type(value) is Module:
        return ModuleNames(value) if name == "__dict__" else imports.member(vm, value, name)
    if type(value) is Class:
        return _of_class(vm, value, name)
    if type(value) is List and value.cls is not None:
        return _of_named_tuple(vm, value, value.cls, name)
    if type(value) is Function:
        return value.name if name in ("__name__", "__qualname__") else vm.read(value.attrs.get(name) or Unknown())
    if type(value) is Descriptor and name == "setter":
        return Native(lambda _, arguments: value._replace(setter=arguments.get(0)))
    if name == "__class__":
        return methods.class_of(vm, value)
    found = methods.find(value, name)
    if found is not ABSENT:
        return found
    if type(value) is Truth or isinstance(value, SymInt):
        return Unknown("it is computed from a value that cannot be seen", Basis.UNSEEN)
    is_constant = type(value) in CONSTANTS and value is not None
    return datum() if is_constant else Unknown(f"`.{name}` was not found", Basis.UNSEEN)


def _of_class(vm: Machine, cls: Class, name: str) -> Value:
    member = cls.find(name)
    if member is not ABSENT:
        return bind(vm, member, cls, cls, name)
    if name in ("__name__", "__qualname__"):
        return cls.name.rpartition(".")[2]
    if name == "__module__" and cls.node is None and "." in cls.name:
        return cls.name.rpartition(".")[0]
    if name == "_fields":
        return lists.make_tuple(vm, cls.fields)
    if name == "_make" and cls.fields:
        return Native(lambda vm, arguments: calls.call(vm, cls, calls.spread(vm, arguments.get(0))))
    if cls.make is not None or (name in methods.OBJECT and not cls.opaque):
        return methods.unbound(name)
    return _missing_member(vm, cls, name)


@per_run
def _missing_member(vm: Machine, cls: Class, name: str) -> Unknown:
    return Unknown(f"`{cls.name}.{name}` was not found", Basis.UNSEEN)


def _of_named_tuple(vm: Machine, items: List, cls: Class, name: str) -> Value:
    if name in cls.fields:
        return elements.element(vm, items, cls.fields.index(name))
    fields = dict(zip(cls.fields, vm.contents(items), strict=False))
    if name == "_replace":

        def replace(vm: Machine, arguments: Arguments) -> Value:
            return lists.like(vm, items, [arguments.keywords.get(field, old) for field, old in fields.items()])

        return Native(replace, whole=True)
    if name == "_asdict":
        return Native(lambda vm, _: Dict(vm, dict(fields.items())))
    member = cls.find(name)
    if member is not ABSENT:
        return bind(vm, member, items, cls, name)
    found = cls if name == "__class__" else methods.find(items, name)
    return _of_class(vm, cls, name) if found is ABSENT else found


def has(vm: Machine, value: Value, name: str) -> Guard:
    """The guard under which `hasattr` is true."""
    if type(value) is Instance:
        if value.cls.find(name) is not ABSENT:
            return ALWAYS
        if name in value.attrs:
            return ALWAYS if value.cls.opaque else vm.restrict(value.set_where.get(name, ALWAYS))
        if value.payload is not None and methods.find(value.payload, name) is not ABSENT:
            return ALWAYS
        hook = value.cls.find("__getattr__")
        if not (value.cls.opaque or value.escaped):
            if hook is ABSENT:
                return NEVER
            if type(hook) is Native and value.structural and type(value.payload) is Dict:
                return vm.restrict(dicts.find(vm, value.payload, name)[0])
        value = missing(vm, value, name)
    elif type(value) in CONSTANTS:
        return certainly(hasattr(value, name))
    elif type(value) is List:
        return certainly(hasattr([], name) or (value.cls is not None and name in (*value.cls.fields, "_fields")))
    elif type(value) is Dict:
        return certainly(hasattr({}, name))
    elif type(value) is not Unknown:
        value = get(vm, value, name)
    if type(value) is not Unknown or name in value.attrs:
        return ALWAYS
    return vm.restrict(unknowns.fact(vm, value, ("has", name), Basis.UNSEEN))


def set_own(vm: Machine, instance: Instance, name: str, value: Value) -> None:
    """Set an attribute as `object.__setattr__` does. ABSENT deletes it."""
    member = instance.cls.find(name)
    if type(member) is Descriptor and member.setter is not None:
        calls.call(vm, member.setter, Arguments([instance, value]))
        return
    if name == "__dict__" and type(source := value.payload if type(value) is Instance else value) is Dict:
        source.slots.update(instance.attrs | source.slots)
        instance.attrs = cast("dict[str, Content]", source.slots)
        return
    vm.note_store(value, instance)
    if not instance.structural and is_structural(value):
        instance.structural = True
    if name in instance.set_where or name not in instance.attrs:
        here = vm.logic.restrict(instance.born, vm.path_condition)
        where = vm.logic.or_(instance.set_where.pop(name, NEVER), here)
        if where != ALWAYS and not vm.logic.is_unwieldy(where):
            instance.set_where[name] = where
    fallback = instance.missing.get(name, ABSENT if type(member) in (Function, Descriptor, Native) else member)
    vm.write(instance.attrs, name, value, instance.born, fallback)


def assign(vm: Machine, target: Value, name: str, value: Value) -> None:
    if type(target) is Instance:
        if target.cls.find("__setattr__") is ABSENT or value is ABSENT:
            set_own(vm, target, name, value)
        else:
            calls.call_method(vm, target, "__setattr__", name, value)
    elif type(target) is Choice:
        vm.each(target, lambda arm: assign(vm, arm, name, value))
    elif type(target) is Unknown:
        vm.note_store(value, target)
        vm.escape(value)
        if name not in target.attrs and vm.path_condition != ALWAYS:
            target.attrs[name] = Layered(vm.path_condition, value, unknowns.attribute(target, name))
        else:
            vm.write(target.attrs, name, value, ALWAYS)
    elif isinstance(target, (Class, Function)):
        vm.write(target.attrs, name, value, ALWAYS)
    elif type(target) is Module:
        vm.write(target.names, name, value, ALWAYS)
    elif isinstance(target, Model):
        target.set_attribute(vm, name, None if value is ABSENT else value)

"""The environments and wrappers of Gym, Gymnasium and EnvPool."""

from __future__ import annotations

from functools import partial

from gradpath.domain.guards import Basis
from gradpath.domain.values import Arguments, Instance, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Library, Machine, Model, Native
from gradpath.models.numpy import arrays

_USES_NUMPY = "the environment computes with NumPy, as those of Gymnasium do"


def _step(vm: Machine, arguments: Arguments) -> Value:
    action = arguments.get(0, "action")
    arrays.refuse_attached(vm, action, "the environment", api.autograd_of(vm).enabled, _USES_NUMPY)
    return api.reads(vm, arguments)


class Environment(Model):
    """An environment, single or vectorised. What it returns is data, and what it describes is fixed."""

    is_data = True

    def __init__(self) -> None:
        self._description = Unknown("it belongs to the environment", Basis.UNSEEN, is_plain=True)

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "step":
            return Native(_step, whole=True)
        if name in ("reset", "render", "close", "seed", "send", "recv"):
            return Native(api.reads, whole=True)
        return self if name in ("unwrapped", "env") else api.unknown_attribute(self._description, name)


class _Wrappers(Model):
    """A module of wrappers. Each gives back an environment."""

    def attribute(self, vm: Machine, name: str) -> Value:
        return self

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        wrapped = api.first(vm, arguments)
        return wrapped if type(wrapped) is Instance else Environment()


def _wrap(vm: Machine, wrapper: Instance, arguments: Arguments) -> None:
    wrapper.attrs["env"] = api.first(vm, arguments)


def _wrapped_attribute(vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    if not isinstance(name, str):
        return Unknown()
    return api.get_attribute(vm, vm.read(wrapper.attrs.get("env", Unknown())), name)


def _delegated(name: str, vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    return api.call(vm, _wrapped_attribute(vm, wrapper, Arguments([name])), arguments)


_WRAPPER: dict[str, api.Method] = {
    "__init__": _wrap,
    "__getattr__": _wrapped_attribute,
    "step": partial(_delegated, "step"),
    "reset": partial(_delegated, "reset"),
}
api.define("gymnasium", "make make_vec", lambda vm, given: Environment(), whole=True)
api.define("envpool", "make", lambda vm, given: Environment(), whole=True)
api.define_class("gymnasium.Env", {"__init__ reset close": api.nothing}, np_random=Library("numpy.random"))
for _name in ("Wrapper", "ObservationWrapper", "ActionWrapper", "RewardWrapper"):
    api.define_class(f"gymnasium.{_name}", _WRAPPER)
for _name in ("gymnasium.wrappers", "gymnasium.vector"):
    api.default(_name, _Wrappers())
api.alias("gymnasium.core", "gymnasium")
api.alias("gym", "gymnasium")

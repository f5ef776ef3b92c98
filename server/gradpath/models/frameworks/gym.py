"""The environments and wrappers of Gym, Gymnasium and EnvPool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import final

from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import CPU, Axes, Axis, AxisKind, DType, TensorType, sizes_differ
from gradpath.domain.guards import Basis
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Arm,
    Instance,
    List,
    ScalarKind,
    Unknown,
    Value,
    datum,
    some,
    sources_of,
)
from gradpath.models import api, shapes
from gradpath.models.api import Library, Machine, Model, Native
from gradpath.models.frameworks import gym_versions, transitions
from gradpath.models.frameworks.gym_spaces import Space, discrete
from gradpath.models.numpy import arrays
from gradpath.models.operands import nodes_of
from gradpath.models.tables import environments
from gradpath.models.torch import layer_types

_USES_NUMPY = "the environment computes with NumPy, as those of Gymnasium do"
_HARMLESS_OPTIONS = frozenset(
    [
        "id",
        "render_mode",
        "max_episode_steps",
        "disable_env_checker",
        "new_step_api",
        "num_envs",
        "vectorization_mode",
        "asynchronous",
        "autoreset",
    ]
)
_KEEP_SPACES = frozenset(
    [
        "RecordEpisodeStatistics",
        "RecordVideo",
        "Monitor",
        "TimeLimit",
        "OrderEnforcing",
        "Autoreset",
        "AutoResetWrapper",
        "ClipAction",
        "RescaleAction",
        "NormalizeReward",
        "TransformReward",
        "ClipReward",
        "HumanRendering",
    ]
)
_KEEP_SHAPES = frozenset({"NormalizeObservation", "RescaleObservation", "FlattenObservation"})


def _description() -> Unknown:
    return Unknown("it belongs to the environment", Basis.UNSEEN, is_plain=True)


@final
@dataclass(eq=False)
class Environment(Model):
    """An environment, single or vectorised. What it returns is data, and what it describes is fixed."""

    description: Unknown
    """Stands for whatever else is read from it."""
    observations: Space | None = None
    actions: Space | None = None
    dtype: DType | None = None
    """That of the observations themselves, which a wrapper may change without saying so."""
    batch: Axes | None = None
    """The axis of the copies in a vectorised one. Empty for one agent on its own, and None if we cannot tell."""

    is_data = True

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "step":
            return Native(lambda vm, given: transitions.marked(vm, self._advance(name, vm, given)), whole=True)
        if name == "reset":
            return Native(partial(self._advance, name), whole=True)
        if name in ("render", "close", "seed", "send", "recv"):
            return Native(api.reads, whole=True)
        if name in ("unwrapped", "env"):
            return self
        own = name.removeprefix("single_") if self.batch else name
        space = {"observation_space": self.observations, "action_space": self.actions}.get(own)
        if space is not None and self.batch and own == name:
            is_box = space.n is None and space.axes is not None
            space = Space((*self.batch, *(space.axes or ())), space.dtype) if is_box else None
        if name == "num_envs" and self.batch:
            return self.batch[0].size
        return space or api.unknown_attribute(self.description, name)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        vm.escape(value)
        if name.endswith("_space") and value not in (self.observations, self.actions):
            self.description, self.observations, self.actions = _description(), None, None

    def join(self, vm: Machine, arms: Sequence[Arm]) -> Value:
        def key(each: Value) -> object:
            return type(each) is Environment and (each.description, each.observations, each.dtype, each.batch)

        return self if all(key(each) == key(self) for _, each in arms) else ABSENT

    def _advance(self, name: str, vm: Machine, arguments: Arguments) -> Value:
        site, sources = vm.site().user(), sources_of(arguments.values())
        if name == "step":
            enabled = api.autograd_of(vm).enabled
            arrays.refuse_attached(vm, arguments.get(0, "action"), "the environment", enabled, _USES_NUMPY)
        is_new = gym_versions.is_new(site.frame.source.tree, site.node)
        if is_new is None or self.batch is None:
            return datum(sources)
        if name == "step" and is_new:
            vm.each(arguments.get(0, "actions"), partial(self._check_actions, vm))
        # Older versions gave 64 bits whatever the space said.
        results = [self._observation(vm, self.dtype if is_new else None)]
        if name == "step":
            kind: ScalarKind = "bool" if self.observations else "number"
            results += [self._each(vm, "number", "float64"), *(self._each(vm, kind, "bool") for _ in range(1 + is_new))]
        for each in results:
            if isinstance(each, (arrays.Array, Unknown)):
                each.sources = nodes_of(*arguments.values())
        info = datum(sources)
        info.is_mapping = True
        return results[0] if name == "reset" and not is_new else api.make_tuple(vm, [*results, info])

    def _each(self, vm: Machine, kind: ScalarKind, dtype: DType) -> Value:
        """One number for each copy."""
        if not self.batch:
            return some(kind)
        return arrays.make(
            vm, TensorType(self.batch, dtype if self.observations else None, CPU, True, vm.site(), vm.site())
        )

    def _observation(self, vm: Machine, dtype: DType | None) -> Value:
        space = self.observations or self._space_by_use(vm)
        return datum() if space is None else space.element(vm, self.batch or (), dtype)

    def _space_by_use(self, vm: Machine) -> Space | None:
        """Observations whose first size is the input width of a linear layer are vectors."""
        space = api.unknown_attribute(self.description, f"{'single_' if self.batch else ''}observation_space")
        width = api.derive(api.unknown_attribute(space, "shape"), ("item", 0))
        if not layer_types.is_input_width(vm, width):
            return None
        return Space((Axis(shapes.sizes_of(vm).answer(width), AxisKind.FEATURES),), None)

    def _check_actions(self, vm: Machine, actions: Value) -> None:
        given = shapes.of_data(vm, actions)
        if self.batch and given.axes and sizes_differ(given.axes[0].size, self.batch[0].size):
            shapes.refuse(vm, Refusal(Problem.SHAPE, "ValueError", "", (given, TensorType(self.batch))))


@api.per_run
def _named(vm: Machine, identifier: Value) -> Environment:
    """What all the environments with one id have in common."""
    if not isinstance(identifier, str):
        return Environment(_description(), batch=())
    known = environments.spaces_of(identifier)
    if known is None:
        return Environment(_description(), batch=() if environments.has_one_agent(identifier) else None)
    width = Axis(known.observations or shapes.sizes_of(vm).fresh(), AxisKind.FEATURES)
    box = Space((Axis(known.actions, AxisKind.FEATURES),), "float32")
    actions = discrete(known.actions) if known.is_discrete else box
    return Environment(_description(), Space((width,), known.dtype), actions, known.dtype, ())


def _make(vm: Machine, arguments: Arguments) -> Environment:
    named = _named(vm, arguments.get(0, "id"))
    if arguments.open or not _HARMLESS_OPTIONS.issuperset(arguments.keywords):
        named = Environment(_description(), batch=named.batch)
    return replace(named)


def _copies(vm: Machine, single: Environment, count: Value) -> Environment:
    axis = shapes.infer(vm, "numpy.zeros", Arguments([api.make_tuple(vm, [count])])).result().axes or ()
    batch = tuple(each._replace(kind=AxisKind.BATCH, name="num_envs") for each in axis)
    dtype = single.observations and single.observations.dtype
    is_known = single.batch == () and batch
    return Environment(_description(), single.observations, single.actions, dtype, batch if is_known else None)


def _make_vector(vm: Machine, arguments: Arguments) -> Value:
    return _copies(vm, _make(vm, arguments), arguments.get(1, "num_envs", 1))


def _vector(vm: Machine, arguments: Arguments) -> Value:
    """`SyncVectorEnv`, whose spaces are those of the environment that its first function makes."""
    makers, node = api.collect(vm, arguments.get(0, "env_fns")), vm.node
    made = next((api.call(vm, maker, Arguments()) for _, maker in api.elements(vm, makers)), None)
    vm.node = node
    inner = made
    while type(inner) is Instance and "env" in inner.attrs and inner.attrs["env"] is not inner:
        inner = vm.read(inner.attrs["env"])
    spaces = [api.get_attribute(vm, made, name) if made else None for name in ("observation_space", "action_space")]
    observations, actions = (each if type(each) is Space else None for each in spaces)
    batch = inner.batch if type(inner) is Environment else () if observations else None
    single = Environment(_description(), observations, actions, None, batch)
    return _copies(vm, single, api.length(vm, makers))


class _Wrappers(Model):
    """A module of wrappers, or one of them. Each gives back an environment."""

    def __init__(self, name: str = "") -> None:
        self._name = name

    def attribute(self, vm: Machine, name: str) -> Value:
        return _wrapper(name, vm.host.library)

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        return vm.each(api.first(vm, arguments), partial(self._around, vm, arguments))

    def _around(self, vm: Machine, arguments: Arguments, wrapped: Value) -> Value:
        if type(wrapped) in (Instance, Environment) and self._name in _KEEP_SPACES:
            return wrapped
        if type(wrapped) is Instance:
            wrapper = api.instantiate(vm, "gymnasium.ObservationWrapper")
            wrapper.attrs.update(env=wrapped, observation_space=_description())
            return wrapper
        if type(wrapped) is not Environment:
            return Environment(_description())
        is_in_place = self._name == "TransformObservation" and arguments.get(2, "observation_space") in (
            None,
            wrapped.observations,
        )
        if (
            (self._name in _KEEP_SHAPES or is_in_place)
            and wrapped.observations
            and len(wrapped.observations.axes or ()) == 1
        ):
            return replace(wrapped, observations=Space(wrapped.observations.axes, None), dtype=None)
        return Environment(_description(), batch=wrapped.batch)


def _wrapper(name: str, find: api.Find) -> Value:
    special = {"SyncVectorEnv": _vector, "AsyncVectorEnv": _vector, "make": _make_vector}
    return Native(special[name], whole=True) if name in special else _Wrappers(name)


def _wrap(vm: Machine, wrapper: Instance, arguments: Arguments) -> None:
    wrapper.attrs["env"] = api.first(vm, arguments)


def _wrapped_attribute(vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    if not isinstance(name, str):
        return Unknown()
    return api.get_attribute(vm, vm.read(wrapper.attrs.get("env", Unknown())), name)


def _delegated(name: str, vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    return api.call(vm, _wrapped_attribute(vm, wrapper, Arguments([name])), arguments)


def _observed(name: str, vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    """An `ObservationWrapper` may make anything of an observation."""

    def replaced(result: Value) -> Value:
        rest = result.elements[1:] if type(result) is List and result.kind == "tuple" else None
        return datum(sources_of([result])) if rest is None else api.make_tuple(vm, [datum(), *rest])

    return vm.each(_delegated(name, vm, wrapper, arguments), replaced)


def _acted(vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    """An `ActionWrapper` hands on what its `action` makes of an action."""
    return _delegated(
        "step", vm, wrapper, Arguments([api.call_method(vm, wrapper, "action", api.first(vm, arguments))])
    )


_WRAPPER: dict[str, api.Method] = {
    "__init__": _wrap,
    "__getattr__": _wrapped_attribute,
    "step": partial(_delegated, "step"),
    "reset": partial(_delegated, "reset"),
}
api.define("gymnasium", "make", _make)
api.define("gymnasium", "make_vec", _make_vector)
api.define("envpool", "make", lambda vm, given: Environment(_description()), whole=True)
api.define_class("gymnasium.Env", {"__init__ reset close": api.nothing}, np_random=Library("numpy.random"))
for _name in ("Wrapper", "RewardWrapper"):
    api.define_class(f"gymnasium.{_name}", _WRAPPER)
api.define_class("gymnasium.ActionWrapper", _WRAPPER | {"step": _acted})
api.define_class(
    "gymnasium.ObservationWrapper", _WRAPPER | {name: partial(_observed, name) for name in ("step", "reset")}
)
for _name in ("gymnasium.wrappers", "gymnasium.vector"):
    api.resolve_with(_name, _wrapper)
    api.default(_name, _Wrappers())
api.alias("gymnasium.core", "gymnasium")
api.alias("gym", "gymnasium")

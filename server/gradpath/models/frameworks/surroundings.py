"""What surrounds training code and takes no part in autograd: environments, loggers, plots and progress bars."""

from __future__ import annotations

from functools import partial

from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.values import Arguments, Class, Instance, Part, Unknown, Value, datum
from gradpath.interpreter import unknowns
from gradpath.interpreter.evaluation import attributes, builtins, calls
from gradpath.interpreter.evaluation.imports import Library
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model, Native
from gradpath.models.numpy import arrays
from gradpath.models.registry import (
    Registry,
    alias,
    autograd_of,
    default,
    define,
    define_class,
    first,
    function,
    nothing,
    provide,
)
from gradpath.models.torch.modules import on_instance


class Observer(Model):
    """A module or object that reads what it is given and keeps none of it, such as a logger."""

    is_data = True

    def attribute(self, vm: Machine, name: str) -> Value:
        return self

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        pass

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        pass

    def item(self, vm: Machine, key: Value) -> Value:
        return self

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        return self

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return datum()

    def scalar(self, vm: Machine) -> Value:
        return Unknown(basis=Basis.UNSEEN, is_plain=True)

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, vm.numbers.symbol(0), lambda _: self)]


class _Plots(Observer):
    """Matplotlib turns what it draws into arrays."""

    def attribute(self, vm: Machine, name: str) -> Value:
        def draw(vm: Machine, arguments: Arguments) -> Value:
            for value in arguments.positional[:2]:
                arrays.refuse_attached(vm, value, f"Matplotlib's `{name}`", autograd_of(vm).enabled)
            return self

        return Native(draw) if name in ("plot", "scatter", "imshow", "hist", "semilogy") else self


class _Progress(iteration.Stream):
    """A progress bar around an iterable."""

    def attribute(self, vm: Machine, name: str) -> Value:
        return Observer()


def _progress(vm: Machine, arguments: Arguments) -> Value:
    iterable = arguments.get(0, "iterable")
    if iterable is None:
        return Observer()
    iterable = iteration.resolve(vm, iterable)
    return iterable if type(iterable) is iteration.Generator else _Progress(iteration.parts(vm, iterable))


def _progress_class(registry: Registry) -> Class:
    cls = builtins.builtin_type("tqdm.tqdm", _progress)
    cls.attrs["write"] = Native(nothing, whole=True)
    return cls


class Environment(Model):
    """A Gym environment, single or vectorised. What it returns is data, and what it describes is fixed."""

    is_data = True

    def __init__(self) -> None:
        self._description = Unknown("it belongs to the environment", Basis.UNSEEN, is_plain=True)

    def attribute(self, vm: Machine, name: str) -> Value:
        if name in ("step", "reset", "render", "close", "seed", "send", "recv"):
            return Native(builtins.reads, whole=True)
        return self if name in ("unwrapped", "env") else unknowns.attribute(self._description, name)


def _wrapper_initialiser(vm: Machine, wrapper: Instance, arguments: Arguments) -> None:
    wrapper.attrs["env"] = first(vm, arguments)


def _wrapped_attribute(vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    return (
        attributes.get(vm, vm.read(wrapper.attrs.get("env", Unknown())), name) if isinstance(name, str) else Unknown()
    )


def _delegated(name: str, vm: Machine, wrapper: Instance, arguments: Arguments) -> Value:
    return calls.call(vm, _wrapped_attribute(vm, wrapper, Arguments([name])), arguments)


class _Wrappers(Model):
    """A module of Gym wrappers. Each gives back an environment."""

    def attribute(self, vm: Machine, name: str) -> Value:
        return self

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        return first(vm, arguments) if type(first(vm, arguments)) is Instance else Environment()


@function("torch", "load")
def _load(vm: Machine, arguments: Arguments) -> Value:
    return Unknown("it is loaded from a file")


define("gymnasium", "make make_vec", lambda vm, given: Environment(), whole=True)
define("envpool", "make", lambda vm, given: Environment(), whole=True)
define_class(
    "gymnasium.Env", {"__init__": nothing, "reset": nothing, "close": nothing}, np_random=Library("numpy.random")
)
for _name in ("Wrapper", "ObservationWrapper", "ActionWrapper", "RewardWrapper"):
    _functions = {
        "__init__": _wrapper_initialiser,
        "__getattr__": _wrapped_attribute,
        **{name: partial(_delegated, name) for name in ("step", "reset")},
    }
    define_class(f"gymnasium.{_name}", {key: on_instance(method) for key, method in _functions.items()})  # type: ignore[arg-type]
for _name in ("gymnasium.wrappers", "gymnasium.vector"):
    default(_name, _Wrappers())
alias("gymnasium.core", "gymnasium")
alias("gym", "gymnasium")
provide("tqdm.tqdm", _progress_class)
define(
    "tqdm",
    "trange",
    lambda vm, given: _progress(
        vm, Arguments([calls.call(vm, vm.host.library("builtins.range"), Arguments(given.positional))])
    ),
)
for _name in ("tqdm.auto", "tqdm.rich", "tqdm.notebook", "tqdm.autonotebook"):
    alias(_name, "tqdm")
define("rich.progress", "track", _progress)
for _name in [
    "logging",
    "warnings",
    "pprint",
    "wandb",
    "mlflow",
    "loguru",
    "tensorboardX",
    "torch.utils.tensorboard",
    "termcolor",
    "rich",
    "gc",
]:
    default(_name, Observer())
for _name in ("matplotlib", "pylab", "seaborn"):
    default(_name, _Plots())
for _name in ("time", "statistics"):
    default(_name, Native(builtins.reads, whole=True))
define(
    "torch",
    "save manual_seed set_num_threads set_printoptions set_default_dtype use_deterministic_algorithms",
    nothing,
    whole=True,
)
define("pickle", "dump dumps", builtins.reads, whole=True)
define("json", "dump dumps", builtins.reads, whole=True)

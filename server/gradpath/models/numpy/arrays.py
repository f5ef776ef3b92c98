"""An `Array` is certainly an ndarray; whatever may be a scalar is plain unknown data instead.

Its methods are the functions of `numpy`, so the two are modelled together.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import final

from gradpath.autograd.faults import ReadByNumpy
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import NumpyArray, as_nodes
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import (
    CPU,
    FLOATS,
    Axis,
    AxisKind,
    DType,
    TensorType,
    join_types,
    shapes_differ,
)
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Arm,
    Class,
    Draw,
    Instance,
    List,
    Part,
    Question,
    ScalarKind,
    Slice,
    Unknown,
    Value,
    datum,
    scalar_of,
    some,
    sources_of,
)
from gradpath.models import api, shapes, tables
from gradpath.models.api import Library, Machine, Model, Native, autograd_of
from gradpath.models.dtypes import DataType, dtype_of, dtype_value, untold
from gradpath.models.operands import nodes_of, operand


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ELEMENTWISE = _names("""
    abs absolute add clip cos divide exp floor ceil log log1p maximum minimum multiply power round sign sin sqrt square
    subtract tanh where nan_to_num copy astype cumsum flip sort argsort isnan logical_and logical_or logical_not
""")
_REDUCING = _names("sum mean std var min max amin amax argmax argmin prod any all median average linalg.norm")
_AT_LEAST_RANK_ONE = _names("""
    stack vstack hstack dstack column_stack concatenate append tile repeat convolve expand_dims atleast_1d atleast_2d
    linspace arange eye identity flatten ravel unique outer diag
""")
_ABOUT_TYPES = _names("shape ndim size isscalar issubdtype")
_IN_PLACE = _names("fill put place putmask copyto")
_SYNONYMS = {"ascontiguousarray": "asarray", "identity": "eye"}
_SCALARS: dict[DType | None, ScalarKind] = {"bool": "bool", "int64": "int", "float64": "float64"}
_FILLED = frozenset({"zeros", "ones", "empty", "full"})
_NEW_MEMORY = _FILLED | _ELEMENTWISE - {"flip", "astype"} | _names("array stack concatenate append zeros_like convolve")


@final
class Array(NumpyArray, Model):
    def __init__(self, vm: Machine, typed: TensorType, sources: tuple[Node, ...]) -> None:
        super().__init__(
            vm.site(), vm.clock, typed if typed.is_array else typed._replace(device=CPU, is_array=True), sources
        )
        self._items: dict[Question, Value] = {}
        self.number: Unknown | None = None
        """What `item()` gives, until the array changes."""
        self.counts: Value = None
        """The `range` that it was made to hold."""
        self.sizes: Sequence[Number] = ()
        """The whole numbers that it was made from, as in `np.array(space.shape)`."""
        self.version = 0
        self.draw: Draw | None = None
        self.direction = 0
        """The sign of its first stride, or 0 if that is not known."""

    def stored(self, vm: Machine, holder: Value, key: Hashable) -> None:
        if len(self.stores) < 6:
            self.stores.append((vm.site(), holder))

    def escape(self, vm: Machine) -> None:
        _answers(vm, self).clear()

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "shape":
            return shapes.as_value(vm, self)
        if name == "ndim" and self.shape is not None:
            return len(self.shape)
        if name == "size":
            return shapes.count(vm, self)
        if name == "dtype" and self.dtype is not None:
            return dtype_value(self.dtype)
        if name == "T":
            return self._derived(vm, shapes.infer(vm, "numpy.T", Arguments([self])).result())
        if name in ("ndim", "dtype", "nbytes", "flags", "strides", "itemsize"):
            return asked(vm, self, name, untold)
        if name in ("item", "tolist"):
            return Native(partial(self._read, name))
        return Native(lambda vm, arguments: _function(name, vm, arguments.after(self)), whole=True)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name in ("shape", "dtype"):
            self.type = TensorType(None, None, CPU, is_array=True)

    def _read(self, name: str, vm: Machine, arguments: Arguments) -> Value:
        if name == "tolist":
            return self.scalar(vm)
        shapes.infer(vm, "numpy.item", arguments.after(self))
        return api.as_scalar(self.scalar(vm), "number" if self.dtype not in FLOATS else "float")

    def _derived(
        self, vm: Machine, typed: TensorType, certain: bool = True, question: Question = ()
    ) -> Array | Unknown:
        result = make(vm, typed, self.sources, certain)
        result.draw = api.part_of_draw(self.draw, question)
        return result

    def item(self, vm: Machine, key: Value) -> Value:
        question = ("item", api.key_of(key), self.version, type(key) is Array and key.version)
        if question not in self._items:
            parts = key.entries if type(key) is List and key.kind == "tuple" else [key]
            keeps_an_axis = any(type(part) in (Slice, Array, List) or part is None for part in parts)
            typed = shapes.infer(vm, "numpy.__getitem__", Arguments([self, key])).result()
            keeps_an_axis = keeps_an_axis or len(parts) < len(self.shape or ())
            part = self._items[question] = self._derived(vm, typed, keeps_an_axis, question)
            step = (key.step or 1) if type(key) is Slice else None
            if type(part) is Array and type(step) is int:
                part.direction = self.direction if step > 0 else -self.direction
        return self._items[question]

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        _note_change(vm, self)
        # One element is stored through `float()`, which an attached tensor allows. Anything larger needs an array.
        if isinstance(value, Tensor) and (type(key) is Slice or self._selects_several(vm, key)):
            refuse_attached(vm, value, "this assignment into a NumPy array", autograd_of(vm).enabled)
        filled = shapes.infer(vm, "numpy.__setitem__", Arguments([self, key, value])).result()
        self.sources, self.type = nodes_of(self, value), self.type._replace(axes=filled.axes or self.type.axes)

    def _selects_several(self, vm: Machine, key: Value) -> bool:
        """An unknown index selects at least as many axes as a whole number would."""
        position = some("int") if type(key) is Unknown and key.is_plain else key
        return bool(shapes.infer(vm, "numpy.__getitem__", Arguments([self, position])).result().axes)

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        if isinstance(other, Tensor) and isinstance(other, Model):
            # The tensor decides, also when the array is on the left of an in-place operator.
            return other.operate(vm, name, self, not reflected, inplace)
        keeps_other_dtype, inplace = inplace and reflected, inplace and not reflected
        if type(other) is Unknown and not other.is_plain and not inplace:
            return ABSENT
        operands = [self] if other is ABSENT else [other, self] if reflected else [self, other]
        typed = shapes.infer(vm, f"numpy.__{'i' * inplace}{name}__", Arguments(operands)).result()
        sources = as_nodes(vm.host.computed(name, operands))
        if inplace:
            self.sources, self.version = sources, vm.tick()
            return self
        result = make(vm, typed._replace(dtype=None) if keeps_other_dtype else typed, sources, name != "matmul")
        if type(result) is Array and name != "matmul":
            result.site, result.stores, result.direction = self.site, list(self.stores), 1
        is_test = name in api.MIRRORED and type(other) in CONSTANTS
        return asked(vm, self, (name, reflected, other), lambda: result) if is_test else result

    def join(self, vm: Machine, arms: Sequence[Arm]) -> Value:
        """Arrays hold no graph, so those that may have one shape need not be told apart."""
        arrays = [(guard, each) for guard, each in arms if type(each) is Array]
        if not all(a.is_like(b) for _, a in arrays for _, b in arrays):
            return ABSENT
        return _joined(vm, *arrays)

    def is_like(self, other: Value) -> bool:
        return not isinstance(other, Array) or not shapes_differ(self.type, other.type)

    def among(self, vm: Machine, peers: Sequence[Value]) -> Value:
        typed = shapes.typical(vm, [self.type, *(each.type for each in peers if type(each) is Array)])
        return self if (typed.shape, typed.dtype) == (self.shape, self.dtype) else Array(vm, typed, self.sources)

    def scalar(self, vm: Machine) -> Unknown:
        if self.number is None:
            self.number = datum(self.sources)
            self.number.draw = api.part_of_draw(self.draw, ())
        return self.number

    def needs_scalar(self, vm: Machine, kind: type) -> None:
        if kind is bool:
            shapes.infer(vm, "numpy.__bool__", Arguments([self]))

    def length(self, vm: Machine) -> Number:
        return shapes.size(vm, self)

    def parts(self, vm: Machine) -> list[Part]:
        if self.counts is not None and not self.version:
            return api.parts(vm, self.counts)
        return [Part(ALWAYS, self.length(vm), partial(self.item, vm))]


@api.per_run
def _joined(vm: Machine, *arms: tuple[Guard, Array]) -> Array:
    first, types = arms[0][1], [(guard, each.type) for guard, each in arms]
    joined = Array(vm, join_types(vm.logic, shapes.sizes_of(vm).fresh, types), nodes_of(*(each for _, each in arms)))
    joined.site, joined.time, joined.stores, joined.draw = first.site, first.time, list(first.stores), first.draw
    return joined


def make(vm: Machine, typed: TensorType, sources: tuple[Node, ...] = (), certain: bool = True) -> Array | Unknown:
    """An array, or plain data if it may have rank 0. `certain` says that an unknown rank is at least 1."""
    if typed.axes or (typed.axes is None and certain):
        return Array(vm, typed, sources)
    return some(None if typed.axes is None else _SCALARS.get(typed.dtype, "number"), sources)


def copied(value: Value) -> Value:
    """An array stands for its own copy, whose strides may differ."""
    if type(value) is Array:
        value.direction = 0
    return value


def refuse_on_gpu(vm: Machine, tensor: Tensor) -> None:
    """Where it is attached too, that is the fault which is told, and its fix moves the tensor as well."""
    autograd = autograd_of(vm)
    own, attached = autograd.type_of(tensor), vm.logic.and_(autograd.requires(tensor), autograd.enabled)
    text = "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    shapes.refuse_on_gpu(vm, vm.logic.and_not(own.device.on_gpu or NEVER, attached), "TypeError", text, own)


def refuse_reversed(vm: Machine, data: Value) -> None:
    """Raise if PyTorch is about to read an array that runs backwards through its memory."""
    if type(data) is Array and data.direction < 0:
        text = "At least one stride in the given numpy array is negative"
        advice = "An array that a slice has reversed needs `.copy()` first."
        subject = data.type._replace(arranged=data.site)
        shapes.refuse(vm, Refusal(Problem.UNSUPPORTED, "ValueError", text, (subject,), advice=advice))


def refuse_attached(vm: Machine, value: Value, how: str, when: Guard = ALWAYS, assumption: str = "") -> None:
    """Raise for each attached tensor in `value`, which NumPy is about to read."""
    autograd = autograd_of(vm)
    for guard, tensor in operand(autograd, value, depth=3) if type(value) is not Unknown else ():
        attached = vm.logic.and_(vm.logic.and_(guard, when), autograd.requires(tensor))
        if attached and not tensor.node.assumption:
            autograd.fault(
                ReadByNumpy(how), tensor.node, vm.logic.and_(attached, tensor.node.guard), assumption=assumption
            )


def _check_arguments(vm: Machine, name: str, arguments: Arguments) -> None:
    """Raise for the attached tensors that `numpy.NAME` would convert, alone or inside containers."""
    slots: list[tuple[int | str, Value]] = [*enumerate(arguments.positional), *arguments.keywords.items()]
    for slot, value in slots:
        kind = "tensor" if isinstance(value, Tensor) else "list" if type(value) is List and value.kind != "set" else ""
        if kind and tables.numpy_function(name, kind, slot) == "raises-attached":
            refuse_attached(vm, value, f"`np.{name}`", autograd_of(vm).enabled)


def _function(name: str, vm: Machine, arguments: Arguments) -> Value:
    subject = arguments.get(0)
    if type(subject) in (api.Stream, Instance) and name in ("array", "asarray", "stack"):
        subject = api.collect(vm, subject)
        arguments = arguments.replace([subject, *arguments.positional[1:]])
    if name in ("shape", "ndim", "size") and type(subject) is Array and len(arguments.values()) == 1:
        return subject.attribute(vm, name)
    if name in _ABOUT_TYPES and isinstance(subject, (Array, Tensor, DataType)):
        return name != "isscalar" and untold()
    wanted = arguments.get(1 if name in ("array", "asarray", "astype", "zeros", "ones", "empty") else None, "dtype")
    if type(wanted) is Class and wanted.name == "builtins.object":
        vm.escape(subject)
        return Unknown("it is an array of objects")
    _check_arguments(vm, name, arguments)
    if isinstance(changed := subject if name in _IN_PLACE else arguments.get(None, "out"), (Array, Unknown)):
        _note_change(vm, changed)
    if (
        name == "resize"
        and type(subject) is Array
        and isinstance(vm.node, ast.Call)
        and len(vm.node.args) < len(arguments.positional)
    ):
        subject.type = subject.type._replace(axes=None)
        return None
    converts = tables.numpy_function(name, "tensor") == "raises-attached"
    if isinstance(subject, Tensor) and not converts:
        return Unknown(f"`np.{name}` may give a tensor here", sources=subject.provenance())
    holds_objects = type(subject) is List and any(type(value) is Instance for value in vm.contents(subject))
    if holds_objects and name not in ("array", "asarray"):
        vm.escape(subject)
        return Unknown("it is an array of objects")
    if name in ("array", "asarray") and isinstance(subject, Tensor):
        refuse_on_gpu(vm, subject)
    if holds_objects:
        return subject
    if type(wanted) is str and dtype_of(wanted) and len(arguments.positional) == 2:
        arguments = arguments.replace([subject, dtype_value(dtype_of(wanted))])
    sizes = whole_numbers(vm, subject)
    if name == "prod" and sizes and len(arguments.values()) == 1:
        return shapes.sizes_of(vm).product(sizes)
    if name == "arange" and arguments.values() and all(isinstance(each, (int, SymInt)) for each in arguments.values()):
        return _counting(vm, arguments)
    typed = shapes.infer(vm, f"numpy.{_SYNONYMS.get(name, name)}", arguments).result()
    if wanted is not None and name != "astype" and (name in _ELEMENTWISE or name in _REDUCING):
        typed = typed._replace(dtype=dtype_of(wanted))
    sources = () if name in _FILLED or name.endswith("_like") else as_nodes(vm.host.computed(name, arguments.values()))
    if name in _ELEMENTWISE and any(isinstance(value, Tensor) for value in arguments.positional):
        return Unknown(is_plain=True, sources=sources)
    result = make(vm, typed, sources, _keeps_an_axis(name, arguments))
    if type(result) is Array and name in _NEW_MEMORY and "copy" not in arguments.keywords:
        result.direction = 1
    if type(result) is Array and name in ("array", "asarray"):
        result.sizes = sizes
    if type(result) is Unknown and name in ("logical_and", "logical_or"):
        result.formula = (name.removeprefix("logical_"), subject, arguments.get(1))
    if name in _REDUCING and len(arguments.values()) == 1 and isinstance(subject, (Array, Unknown)):
        return asked(vm, subject, name, lambda: result)
    return result


def _keeps_an_axis(name: str, arguments: Arguments) -> bool:
    """Whether the result is certainly an array, even if its rank is unknown."""
    if name in ("array", "asarray", "ascontiguousarray") or name.endswith("_like"):
        return type(arguments.get(0)) in (List, Array)
    if name in _ELEMENTWISE:
        return any(type(value) in (List, Array) for value in arguments.positional)
    return name in _FILLED or name in _AT_LEAST_RANK_ONE


def whole_numbers(vm: Machine, value: Value) -> Sequence[Number]:
    """The entries of a shape, of which programs take the product."""
    if type(value) is Array:
        return () if value.version else value.sizes
    entries = (api.exact(vm, value) or ()) if type(value) is List else [value]
    numbers = [entry for entry in entries if isinstance(entry, SymInt) or type(entry) is int]
    return numbers if len(numbers) == len(entries) else ()


def _note_change(vm: Machine, array: Array | Unknown) -> None:
    array.version = vm.tick()
    if type(array) is Array:
        array.number = None


@api.per_run
def _answers(vm: Machine, subject: Array | Unknown) -> dict[Hashable, Value]:
    return {}


def asked(vm: Machine, subject: Array | Unknown, question: Hashable, answer: Callable[[], Value]) -> Value:
    """Until an array changes, the same question about it gets the answer that it got first."""
    answers, key = _answers(vm, subject), (question, subject.version)
    if key not in answers:
        answers[key] = answer()
    return answers[key]


def _counting(vm: Machine, arguments: Arguments) -> Array:
    start, stop = arguments.get(0, "start", 0), arguments.get(1, "stop")
    bounds = (0, start) if stop is None else (start, stop)
    numbers = api.call_library(vm, "builtins.range", *bounds, arguments.get(2, "step", 1))
    axis = Axis(api.length(vm, numbers), AxisKind.FEATURES, made=vm.site())
    result = Array(vm, TensorType((axis,), "int64", CPU, True, axis.made, axis.made), ())
    result.counts = numbers
    return result


def _random(name: str, vm: Machine, arguments: Arguments) -> Value:
    """A function of `numpy.random`, or a method of one of its generators."""
    if name in ("default_rng", "RandomState", "Generator"):
        return Library("numpy.random")
    subject = arguments.get(0)
    _check_arguments(vm, f"random.{name}", arguments)
    if name == "permutation":
        return make(vm, shapes.infer(vm, "numpy.random.permutation", arguments).result())
    position = {"choice": 1, "random": 0, "random_sample": 0, "standard_normal": 0}.get(name, 2)
    size = arguments.get(position, "size")
    if name == "choice" and type(subject) is List and size is None:
        return api.element(vm, subject, api.random_draw())
    sizes = arguments.positional if name in ("rand", "randn") else [] if size is None else [size]
    typed = shapes.infer(vm, f"numpy.random.{name}", arguments).result()
    whole = name in ("randint", "integers", "choice")
    result = make(vm, typed, nodes_of(*arguments.values()), certain=bool(sizes))
    if type(result) is Unknown and result.scalar == "float64":
        result.scalar = "float"
    if whole:
        result.draw = Draw.WITH_REPLACEMENT
    if name == "choice" and arguments.get(2, "replace") is False:
        result.draw = Draw.DISTINCT
    return result


def shuffle(vm: Machine, arguments: Arguments) -> None:
    if type(subject := arguments.get(0)) is Array:
        subject.counts = None
        if subject.type.axes and subject.dtype == "int64":
            subject.type = subject.type._replace(
                axes=(subject.type.axes[0]._replace(kind=AxisKind.BATCH), *subject.type.axes[1:])
            )


def _numpy_name(name: str, find: api.Find) -> Value:
    return Native(partial(_function, name), name=name) if tables.is_numpy_function(name) or name in _KNOWN else ABSENT


def _scalar(name: str, vm: Machine, arguments: Arguments) -> Value:
    subject = arguments.get(0)
    if isinstance(subject, Tensor) and not subject.shape:
        _check_arguments(vm, name, arguments)
    if type(subject) in (List, Array) or (isinstance(subject, Tensor) and subject.shape):
        return _function("array", vm, Arguments([subject, dtype_value(dtype_of(name))]))
    if isinstance(subject, (int, SymInt)) and "int" in name:
        return subject
    return some(scalar_of(subject) and _SCALARS.get(dtype_of(name), "number"), sources_of([subject]))


_KNOWN = _ELEMENTWISE | _REDUCING | _AT_LEAST_RANK_ONE | _FILLED
_KNOWN |= _names("array asarray reshape squeeze zeros_like ones_like")
api.resolve_with("numpy", _numpy_name)
api.resolve_with("numpy.linalg", lambda name, _: Native(partial(_function, f"linalg.{name}")))
api.resolve_with("numpy.fft", lambda name, _: Native(partial(_function, f"fft.{name}")))
api.resolve_with("numpy.random", lambda name, _: Native(partial(_random, name)))
api.define("numpy.random", "seed set_state", api.nothing, whole=True)
api.define("numpy.random", "shuffle", shuffle)
api.define_type("numpy.ndarray", partial(_function, "empty"))
for _name in ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool_"]:
    api.define_type(f"numpy.{_name}", partial(_scalar, _name))
for _name, _value in {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None}.items():
    api.constant(f"numpy.{_name}", _value)

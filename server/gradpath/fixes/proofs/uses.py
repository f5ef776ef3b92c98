"""Follows values through the user's expressions, to all that reads them, writes them or takes them out of sight."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import Distribution, NumpyArray, is_module, tensor_behind
from gradpath.domain.history import Observation
from gradpath.domain.sites import Frame
from gradpath.domain.values import Bound, Dict, Function, Holder, Instance, List, Unknown, Value, is_constant
from gradpath.fixes.case import Name, code_at, is_read, is_true
from gradpath.fixes.code import COMPREHENSIONS, FUNCTIONS, called_name, dotted, keyword
from gradpath.fixes.imports import meaning
from gradpath.record import holdings
from gradpath.record.recording import Recording


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DISCRETE = _words("argmax argmin argsort choice multinomial int bool len range any all isnan isfinite size shape ndim")
"""Their results have no derivative, so no gradient can have been meant to pass through them."""
_FRESH = _DISCRETE | _words(
    "abs array clip clone concatenate copy deepcopy exp float flatten format item log max mean median min norm round "
    "sqrt stack std str sum tanh tensor tolist var vstack hstack where"
)
"""Their results share no memory with their operands. Any other call may give a view."""
_WRITING = _words(
    "at byteswap copyto fill fill_diagonal itemset nan_to_num partition place put put_along_axis putmask resize "
    "setfield setitem shuffle sort iadd isub imul itruediv __setitem__ __iadd__ __isub__ __imul__ __itruediv__"
)
"""NumPy's ways to write into an array that it is given, besides `out=`."""
_UFUNCS = _words("abs clip exp log round sqrt tanh")
"""Those of `_FRESH` that take an output by position."""
_READING = _words("print step log add_scalar add_histogram plot scatter imshow hist save savetxt isinstance write")
"""Library calls that read an array and keep no view of it."""
_UNPACKING = _words("list tuple set sorted reversed zip enumerate iter map filter dict nditer")
_KEEPING = _words("add append appendleft extend extendleft insert put put_nowait setdefault update")


class Relation(Enum):
    """Which results of an operation on a followed value are followed too."""

    IDENTITY = auto()
    MEMORY = auto()
    """Those that may share its memory."""
    VALUE = auto()
    """Those that vary smoothly with it."""


class Index:
    """The observations of a run, by value."""

    def __init__(self, recording: Recording) -> None:
        self.at, self.kinds = recording.history.observed or {}, recording.history.kinds
        self.seen: defaultdict[int, list[Observation]] = defaultdict(list)
        self.holders: defaultdict[int, list[tuple[str, Value]]] = defaultdict(list)
        self.entered: defaultdict[ast.AST, set[int]] = defaultdict(set)
        """For each call, the values that were seen in the user's function that it ran."""
        self.values: dict[int, Value] = {}
        for each in chain(*self.at.values()):
            for value in _alternatives(each.value):
                self.seen[id(value)].append(each)
                self.values[id(value)] = value
                if caller := each.site.frame.caller:
                    self.entered[caller.user().node].add(id(value))
        pending = list(self.values.values())
        for holder in pending:
            for accessor, member in holdings.members(holder):
                for value in _alternatives(member):
                    self.holders[id(value)].append((accessor, holder))
                    if self.values.setdefault(id(value), value) is value and len(self.holders[id(value)]) == 1:
                        pending += [value] * (id(value) not in self.seen)

    def results(self, expression: ast.AST) -> list[Value]:
        return [value for each in self.at.get(expression, ()) for value in _alternatives(each.value)]

    def beside(self, use: Observation, expression: ast.AST) -> list[Value]:
        """What another expression of the same statement was, on the evaluation nearest to a use."""
        seen = self.at.get(expression, ())
        own = [each for each in seen if each.site.frame is use.site.frame] or seen
        earlier = [each for each in own if each.time <= use.time][-1:]
        later = [each for each in own if each.time >= use.time]
        is_result = code_at(use.site).encloses(expression, use.site.node) or not is_read(expression)
        nearest = [each for each in later if each.time == later[0].time] if is_result else earlier or later[:1]
        return [value for each in nearest for value in _alternatives(each.value)]

    def computed_from(self, nodes: Iterable[Node]) -> list[Value]:
        """The tensors that are these nodes, and the plain data that was read out of them."""
        wanted = set(nodes)
        by_expression = (each for each in chain(*self.at.values()) if not wanted.isdisjoint(each.provenance))
        found = [value for each in by_expression for value in _alternatives(each.value)]
        return found + [each for each in self.values.values() if isinstance(each, Tensor) and each.node in wanted]


def _alternatives(value: Value) -> Iterator[Value]:
    for each in holdings.alternatives(value):
        yield from holdings.tensors([each]) if isinstance(each, Tensor) else [each] * (not is_constant(each))


class Uses:
    """All that happens to some values from a time on, to the values related to them, and to whatever holds those."""

    def __init__(
        self,
        recording: Recording,
        values: Iterable[Value],
        relation: Relation,
        since: int = 0,
        but: ast.AST | None = None,
    ) -> None:
        """The results of the expression `but` are not followed."""
        self._index, self._relation, self._since = recording.view(Index), relation, since
        self._history = recording.history
        self._left_out = {id(each) for each in self._index.results(but)} if but else set()
        self.values: dict[int, Value] = {}
        self._holders: dict[int, Value] = {}
        self._pending: list[Value] = []
        self.reads: list[Observation] = []
        """Where one of the values is an operand, alone or in a container."""
        self.writes: list[Observation] = []
        """Where one is written in a way that autograd does not count."""
        self.is_lost = False
        """One goes where we cannot follow."""
        self.is_kept_by_library = False
        """A library's object has one, as an optimizer has its learning rate, and reads it where no expression shows."""
        self.names: set[Name] = set()
        self._follow(values)
        for value in self._pending:
            self._visit(value)

    @property
    def tensors(self) -> list[Tensor]:
        return holdings.tensors(tensor_behind(each) or each for each in self.values.values())

    @property
    def holders(self) -> list[Value]:
        return list(self._holders.values())

    def _follow(self, values: Iterable[Value], *, as_holders: bool = False) -> None:
        for value in values:
            known = self._holders if as_holders or isinstance(value, Holder) else self.values
            if id(value) not in known and not is_constant(value):
                known[id(value)] = value
                self._pending.append(value)

    def _visit(self, value: Value) -> None:
        self.is_lost |= value.escaped if isinstance(value, Holder) else isinstance(value, Tensor) and value.node.escaped
        self.is_kept_by_library |= _is_library_object(value)
        for accessor, holder in self._index.holders.get(id(value), ()):
            if accessor.startswith("."):
                self.names.add(Name(accessor[1:]))
                self.is_lost |= _is_option_of(holder, value)
            self._follow([holder])
        for use in self._index.seen.get(id(value), ()):
            if type(value) is not Instance:
                self.is_lost |= self._history.is_out_of_order(use.time)
            # Code gets at what an object holds by the attribute's name, whatever it calls the object.
            if type(value) is not Instance or value.payload is not None:
                self._note_name(use)
            if is_read(use.site.node) or isinstance(code_at(use.site).parent(use.site.node), ast.AugAssign):
                self._use(use, value, use.site.node)

    def _note_name(self, use: Observation) -> None:
        node = use.site.node
        if isinstance(node, ast.Attribute):
            self.names.add(Name(node.attr))
        elif isinstance(node, (ast.Name, ast.arg)):
            text = node.id if isinstance(node, ast.Name) else node.arg
            frame = use.site.frame
            self.names.add(Name(text, _owner(frame, text)))
            # Whoever can call the function can get at a variable from outside it, at any time.
            if frame.function is not None and not _is_own_variable(frame, text):
                self.names |= function_names(frame)
                self.is_kept_by_library |= isinstance(frame.function.node, ast.Lambda)

    def _use(self, use: Observation, value: Value, node: ast.AST) -> None:
        parent = code_at(use.site).parent(node)
        is_holder = id(value) in self._holders
        match parent:
            case ast.keyword() | ast.Starred() | ast.IfExp() | ast.BoolOp() if not _is_test(parent, node):
                self._use(use, value, parent)
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                self._follow(self._index.beside(use, parent))
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
                for target in parent.targets if isinstance(parent, ast.Assign) else [parent.target]:
                    self._assign(use, value, target)
            case ast.Return() | ast.Yield() | ast.YieldFrom() | ast.Lambda():
                self.names |= function_names(use.site.frame)
                self.is_lost |= use.site.frame.caller is None
            case ast.For() | ast.comprehension() if node is parent.iter:
                self._extract(use, value, parent.target)
            case ast.Call() if node is not parent.func:
                self._call(use, value, parent, node)
            case ast.Attribute():
                self._attribute(use, value, parent)
            case ast.Subscript() if node is parent.value:
                if is_read(parent):
                    self._extract(use, value, parent)
                elif not is_holder:
                    self._write(use, value)
            case ast.AugAssign():
                self._read(use)
                if node is parent.target and not is_holder:
                    self._write(use, value)
                elif node is not parent.target:
                    self._store(use, parent.target)
            case ast.BinOp() | ast.UnaryOp():
                self._read(use)
                if self._relation is Relation.VALUE or is_holder:
                    self._follow(self._index.beside(use, parent))
            case _ if isinstance(parent, COMPREHENSIONS):
                self._follow(self._index.beside(use, parent), as_holders=True)
            case ast.arguments():
                self.is_kept_by_library = self.is_lost = True  # Any caller of the function gets its default.
            case ast.Expr() | ast.Delete() | ast.Call():
                pass
            case _ if is_holder and _is_test(parent, node):
                pass
            case _:
                self._read(use)

    def _read(self, use: Observation) -> None:
        if use.time >= self._since:
            self.reads.append(use)

    def _write(self, use: Observation, value: Value) -> None:
        if use.time >= self._since and not isinstance(value, Tensor):
            self.writes.append(use)

    def _assign(self, use: Observation, value: Value, target: ast.expr) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            self._extract(use, value, target)
        elif isinstance(target, (ast.Attribute, ast.Subscript)):
            self.names |= {Name(target.attr)} if isinstance(target, ast.Attribute) else set()
            self._store(use, target.value)

    def _store(self, use: Observation, into: ast.expr) -> None:
        """A container keeps the value itself, where an array or a tensor takes a copy of its numbers."""
        for holder in self._index.results(into):
            if isinstance(holder, Holder):
                self._follow([holder])
            elif isinstance(holder, (Tensor, NumpyArray)) or (type(holder) is Unknown and holder.is_plain):
                self._read(use)
                # A write into a view also reaches its base, which the record does not name.
                is_write = not isinstance(into, ast.Name) or is_read(into) or isinstance(holder, NumpyArray)
                if self._relation is Relation.VALUE and is_write and not isinstance(holder, Tensor):
                    self.is_lost |= not owns_memory(holder)
                is_kept = type(holder) is Unknown or _sets_data(use, into)
                self._follow([holder] * (self._relation is Relation.VALUE or is_kept))
            else:
                self.is_lost = True

    def _extract(self, use: Observation, value: Value, into: ast.AST) -> None:
        """A part is taken. What comes out of a container is known by its identity, unless it stands for many."""
        if id(value) not in self._holders:
            self._read(use)
            parts = ast.walk(into) if isinstance(into, (ast.Tuple, ast.List)) else [into]
            is_loop = isinstance(code_at(use.site).parent(into), (ast.For, ast.comprehension))
            taken = (self._index.results(part) if is_loop else self._index.beside(use, part) for part in parts)
            self._derive(value, chain(*taken))

    def _attribute(self, use: Observation, value: Value, attribute: ast.Attribute) -> None:
        call = code_at(use.site).parent(attribute)
        call = call if isinstance(call, ast.Call) and call.func is attribute else None
        if id(value) in self._holders:
            return
        self._read(use)
        if not is_read(attribute) or (call and (attribute.attr in _WRITING or _is_for_effect(use, call))):
            self._write(use, value)
        if not self._ends_at(attribute.attr):
            # A handle that we do not model, such as `flat`, may be written through.
            if call is None and not isinstance(value, Tensor) and not self._index.beside(use, attribute):
                self._write(use, value)
                self.is_lost |= self._relation is Relation.VALUE
            self._derive(value, results := self._index.beside(use, call or attribute))
            self._lose_parts(value, results, attribute.attr)

    def _ends_at(self, name: str) -> bool:
        return name in (_DISCRETE if self._relation is Relation.VALUE else _FRESH) or name in ("dtype", "device")

    def _call(self, use: Observation, value: Value, call: ast.Call, argument: ast.AST) -> None:
        index, name = self._index, called_name(call)
        receivers = index.results(call.func.value) if isinstance(call.func, ast.Attribute) else []
        if name in _KEEPING and receivers and all(type(each) in (List, Dict) for each in receivers):
            self._follow(receivers)
            return
        callees = index.kinds.get(call.func, set())
        if Unknown in callees and not all(type(each) is Unknown and each.is_plain for each in index.results(call.func)):
            self.is_lost = True
        if name not in _READING:
            self.is_kept_by_library |= any(map(_is_library_object, (*receivers, *index.beside(use, call))))
        is_users = not callees.isdisjoint({Function, Bound}) or call in index.entered
        if is_users and (id(value) in index.entered.get(call, ()) or isinstance(argument, ast.Starred)):
            return
        # The graph shows what a call that we did not see into did with a tensor. Nothing shows that for an array.
        self.is_lost |= is_users and not isinstance(value, (Tensor, Holder))
        self.is_lost |= Function in callees and type(value) in (List, Dict) and not self.tensors
        is_holder = id(value) in self._holders
        results = index.beside(use, call)
        is_rearranged = bool(results) and not any(isinstance(each, (Tensor, NumpyArray, Unknown)) for each in results)
        if is_holder and (name in ("len", "isinstance", "super") or is_module(value)):
            return
        if is_holder and is_rearranged and name not in ("deepcopy", "str", "repr"):
            self._follow(results, as_holders=True)
            return
        self._read(use)
        is_output = argument is keyword(call, "out") or _is_for_effect(use, call)
        # A switch that is given by position may be `inplace`, which the graph would not show.
        if isinstance(value, Tensor) and any(map(is_true, call.args)) and use.time >= self._since:
            self.writes.append(use)
        if not is_holder and (name in _WRITING or is_output):
            self.is_lost |= self._relation is Relation.VALUE and len(call.args) > 1
            self._write(use, value)
        is_shallow = name == "copy" and isinstance(value, Tensor)
        self.is_lost |= self._relation is Relation.VALUE and keyword(call, "out") is not None
        if not self._ends_at(name) or keyword(call, "copy") or is_shallow:
            is_split = meaning(code_at(use.site), dotted(call.func), call).startswith("numpy.")
            self._derive(value, holdings.within(results) if is_split else results)
            self._lose_parts(value, results, name)

    def _lose_parts(self, value: Value, results: list[Value], name: str) -> None:
        """Only a result that is one array or tensor can be followed. Anything else may hold views that we never see."""
        is_one = bool(results) and all(isinstance(each, (Tensor, NumpyArray, Unknown)) for each in results)
        is_array = not isinstance(value, Tensor) and id(value) not in self._holders
        if self._relation is Relation.MEMORY and is_array and name not in _READING:
            self.is_lost |= not is_one or "split" in name or name in _UNPACKING

    def _derive(self, value: Value, results: Iterable[Value]) -> None:
        for result in results:
            # What one tensor has to do with another is in the graph.
            is_in_graph = isinstance(result, Tensor) and (isinstance(value, Tensor) or id(value) in self._holders)
            is_related = self._relation is not Relation.IDENTITY and not isinstance(result, Holder)
            if is_related and not is_in_graph and id(result) not in self._left_out:
                self._follow([result])


def _is_option_of(holder: Value, value: Value) -> bool:
    """A library's layer reads a tensor that it was built with, such as class weights, where no expression shows it."""
    is_library_layer = is_module(holder) and type(holder.cls.find("forward")) is not Function
    return is_library_layer and isinstance(value, Tensor) and value.node.leaf is None


def _is_library_object(value: Value) -> bool:
    """What layers, distributions and records do with a tensor is in the graph, or in the user's expressions."""
    if type(value) is not Instance or is_module(value) or isinstance(value.state, Distribution) or value.cls.fields:
        return False
    return value.cls.frame is None or not value.cls.frame.module.is_user_code or value.cls.structural


def _is_own_variable(frame: Frame, name: str) -> bool:
    scope: Frame | None = frame
    while scope is not None and scope.is_comprehension and name not in scope.names:
        scope = scope.parent
    return scope is not None and name in scope.names


def owns_memory(array: Value) -> bool:
    """Whether it is certainly an array that is no view."""
    making = called_name(array.site.node).removesuffix("_like") if isinstance(array, NumpyArray) else ""
    return making in ("array", "copy", "empty", "full", "ones", "zeros")


def shares_nothing(call: ast.AST) -> bool:
    """Whether a NumPy call certainly gives new memory."""
    return called_name(call) in _FRESH and not keyword(call, "copy") and not keyword(call, "out")


def _is_test(parent: ast.AST | None, node: ast.AST) -> bool:
    return isinstance(parent, (ast.If, ast.While, ast.IfExp, ast.Assert)) and node is parent.test


def _sets_data(use: Observation, owner: ast.expr) -> bool:
    """`tensor.data = value` takes the value's memory."""
    return isinstance(code_at(use.site).parent(owner), ast.Attribute)


def _is_for_effect(use: Observation, call: ast.Call) -> bool:
    """A NumPy call whose result is dropped is there to write, as is one such as `np.clip(x, 0, 1, x)`."""
    code = code_at(use.site)
    is_method = isinstance(call.func, ast.Attribute) and call.func.value is use.site.node
    if not is_method and not meaning(code, dotted(call.func), call).startswith("numpy."):
        return False
    is_repeated = len({ast.dump(each) for each in call.args}) < len(call.args) and call.args[-1] is use.site.node
    is_dropped = isinstance(code.parent(call), ast.Expr) and called_name(call) not in _FRESH - _UFUNCS
    # An option such as `overwrite_input` lets a function that only reads use its operand as scratch space.
    has_switch = any(is_true(each.value) and each.arg != "keepdims" for each in call.keywords)
    return (
        is_repeated
        or has_switch
        or (is_dropped and not called_name(call).startswith(("save", "assert", "tofile", "dump")))
    )


def _owner(frame: Frame, name: str) -> str:
    scope: Frame | None = frame
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope.function.name if scope and scope.function and isinstance(scope.function.node, FUNCTIONS) else ""


def function_names(frame: Frame) -> set[Name]:
    """What code would mention to call the frame's function, or to hand on its class.

    An object that is called goes by its own names.
    """
    if frame.function is None:
        return set()
    names = {Name(frame.function.name)}
    receiver = frame.receiver
    if type(receiver) is not Instance or frame.function.owner is None:
        return names
    if frame.function.name == "forward" or frame.function.name.startswith("__"):
        names = object_names(receiver) | (names if frame.function.name == "forward" else set())
    return names | {Name(frame.function.owner.name), Name(receiver.cls.name.rpartition(".")[2])}


def object_names(value: Instance) -> set[Name]:
    targets = [(site.node, site.frame) for site in value.names]
    found = {Name(node.attr) for node, _ in targets if isinstance(node, ast.Attribute)}
    return found | {Name(node.id, _owner(frame, node.id)) for node, frame in targets if isinstance(node, ast.Name)}

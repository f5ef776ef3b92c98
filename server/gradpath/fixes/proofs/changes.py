"""One proof for each kind of change that an edit can make. Each holds, or not, for one entry point."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import MeetsArray, StaleSave
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import NumpyArray, is_module
from gradpath.autograd.types import HALVES, INTEGERS
from gradpath.domain.history import Observation
from gradpath.domain.sites import Site
from gradpath.domain.values import Dict, Instance, List, Unknown, Value
from gradpath.fixes.case import Comparison, attribute_of, code_at
from gradpath.fixes.code import called_name, dotted, keyword, method_call
from gradpath.fixes.imports import meaning
from gradpath.fixes.proofs.memory import Memory
from gradpath.fixes.proofs.onward import WITHOUT_DERIVATIVE, losses_of, onward
from gradpath.fixes.proofs.uses import Index, Relation, Uses, object_names, owns_memory
from gradpath.record import holdings
from gradpath.record.operations import BOOKKEEPING, ancestors, carries_value, is_layer, operation
from gradpath.record.recording import Recording
from gradpath.record.training import Training

_ABOUT_THE_GRAPH = frozenset(
    {"requires_grad", "requires_grad_", "grad", "grad_fn", "is_leaf", "retain_grad", "retains_grad", "_version"}
)
_WATCHING_GRADIENTS = frozenset(
    {
        *("register_hook", "register_prehook", "register_multi_grad_hook", "register_post_accumulate_grad_hook"),
        *("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"),
        *("is_grad_enabled", "save_for_backward", "saved_tensors_hooks"),
    }
)
"""With these, a program runs code of its own or not according to which graphs it has."""
_SHARING_UNSEEN = frozenset({"share_memory", "share_memory_", "data_ptr", "untyped_storage", "to_dlpack", "set_"})
"""These give a tensor aliases that the record does not show."""
_LISTING_BUFFERS = frozenset({"state_dict", "buffers", "named_buffers"})
_UNLIKE_TENSORS = frozenset({"matrix", "asmatrix", "mat", "ma", "masked_array"})
"""NumPy's arrays whose operators mean something else."""
_GIVING_ARRAYS = frozenset({"numpy", "array", "asarray", "concatenate", "stack", "vstack", "hstack"})
_ONLY_OF_ARRAYS = frozenset({"astype", "copy", "fill", "flat", "size", "strides", "tobytes", "tofile"})
_UNLIKE_ON_ARRAYS = frozenset(
    {"cumsum", "dot", "dtype", "max", "min", "nonzero", "repeat", "sort", "std", "take", "transpose", "var"}
)
"""Arrays and tensors both have these members, which mean something else for each."""
_SHOWING = frozenset({"print", "format", "round", "float", "plot", "add_scalar", "log", "info", "append"})
_OF_ANY_NUMBERS = frozenset({"average", "convolve", "cumsum", "max", "mean", "median", "min", "std", "var", "plot"})
"""They make the same of a list of numbers as of a list of tensors that each hold one."""
_MOVING = frozenset({"to", "cuda", "mps", "xpu", "device", "load", "set_default_device", "set_default_tensor_type"})
_WITHOUT_DEVICES = frozenset({"torch", "numpy", "gym", "gymnasium", "matplotlib", "tqdm", *sys.stdlib_module_names})


def stays_on_cpu(recording: Recording) -> bool:
    """Nothing in the program, followed or not, could put a tensor anywhere else."""
    own = [each for each in recording.modules.values() if each.is_user_code and each.source]
    packages = _WITHOUT_DEVICES.union(
        *(path.with_suffix("").parts for path, m in recording.modules.items() if m in own)
    )
    for node in (node for module in own if module.source for node in ast.walk(module.source.tree)):
        imported = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        imported += [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
        word = node.attr if isinstance(node, ast.Attribute) else node.arg if isinstance(node, ast.keyword) else ""
        if word in _MOVING or any(name.partition(".")[0] not in packages for name in imported):
            return False
    return recording.is_script


def _vocabulary(recording: Recording) -> frozenset[str]:
    """The attributes, imported names and strings in the user's files that were read, whether or not they ran."""
    sources = (each.source for each in recording.modules.values() if each.is_user_code and each.source)
    words = set()
    for node in (node for source in sources for node in ast.walk(source.tree)):
        match node:
            case ast.Attribute(attr=word) | ast.alias(name=word) | ast.Constant(value=str(word)):
                words.add(word)
    return frozenset(words)


def _mentions(recording: Recording, words: Iterable[str]) -> bool:
    return not recording.view(_vocabulary).isdisjoint(words)


def _is_only_data(edit: Comparison, expressions: Collection[ast.AST]) -> bool:
    """No loss is computed from the results, so none of them can have been meant to keep its graph."""
    uses, _, returns_to_a_loss = onward(edit.before, expressions)
    return not returns_to_a_loss and not uses.is_lost and edit.ran_wherever(uses.names)


def _is_always_tensor(recording: Recording, expression: ast.AST) -> bool:
    return all(issubclass(kind, Tensor) for kind in recording.history.kinds.get(expression, ()))


def _always_raised(recording: Recording, expression: ast.AST) -> bool:
    """It was attached each time, so no caller that works today relies on what the edit changes."""
    seen = recording.view(Index).at.get(expression, ())
    return all(isinstance(node, Node) and node.attached and not node.cut for each in seen for node in each.provenance)


class Sharing(NamedTuple):
    """What it means to a run that an array has the memory of the tensor that it was converted from."""

    needs_copy: bool = False
    is_observable: bool = False
    """The program computes one thing with a copy and another without, and only its author knows which is meant."""


def sharing(recording: Recording, conversion: ast.AST, operand: ast.AST) -> Sharing:
    index, found = recording.view(Index), Sharing()
    for use in index.at.get(operand, ()):
        tensor = Memory(
            recording, [node for node in use.provenance if isinstance(node, Node)], use.time, but=conversion
        )
        array = Memory(recording, (), use.time, index.beside(use, conversion))
        is_written = array.is_lost or bool(array.write_times)
        shows = array.shows_writes_to(tensor) or (is_written and (tensor.is_weight or tensor.shows_writes_to(array)))
        # Much can write to a weight, so an array of one that outlives its statement is always a copy.
        is_kept = tensor.is_weight and bool(array.uses.names)
        found = Sharing(found.needs_copy or shows or is_written or is_kept, found.is_observable or shows)
        if is_written and tensor.is_saved:
            return Sharing(True, True)
    return found


def converts(conversion: Site, operands: Collection[ast.AST], may_share: bool, edit: Comparison) -> bool:
    """NumPy is given detached tensors, on the CPU."""
    before = edit.before
    index = before.view(Index)
    tensors = holdings.tensors(value for each in operands for value in index.results(each))
    if not all(_is_always_tensor(before, each) for each in operands) or any(each.dtype in HALVES for each in tensors):
        return False
    if may_share and any(sharing(before, conversion.node, each).is_observable for each in operands):
        return False
    if _is_written(conversion) or _may_have_half_precision(before):
        return False
    results = _written_into(conversion)
    if isinstance(conversion.node, ast.Subscript) and not all(map(owns_memory, index.results(conversion.node.value))):
        return False
    if _members_of_result(before, conversion.node) & (_ONLY_OF_ARRAYS | _UNLIKE_ON_ARRAYS):
        return False
    # A NumPy function can give a tensor back, which would be on the CPU where its operand was not.
    stays_tensor = not stays_on_cpu(before) and called_name(conversion.node) not in _GIVING_ARRAYS
    return _is_only_data(edit, results) and not (stays_tensor and onward(before, results).uses.tensors)


def _members_of_result(recording: Recording, call: ast.AST) -> set[str]:
    """What is asked of a NumPy function's result, which may be a tensor if it is given one, and of what that makes."""
    if not isinstance(call, ast.Call) or called_name(call) in _GIVING_ARRAYS:
        return set()
    sites = (use.site for use in onward(recording, [call]).uses.reads)
    return {attribute_of(site) for site in sites if not _is_tensor_size(site)}


def _is_tensor_size(site: Site) -> bool:
    """A tensor's `size` is a method, and an array's a number."""
    code = code_at(site)
    return method_call(code.parent(code.parent(site.node) or site.node)) == (site.node, "size")


def needs_array(recording: Recording, call: ast.AST) -> bool:
    return not _members_of_result(recording, call).isdisjoint(_ONLY_OF_ARRAYS)


def _may_have_half_precision(recording: Recording) -> bool:
    """NumPy has no bfloat16, and autocast gives it to results whatever their operands were."""
    return _mentions(recording, ("autocast", "bfloat16", "bf16"))


def _is_written(conversion: Site) -> bool:
    """NumPy is asked to write its result somewhere, which may be a tensor that it was given."""
    is_dropped = isinstance(code_at(conversion).parent(conversion.node), ast.Expr)
    reads_only = called_name(conversion.node).startswith(("numpy", "save", "plot", "imshow", "hist", "scatter"))
    return keyword(conversion.node, "out") is not None or (is_dropped and not reads_only)


def _written_into(conversion: Site) -> list[ast.AST]:
    node = conversion.node
    return [node.value if isinstance(node, ast.Subscript) else node]


def converts_each(conversion: Site, container: ast.AST, edit: Comparison) -> bool:
    """NumPy is given a new list, of arrays in place of tensors."""
    index = edit.before.view(Index)
    parts = [part for each in index.results(container) for part in holdings.contents(each)]
    is_list = all(type(each) is List and not each.escaped for each in index.results(container))
    # A kept tensor that is written later no longer has the values that it was kept for.
    memories = (Memory(edit.before, [each.node], 0) for each in holdings.tensors(parts))
    if _may_have_half_precision(edit.before) or any(each.is_weight or each.write_times for each in memories):
        return False
    is_uniform = is_list and all(isinstance(each, Tensor) and each.dtype not in HALVES for each in parts)
    return (
        is_uniform
        and edit.before.history.kinds.get(container, {List}) == {List}
        and _is_only_data(edit, _written_into(conversion))
    )


def copies_detached(copying: Site, operand: ast.AST, edit: Comparison) -> bool:
    before = edit.before
    is_uniform = _is_always_tensor(before, operand) and _always_raised(before, operand)
    asks = any(attribute_of(use.site) in _ABOUT_THE_GRAPH for use in onward(before, [copying.node]).uses.reads)
    return is_uniform and not asks and not _has_attributes(before, operand) and _is_only_data(edit, [copying.node])


def _has_attributes(recording: Recording, expression: ast.AST) -> bool:
    """A detached tensor is a new object, without what the program has set on the old."""
    return any(each.attrs for each in holdings.tensors(recording.view(Index).results(expression)))


def stores_number(expression: ast.AST, edit: Comparison) -> bool:
    """A container gets a number in place of a tensor. Only what treats the two alike may take it out."""
    before, index = edit.before, edit.before.view(Index)
    tensors = holdings.tensors(index.results(expression))
    if not _is_always_tensor(before, expression) or any(each.shape != () for each in tensors):
        return False
    sites = [store.site for each in tensors for store in each.node.stores if store.holder is not None]
    stores = (store for each in tensors for store in each.node.stores if store.holder is not None)
    holders = [each.holder for each in stores if code_at(each.site).encloses(each.site.node, expression)]
    if not sites or not all(type(each) is List for each in holders):
        return False
    uses = Uses(before, holders, Relation.IDENTITY)
    for use in (use for holder in uses.holders for use in index.seen.get(id(holder), ())):
        parent = code_at(use.site).parent(use.site.node)
        takes_one = isinstance(parent, ast.Subscript) and not isinstance(parent.slice, ast.Slice)
        is_opened = takes_one or isinstance(parent, (ast.For, ast.comprehension, ast.Starred))
        if type(use.value) is List and (is_opened or attribute_of(use.site) in ("pop", "popleft")):
            return False
    # The list would have shown a later write to the tensor.
    stored = ((each.node, store.time) for each in tensors for store in each.node.stores if store.holder in holders)
    if any(Memory(before, [node], time).write_times for node, time in stored):
        return False
    calls = [call for use in uses.reads if (call := _call_of_any_numbers(use))]
    is_alike = len(calls) == len(uses.reads) and _is_only_shown(before, calls)
    return is_alike and not uses.is_lost and edit.ran_wherever(uses.names) and _is_only_data(edit, calls)


def _call_of_any_numbers(use: Observation) -> ast.Call | None:
    code = code_at(use.site)
    call = code.parent(use.site.node)
    if not isinstance(call, ast.Call) or called_name(call) not in _OF_ANY_NUMBERS:
        return None
    # Python's own `max` gives back an element, which was a tensor.
    return call if called_name(call) == "plot" or meaning(code, dotted(call.func), call).startswith("numpy.") else None


def _is_only_shown(recording: Recording, expressions: Collection[ast.AST]) -> bool:
    """Nothing can tell that the results have 64 bits, as those of Python's numbers do, and not 32."""
    uses = onward(recording, expressions).uses

    def shows(use: Observation) -> bool:
        code = code_at(use.site)
        parent = code.parent(use.site.node)
        parent = code.parent(parent) if isinstance(parent, ast.keyword) else parent
        is_shown = isinstance(parent, (ast.FormattedValue, ast.BinOp, ast.UnaryOp)) or called_name(parent) in _SHOWING
        return is_shown or _call_of_any_numbers(use) is not None

    return all(map(shows, uses.reads)) and not uses.writes


def detaches(expression: ast.AST | None, edit: Comparison) -> bool:
    """Some values lose their graph. That the losses do not miss it is checked for every fix."""
    after = edit.after
    if _mentions(after, _WATCHING_GRADIENTS):
        return False
    if expression and (not _is_always_tensor(edit.before, expression) or _has_attributes(edit.before, expression)):
        return False
    cuts = [
        node
        for node in after.nodes
        if (node.op == "detach" and edit.is_edited(node.site)) or (node.cut and edit.is_edited(node.cut))
    ]
    # A loss whose backward we saw goes to unseen code to be logged.
    losses = set(after.view(Training).roles.partial_sums(tuple(losses_of(after))))
    carriers = set(cuts)
    for node in after.nodes:
        is_cut = operation(node) in ("item", "numpy", "tensor", "data", *WITHOUT_DERIVATIVE) or node.op == "detach"
        if not is_cut and node.leaf is None and any(edge.node in carriers for edge in node.inputs):
            carriers.add(node)
    index = after.view(Index)
    tensors = holdings.tensors(index.computed_from(carriers - losses))
    uses = Uses(after, tensors, Relation.IDENTITY)
    asks = any(attribute_of(use.site) in _ABOUT_THE_GRAPH for use in uses.reads)
    # A write to a detached alias leaves the history of the original as it was, where it would have changed it.
    aliases = (Memory(after, [node], node.time) for node in cuts if node.op == "detach")
    is_written = any(each.write_times and not each.is_weight for each in aliases)
    is_seen = not uses.is_lost and not any(node.escaped for node in carriers - losses)
    return is_seen and not asks and not is_written and edit.ran_wherever(uses.names) and _trains_all_it_uses(after)


def _trains_all_it_uses(recording: Recording) -> bool:
    """Whether each weight that an optimizer holds, and that a loss depends on, gets a gradient from data."""
    training = recording.view(Training)
    terms = (term for event in training.events(Backward) for term in training.roles.terms(event.roots))
    # A penalty on the weights themselves only shrinks them.
    of_data = (term for term in terms if any(map(_applies_weights, ancestors([term], lambda *_: True, inf))))
    reached = LeafSet.union(term.reach for term in of_data)
    return LeafSet.union(each.influence for each in losses_of(recording)) & training.optimized <= reached


def _applies_weights(node: Node) -> bool:
    return is_layer(node) or operation(node) in ("matmul", "mm", "linear")


def leaves_inference_mode(edit: Comparison) -> bool:
    """`no_grad` computes the same values, unless the code inside turns gradients on again or asks about the mode."""
    asking = ("enable_grad", "set_grad_enabled", "is_inference", "is_inference_mode_enabled")
    return not _mentions(edit.before, asking) and detaches(None, edit)


def separates(operations: Collection[str], edit: Comparison) -> bool:
    """Operations that wrote into their operand, or passed it on, now make a tensor of their own.

    The program computes the same if neither of the two is read after a write to the other.
    """
    after = edit.after
    # A layer that was edited where it is made acts wherever it is called.
    alike = (node for node in after.nodes if operation(node) in operations and node.op not in BOOKKEEPING)
    splits = [node for node in alike if edit.is_edited(node.site) or is_module(node.owner)]
    if not splits and any(isinstance(each.cause, StaleSave) for each in edit.before.faults):
        return False
    if splits and _mentions(after, ("register_hook", "_version")):
        return False
    for node in splits:
        old = Memory(after, [edge.node for edge in node.inputs if edge.position == 0], node.time)
        new = Memory(after, [node], node.time)
        is_written = operation(node) != "clone" or bool(new.write_times) or new.is_lost
        first = min(new.write_times) if operation(node) == "clone" and new.write_times else node.time
        if is_written and (old.is_borrowed or old.is_weight or old.is_read_after(first)):
            return False
        is_buffer = any(map(is_module, old.uses.holders)) and _mentions(after, _LISTING_BUFFERS)
        if is_written and (is_buffer or _mentions(after, _SHARING_UNSEEN)):
            return False
        if any(each.retains_grad or each.attrs for each in old.uses.tensors):
            return False
        if (
            is_written
            and old.uses.names
            and any(_asks_identity(after, use) for use in (*old.uses.reads, *new.uses.reads))
        ):
            return False
        if new.shows_writes_to(old) or (old.is_borrowed and len(new.nodes) > 1):
            return False
        names = old.uses.names | new.uses.names if not is_written else old.uses.names
        if not edit.ran_wherever(names | (object_names(node.owner) if type(node.owner) is Instance else set())):
            return False
    return True


def _asks_identity(recording: Recording, use: Observation) -> bool:
    """A tensor is hashed by its identity, so a new one is another key."""
    parent = code_at(use.site).parent(use.site.node)
    if isinstance(parent, ast.Compare):
        is_none = any(isinstance(each, ast.Constant) for each in parent.comparators)
        return not is_none and any(isinstance(each, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for each in parent.ops)
    owner = parent.func if isinstance(parent, ast.Call) else parent
    containers = recording.view(Index).results(owner.value) if isinstance(owner, (ast.Subscript, ast.Attribute)) else []
    return called_name(parent) in ("id", "hash") or any(type(each) is Dict for each in containers)


def clones(expression: ast.AST, edit: Comparison) -> bool:
    return _is_always_tensor(edit.before, expression) and separates({"clone"}, edit)


def keeps_type(statement: ast.AugAssign, edit: Comparison) -> bool:
    """`x += y` keeps the data type of `x`, where `x + y` takes the wider of the two."""
    index, kinds = edit.before.view(Index), edit.before.history.kinds
    own = {each.dtype for each in holdings.tensors(index.results(statement.target))}
    if not _is_always_tensor(edit.before, statement.target):
        return False
    if any(issubclass(kind, (NumpyArray, Unknown)) for kind in kinds.get(statement.value, ())):
        return False
    # A tensor with no axes does not widen one that has some.
    has_axes = all(each.shape for each in holdings.tensors(index.results(statement.target)))
    others = [each for each in holdings.tensors(index.results(statement.value)) if each.shape != () or not has_axes]
    behind = ancestors((each.node for each in others), lambda node, _: not is_layer(node))
    if any(map(_has_type_of_data, behind)):
        return False
    # A type that is not known is float32, unless the program has other floating types.
    floating = {each.dtype for each in index.values.values() if isinstance(each, Tensor)} & {"float64", *HALVES}
    return all(own == {each.dtype} != {None} or (not floating and own.isdisjoint(INTEGERS)) for each in others)


def _has_type_of_data(node: Node) -> bool:
    """A tensor that is made from data takes its type, and NumPy's numbers have 64 bits."""
    call = node.site.node
    if node.op != "tensor" or not isinstance(call, ast.Call):
        return node.op in ("tensor", "unknown")
    is_literal = not any(isinstance(each, ast.Name) for given in call.args for each in ast.walk(given))
    return not (is_literal or keyword(call, "dtype") or called_name(call).endswith("Tensor"))


def wraps_array(site: Site, array: ast.AST, other: ast.AST, edit: Comparison) -> bool:
    """An array becomes a tensor, where it met one and raised each time."""
    before, kinds = edit.before, edit.before.history.kinds.get(array, set())
    raised = [each for each in before.faults if isinstance(each.cause, MeetsArray) and each.site.node is site.node]
    is_array = all(issubclass(kind, NumpyArray) for kind in kinds)
    is_array = is_array and not _mentions(before, _UNLIKE_TENSORS)
    if not is_array or not _is_always_tensor(before, other) or (kinds and not raised):
        return False
    # An array that was read off the network would need its graph back, and not a conversion.
    sources = [
        node for each in before.view(Index).results(array) if isinstance(each, NumpyArray) for node in each.sources
    ]
    is_cut_off = any(node.op == "numpy" and node.inputs[0].node.attached for node in ancestors(sources, carries_value))
    # A cast may lose digits, and without one the wider type spreads through the loss.
    values = (each for part in (array, other) for each in before.view(Index).results(part))
    types = {each.dtype for each in values if isinstance(each, (Tensor, NumpyArray))}
    is_same_type = len(types) <= 1 and None not in types
    never_works = _always_raised(before, other) or any(not each.node.attached for each in raised)
    # Only a result that goes on into a loss is certainly meant to be a tensor, and not an array.
    results = {node for node in before.nodes if node.site.node is site.node and node.op != "tensor"}
    in_torch = ancestors(losses_of(before), lambda node, _: node.op not in ("tensor", "unknown", "numpy", "item"), inf)
    is_in_loss = not results or not results.isdisjoint(in_torch)
    return is_same_type and (never_works or _is_always_tensor(before, site.node)) and is_in_loss and not is_cut_off


def is_untouched(recording: Recording, arrays: Iterable[Value]) -> bool:
    """Whether nothing writes to some arrays once they are made."""
    uses = Uses(recording, arrays, Relation.MEMORY)
    return not uses.writes and not uses.is_lost

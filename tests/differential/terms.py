"""Ask real PyTorch which terms of a program's losses train something, even if the program would crash.

Backwards keep their graphs and saved tensors are copied, so a program runs on as its author meant it to.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode

SUMS = ("Add", "Sub", "Rsub", "Neg", "Mean", "Sum", "Stack", "Clone")
SCALINGS = ("Mul", "Div")


def _inputs(node):
    return [source for source, _ in node.next_functions if source is not None]


def _terms(root):
    found, seen, pending = [], set(), [root]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            name = node.name().partition("Backward")[0]
            is_linear = name in SUMS or (name in SCALINGS and len(_inputs(node)) == 1)
            (pending if is_linear else found).extend(_inputs(node) if is_linear else [node])
    return found


def _leaves(term):
    seen, pending = {term}, [term]
    while pending:
        sources = set(_inputs(pending.pop())) - seen
        seen |= sources
        pending += sources
    return [node.variable for node in seen if hasattr(node, "variable")]


def _call_stack():
    frame, places = inspect.currentframe(), []
    while frame and frame.f_code.co_name != "_execute":
        if "site-packages" not in frame.f_code.co_filename and frame.f_globals is not globals():
            places.append((frame.f_code.co_name, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    return tuple(places)


class TermWatcher(TorchFunctionMode):
    """`training` has one entry for each place in the source whose term gave a gradient that a step then used."""

    def __init__(self):
        super().__init__()
        self.training = set()
        self._waiting = defaultdict(set)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        # One call can make several nodes, as a recurrent cell does.
        pending = [result.grad_fn] if isinstance(result, torch.Tensor) and result.grad_fn is not None else []
        place = _call_stack() if pending else None
        while pending:
            node = pending.pop()
            if "place" not in node.metadata and not hasattr(node, "variable"):
                node.metadata["place"] = place
                pending += _inputs(node)
        return result

    def _note_backward(self, loss):
        for term in _terms(loss.grad_fn) if loss.grad_fn else ():
            for leaf in _leaves(term):
                self._waiting[leaf].add(term.metadata.get("place") or term.name())

    def _before_step(self, optimizer, *_):
        for group in optimizer.param_groups:
            for weight in group["params"]:
                self.training |= self._waiting[weight]

    def _clearing(self, owner, weights):
        original = owner.zero_grad

        def zero_grad(this, *args, **kwargs):
            for weight in weights(this):
                self._waiting.pop(weight, None)
            return original(this, *args, **kwargs)

        return mock.patch.object(owner, "zero_grad", zero_grad)

    @contextmanager
    def watching(self) -> Iterator[None]:
        numpy, deep_copy = torch.Tensor.numpy, torch.Tensor.__deepcopy__

        def backward(loss, gradient=None, retain_graph=None, create_graph=False, inputs=None):
            self._note_backward(loss)
            torch.autograd.backward(loss, gradient, True, create_graph, inputs=inputs)

        def copied(tensor, memo):
            return deep_copy(tensor, memo) if tensor.is_leaf else copy.deepcopy(tensor.detach())

        def stepped(optimizer):
            return [weight for group in optimizer.param_groups for weight in group["params"]]

        lenient = {"backward": backward, "numpy": lambda tensor: numpy(tensor.detach()), "__deepcopy__": copied}
        with ExitStack() as stack:
            stack.enter_context(mock.patch.multiple(torch.Tensor, **lenient))
            stack.enter_context(self._clearing(torch.optim.Optimizer, stepped))
            stack.enter_context(self._clearing(torch.nn.Module, torch.nn.Module.parameters))
            stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t))
            stack.enter_context(self)
            yield

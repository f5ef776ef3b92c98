"""Watch a running program's backwards, steps, weights and graphs, without changing what it computes."""

import gc
import inspect
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from tests.support.programs import Place


@dataclass(frozen=True)
class Backward:
    """One `backward()` or `autograd.grad()` that finished."""

    place: Place | None
    reached: frozenset[str]
    """The leaves that got a gradient, be it zero."""
    moved: frozenset[str]
    """Those whose gradient is not all zero."""


@dataclass(frozen=True)
class Step:
    """The state just before one optimizer step."""

    place: Place | None
    gradients: dict[str, tuple[float, ...] | None]
    """The `.grad` of each of the optimizer's parameters."""
    live_nodes: int

    @property
    def moved(self) -> frozenset[str]:
        return frozenset(name for name, gradient in self.gradients.items() if gradient and any(gradient))


def _grad_fn(tensor, refused=None):
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view that was made and written under `no_grad` refuses the question.
        return refused


def graph_nodes(tensors: Iterable[torch.Tensor]) -> set:
    seen = set()
    pending = [_grad_fn(tensor) for tensor in tensors]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(following for following, _ in node.next_functions)
    return seen


def _young(kind):
    """The program's own objects of a kind. The oracle freezes all older ones out of the collector's sight."""
    return [value for value in gc.get_objects() if issubclass(type(value), kind)]


def _numbers(tensor):
    dense = tensor.detach().to_dense()
    return tuple(dense.double().flatten().tolist())


def _is_trainable(value):
    return isinstance(value, torch.Tensor) and value.requires_grad and _grad_fn(value, refused=True) is None


def _tensors(value):
    return [value] if isinstance(value, torch.Tensor) else [item for item in value if isinstance(item, torch.Tensor)]


class Observer:
    """Names a leaf by the shortest way to it from the program's variables, such as `agent.actor.0.weight`."""

    def __init__(self, root: Path, main_globals: dict, *, detailed: bool):
        self.backwards: list[Backward] = []
        self.steps: list[Step] = []
        self._prefix = f"{root}{os.sep}"
        self._globals = main_globals
        self._detailed = detailed
        self._leaves: dict[str, torch.Tensor] = {}
        self._names: dict[int, str] = {}
        self._failed_roots: list[torch.Tensor] = []

    def place(self, filename: str, line: int) -> Place | None:
        if not filename.startswith(self._prefix):
            return None
        return Place(Path(filename.removeprefix(self._prefix)).as_posix(), line)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            mock.patch.object(torch.autograd, "backward", self._watched(torch.autograd.backward, "tensors")),
            mock.patch.object(torch.autograd, "grad", self._watched(torch.autograd.grad, "outputs")),
            register_optimizer_step_pre_hook(self._before_step),
        ):
            yield

    def weights(self) -> dict[str, tuple[float, ...]]:
        self._name_leaves()
        return {name: _numbers(leaf) for name, leaf in self._leaves.items()}

    def live_nodes(self) -> int:
        gc.collect()
        return len(graph_nodes(_young(torch.Tensor)))

    def overwrote_weights(self, message: str) -> bool:
        """Whether the saved tensor that the failed backward complains of lives in a parameter's memory."""
        weights = _young(torch.nn.Parameter)
        for optimizer in _young(torch.optim.Optimizer):
            weights += [weight for group in optimizer.param_groups for weight in group["params"]]
        memory = {weight.untyped_storage().data_ptr() for weight in weights}
        return any(saved.untyped_storage().data_ptr() in memory for saved in self._overwritten(message))

    def _overwritten(self, message):
        for node in graph_nodes(self._failed_roots):
            for name in dir(node):
                if not name.startswith("_raw_saved_"):
                    continue
                try:
                    getattr(node, "saved_tensors" if name == "_raw_saved_tensors" else name.removeprefix("_raw"))
                except RuntimeError as error:
                    if str(error).split("Hint")[0] == message.split("Hint")[0]:
                        raw = getattr(node, name)
                        held = raw if isinstance(raw, tuple) else (raw,)
                        yield from _tensors(saved.data for saved in held)

    def _watched(self, function, first_parameter):
        def watched(*args, **kwargs):
            roots = _tensors(args[0] if args else kwargs[first_parameter])
            try:
                with self._recording(roots):
                    return function(*args, **kwargs)
            except RuntimeError:
                self._failed_roots += roots
                raise

        return watched

    @contextmanager
    def _recording(self, roots):
        if not self._detailed:
            yield
            return
        leaves = [node.variable for node in graph_nodes(roots) if hasattr(node, "variable")]
        leaves += [root for root in roots if root.is_leaf]
        reached, moved = set(), set()

        def hook_for(name):
            def hook(gradient):
                if gradient is not None:
                    reached.add(name)
                    if gradient.to_dense().any():
                        moved.add(name)

            return hook

        handles = [leaf.register_hook(hook_for(self._name(leaf))) for leaf in leaves if leaf.requires_grad]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()
        self.backwards.append(Backward(self._here(), frozenset(reached), frozenset(moved)))

    def _before_step(self, optimizer, *_):
        if self._detailed:
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            gradients = {self._name(w): None if w.grad is None else _numbers(w.grad) for w in weights}
            self.steps.append(Step(self._here(), gradients, self.live_nodes()))

    def _user_frames(self):
        frame = inspect.currentframe()
        while frame:
            if frame.f_code.co_filename.startswith(self._prefix):
                yield frame
            frame = frame.f_back

    def _here(self):
        return next((self.place(frame.f_code.co_filename, frame.f_lineno) for frame in self._user_frames()), None)

    def _name(self, leaf):
        if id(leaf) not in self._names:
            self._name_leaves()
        if id(leaf) not in self._names:
            self._register("leaf", leaf)
        return self._names[id(leaf)]

    def _register(self, name, leaf):
        unique = name if name not in self._leaves else f"{name}#{len(self._leaves)}"
        self._names[id(leaf)], self._leaves[unique] = unique, leaf

    def _name_leaves(self):
        scopes = [self._globals, *(frame.f_locals for frame in reversed(list(self._user_frames())))]
        # Modules go first, so that a loop variable left over from `parameters()` does not name a weight.
        for loose in (False, True):
            seen = set()
            pending = deque(item for scope in scopes for item in scope.items() if not item[0].startswith("__"))
            while pending:
                path, value = pending.popleft()
                if id(value) in seen:
                    continue
                seen.add(id(value))
                if isinstance(value, torch.nn.Module):
                    for name, weight in value.named_parameters():
                        if id(weight) not in self._names:
                            self._register(f"{path}.{name}", weight)
                elif loose and _is_trainable(value) and id(value) not in self._names:
                    self._register(path, value)
                pending.extend((f"{path}.{key}", member) for key, member in self._members(value))

    @staticmethod
    def _members(value):
        if isinstance(value, dict):
            return value.items()
        if isinstance(value, list | tuple | deque):
            return enumerate(value)
        if isinstance(value, torch.Tensor | torch.optim.Optimizer | type) or inspect.ismodule(value):
            return ()
        return [item for item in getattr(value, "__dict__", {}).items() if not item[0].startswith("_")]

"""Joins the library models to one run of the interpreter."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import takewhile

from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Backward
from gradpath.domain.guards import ALWAYS, NEVER, Basis
from gradpath.domain.values import ABSENT, Arguments, Unknown, Value
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Native
from gradpath.models import tables
from gradpath.models.config import settings  # noqa: F401
from gradpath.models.frameworks import accelerators, lightning, pretrained, stable_baselines, surroundings, tensordict  # noqa: F401
from gradpath.models.python import copies, paths, processes, standard  # noqa: F401
from gradpath.models.registry import Registry, alias, constant, define, resolve_with
from gradpath.models.torch import (  # noqa: F401
    datasets,
    distributions,
    functional,
    gradients,
    layers,
    operations,
    optimizers,
    tensors,
    unseen,
)


class Libraries:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self.autograd = Autograd(vm, tensors.TorchTensor)
        self.library = Registry().find

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value:
        return unseen.call_unknown(self._vm, callee, arguments)

    @property
    def operations(self) -> int:
        return len(self.autograd.nodes) + len(self.autograd.events)

    @property
    def faults(self) -> int:
        return len(self.autograd.faults)

    @property
    def changes(self) -> int:
        return self.autograd.activity + self.autograd.writes + len(self.autograd.faults)

    @property
    def activity(self) -> int:
        return self.autograd.activity

    def reached_back(self, start: int, end: int) -> bool:
        later = takewhile(lambda event: event.time > end, reversed(self.autograd.events))
        walked = (node for event in later if isinstance(event, Backward) for node in event.nodes)
        return any(start < node.time < end and node.leaf is None for node in walked)

    def did_more(self, start: int, end: int) -> bool:
        recent = list(takewhile(lambda node: node.time > start, reversed(self.autograd.nodes)))
        known = {node.site.node for node in recent if node.time < end}
        return any(node.attached and node.site.node not in known for node in recent)

    def isolated(self, action: Callable[[], None]) -> None:
        autograd = self.autograd
        modes = autograd.enabled, autograd.inference, autograd.autocast
        autograd.enabled, autograd.inference, autograd.autocast = ALWAYS, NEVER, NEVER
        try:
            action()
        finally:
            autograd.enabled, autograd.inference, autograd.autocast = modes


def _operation(prefix: str, name: str, registry: Registry) -> Value:
    if name.startswith("_foreach_") and tables.operation(name.removeprefix("_foreach_")):
        return Native(partial(gradients.for_each_tensor, name.removeprefix("_foreach_")), whole=True)
    for candidate in (prefix + name, name):
        if tables.operation(candidate) is not None and not name.startswith("__"):
            return Native(lambda vm, arguments, found=candidate: operations.apply(vm, found, arguments), whole=True)  # type: ignore[misc]
    return ABSENT


def _has_gpu(vm: Machine, arguments: Arguments) -> Value:
    return vm.answers.setdefault(("gpu",), Unknown("it depends on the machine", Basis.UNSEEN, is_plain=True))


for _prefix in ("", "nn.functional.", "linalg.", "special.", "fft."):
    resolve_with(f"torch.{_prefix}".rstrip("."), partial(_operation, _prefix))
for _name in ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode"):
    alias(f"torch.autograd.{_name}", f"torch.{_name}")
alias("torch.autograd.grad_mode", "torch")
alias("torch.autograd.function", "torch.autograd")
alias("torch.autograd.variable", "torch.autograd")
alias("torch.nn.utils.clip_grad", "torch.nn.utils")
alias("torch.nn.utils.convert_parameters", "torch.nn.utils")
define("torch.cuda", "is_available", _has_gpu)
constant("torch.pi", 3.141592653589793)
constant("torch.inf", float("inf"))

"""The names in `torch` that the operation table answers for, and those that only describe the machine."""

from __future__ import annotations

import math
from functools import partial

from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Unknown, Value
from gradpath.models import api, tables
from gradpath.models.api import Machine, Native
from gradpath.models.torch import gradients, operations


def _operation(prefix: str, name: str, find: api.Find) -> Value:
    if name.startswith("_foreach_") and tables.operation(name.removeprefix("_foreach_")):
        return Native(partial(gradients.for_each_tensor, name.removeprefix("_foreach_")), whole=True)
    found = next((each for each in (prefix + name, name) if tables.operation(each) is not None), None)
    if found is None or name.startswith("__"):
        return ABSENT
    return Native(lambda vm, arguments: operations.apply(vm, found, arguments), whole=True)


@api.per_run
def _has_gpu(vm: Machine) -> Unknown:
    return Unknown("it depends on the machine", Basis.UNSEEN, is_plain=True)


for _prefix in ("", "nn.functional.", "linalg.", "special.", "fft."):
    api.resolve_with(f"torch.{_prefix}".rstrip("."), partial(_operation, _prefix))
for _name in ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode"):
    api.alias(f"torch.autograd.{_name}", f"torch.{_name}")
api.alias("torch.autograd.grad_mode", "torch")
api.alias("torch.autograd.function", "torch.autograd")
api.alias("torch.autograd.variable", "torch.autograd")
api.alias("torch.nn.utils.clip_grad", "torch.nn.utils")
api.alias("torch.nn.utils.convert_parameters", "torch.nn.utils")
api.define("torch.cuda", "is_available", lambda vm, _: _has_gpu(vm))
api.constant("torch.pi", math.pi)
api.constant("torch.inf", math.inf)

"""The functions of einops. Whether one gives a view depends on the strides, so each counts as a copy."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.domain.values import Arguments, Unknown, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import operand
from gradpath.models.tables import Behaviour
from gradpath.models.torch.call import Call


def _apply(name: str, vm: Machine, arguments: Arguments) -> Value:
    subject, reduction = arguments.get(0, "tensor"), arguments.get(2, "reduction")
    op = {"rearrange": "reshape", "repeat": "repeat"}.get(name, reduction)
    if type(subject) is Unknown and type(op) is str:
        # As its own method would: data stays data, and a note names what hid the subject.
        return api.call_method(vm, subject, op, *arguments.values()[1:2])
    if not isinstance(subject, (Tensor, arrays.Array)) or type(op) is not str:
        return api.call_unseen(vm, Unknown(f"what `einops.{name}` is given cannot be seen"), arguments)
    typed = shapes.infer(vm, f"einops.{name}", arguments)
    if isinstance(subject, arrays.Array):
        return arrays.make(vm, typed.result()._replace(dtype=None), subject.sources, certain=False)
    autograd = autograd_of(vm)
    call = Call(autograd, op, [operand(autograd, subject)], lambda needs: Behaviour(attached=needs, flows=(0,)))
    return call.output(0, typed.noted_on(call.node).result())


for _name in ("rearrange", "reduce", "repeat"):
    api.define("einops", _name, partial(_apply, _name))
api.alias("einops.einops", "einops")

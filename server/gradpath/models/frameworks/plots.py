"""Matplotlib and seaborn, which turn what they draw into arrays."""

from __future__ import annotations

from gradpath.domain.values import Arguments, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native
from gradpath.models.frameworks.loggers import Observer
from gradpath.models.numpy import arrays


class _Plots(Observer):
    def attribute(self, vm: Machine, name: str) -> Value:
        def draw(vm: Machine, arguments: Arguments) -> Value:
            for value in arguments.positional[:2]:
                arrays.refuse_attached(vm, value, f"Matplotlib's `{name}`", api.autograd_of(vm).enabled)
            return self

        return Native(draw) if name in ("plot", "scatter", "imshow", "hist", "semilogy") else self


for _name in ("matplotlib", "pylab", "seaborn"):
    api.default(_name, _Plots())

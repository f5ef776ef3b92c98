"""Loggers, and other libraries that take no part in autograd."""

from __future__ import annotations

from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.values import Arguments, Function, Part, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine, Model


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
        """As a decorator, such as Loguru's `catch`, it leaves the function as it is."""
        given = arguments.get(0)
        return given if type(given) is Function else self

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return datum()

    def scalar(self, vm: Machine) -> Value:
        return Unknown(basis=Basis.UNSEEN, is_plain=True)

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, vm.numbers.symbol(0), lambda _: self)]


for _name in ("logging", "warnings", "pprint", "gc", "loguru", "termcolor", "rich"):
    api.default(_name, Observer())
for _name in ("wandb", "mlflow", "tensorboardX", "torch.utils.tensorboard"):
    api.default(_name, Observer())

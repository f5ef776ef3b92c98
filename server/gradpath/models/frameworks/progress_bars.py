"""The progress bars of tqdm and Rich, which yield what their iterable yields."""

from __future__ import annotations

from gradpath.domain.values import Arguments, Value
from gradpath.models import api
from gradpath.models.api import Generator, Machine, Native, Stream
from gradpath.models.frameworks.loggers import Observer


class _Bar(Stream):
    def attribute(self, vm: Machine, name: str) -> Value:
        return Observer()


@api.function("rich.progress", "track")
def _bar(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.get(0, "iterable")
    if given is None:
        return Observer()
    iterable = api.iterable(vm, given)
    return iterable if type(iterable) is Generator else _Bar(api.parts(vm, iterable))


@api.function("tqdm", "trange")
def _range_bar(vm: Machine, arguments: Arguments) -> Value:
    return _bar(vm, Arguments([api.call_library(vm, "builtins.range", *arguments.positional)]))


api.define_type("tqdm.tqdm", _bar, write=Native(api.nothing, whole=True))
for _name in ("auto", "rich", "notebook", "autonotebook"):
    api.alias(f"tqdm.{_name}", "tqdm")

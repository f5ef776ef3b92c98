"""State that lasts for one run, with a type and an owner."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    from gradpath.interpreter.machine import Machine

_Key = ParamSpec("_Key")
_Result = TypeVar("_Result")


def per_run(
    function: Callable[Concatenate[Machine, _Key], _Result],
) -> Callable[Concatenate[Machine, _Key], _Result]:
    """Like `functools.cache`, for one run. A function that returns a new container gives its module state."""

    @wraps(function)
    def memoised(vm: Machine, /, *arguments: _Key.args, **keywords: _Key.kwargs) -> _Result:
        key = (function, *arguments, *keywords.items()) if arguments or keywords else function
        try:
            return vm.memos[key]  # type: ignore[return-value]  # The key names the function that made it.
        except KeyError:
            pass
        made = vm.memos[key] = function(vm, *arguments, **keywords)
        return made

    return memoised

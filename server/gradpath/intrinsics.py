"""What a stub can say that plain Python cannot. `docs/stubs.md` is the manual.

gradpath reads a stub and never runs it, so these signatures are for editors and type checkers.
"""

from typing import Any, TypeVar

_Default = TypeVar("_Default")
_ONLY_IN_STUBS = "this function has a meaning only in a stub that gradpath reads"


def data(*sources: object) -> Any:
    """Some number, string, array or container of them, read from `sources`. It has no graph, and a test of it can go
    either way."""
    raise NotImplementedError(_ONLY_IN_STUBS)


def tensor(*inputs: object, saves: bool = False) -> Any:
    """A new tensor that is differentiable in every tensor among `inputs`, which may be lists of them.

    With `saves`, backward needs the inputs as they were, and frees them.
    """
    raise NotImplementedError(_ONLY_IN_STUBS)


def unknown(why: str, *given: object) -> Any:
    """The result of code that the stub does not describe. That code may do anything to what it is `given`."""
    raise NotImplementedError(_ONLY_IN_STUBS)


def setting(name: str, default: _Default) -> _Default:
    """A value that the user may change. A finding that needs another value than `default` says so, by `name`."""
    raise NotImplementedError(_ONLY_IN_STUBS)


def is_known(value: object) -> bool:
    """Whether gradpath can see what a value is. Asking first keeps a stub from branching on an unknown."""
    raise NotImplementedError(_ONLY_IN_STUBS)


def derived(why: str, source: object) -> Any:
    """A value that may or may not have the graph of `source`, which is left as it was."""
    raise NotImplementedError(_ONLY_IN_STUBS)


def defines(value: object, name: str) -> bool:
    """Whether `value` is an instance of a class that is seen to have this member. It never goes both ways."""
    raise NotImplementedError(_ONLY_IN_STUBS)

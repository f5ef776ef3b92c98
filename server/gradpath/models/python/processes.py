"""Threads, processes, and what is sent between them."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import negate
from gradpath.domain.history import SoundnessGap
from gradpath.domain.values import Arguments, Choice, Dict, Instance, List, Unknown, Value, boolean
from gradpath.interpreter.containers import dicts, lists
from gradpath.interpreter.evaluation import calls, operators
from gradpath.interpreter.evaluation.imports import Library
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.models.python.copies import refuse_attached
from gradpath.models.registry import alias, autograd_of, define, define_class, function, nothing
from gradpath.models.torch.modules import on_instance

_HAS_WORKERS = ("has workers",)


def _send(vm: Machine, value: Value, depth: int = 4) -> None:
    """Pickle a value for another process, which refuses tensors that have a graph."""
    if isinstance(value, Tensor):
        for guard, real in autograd_of(vm).variants(value):
            vm.under(guard, partial(refuse_attached, vm, real, "process"))
    elif depth and type(value) in (List, Choice):
        pairs = value.arms if type(value) is Choice else lists.present(lists.live(vm, value))
        for guard, inner in pairs:
            vm.under(guard, partial(_send, vm, inner, depth - 1))
    elif depth:
        for inner in vm.contents(value):
            _send(vm, inner, depth - 1)


def _put(vm: Machine, arguments: Arguments) -> None:
    _send(vm, arguments.get(1, "obj"))
    vm.escape(arguments.get(1, "obj"))


def _received(vm: Machine, arguments: Arguments) -> Value:
    return Unknown("it comes from another process or thread")


def _make_queue(vm: Machine, queue: Instance, arguments: Arguments) -> None:
    queue.state = queue.attrs["queue"] = List(vm, [], "deque")


def _use_queue(name: str, vm: Machine, queue: Instance, arguments: Arguments) -> Value:
    """A queue between threads. It is a deque until there is another thread, whose timing we cannot see."""
    items = queue.state
    if _HAS_WORKERS in vm.answers or queue.escaped or type(items) is not List:
        vm.escape(List(vm, [items, *arguments.values()]))
        return _received(vm, arguments)
    if name.startswith("put"):
        return calls.call_method(vm, items, "append", arguments.get(0, "item"))
    if name.startswith("get"):
        return calls.call_method(vm, items, "popleft")
    return iteration.length(vm, items) if name == "qsize" else boolean(negate(operators.truth(vm, items)))


def _start_worker(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    worker.attrs.update(
        _target=arguments.get(1, "target"), _args=arguments.get(3, "args"), _kwargs=arguments.get(4, "kwargs")
    )


def _run_target(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    target, given, keywords = (worker.attrs.get(name) for name in ("_target", "_args", "_kwargs"))
    if target is not None:
        call = Arguments() if given is None else calls.spread(vm, given)
        call.keywords = {key: value for _, key, value in dicts.entries(vm, keywords)} if type(keywords) is Dict else {}
        calls.call(vm, target, call)


def _start(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    """A worker runs to its end at once. Grad mode is local to a thread, so it starts with the default."""
    vm.answers[_HAS_WORKERS] = True
    vm.host.isolated(lambda: calls.call_method(vm, worker, "run"))
    vm.history.soundness_gaps.append(SoundnessGap(vm.tick(), ""))


@function("threading", "Timer")
@function("concurrent.futures", "ThreadPoolExecutor")
def _unseen_threads(vm: Machine, arguments: Arguments) -> Value:
    vm.answers[_HAS_WORKERS] = True
    return calls.call_unseen(vm, Unknown("it runs code in another thread"), arguments)


@function("multiprocessing", "spawn")
def _spawn(vm: Machine, arguments: Arguments) -> None:
    given = arguments.get(1, "args")
    calls.call(vm, arguments.get(0, "fn"), (Arguments() if given is None else calls.spread(vm, given)).after(0))


def _pool_call(spread: bool, vm: Machine, arguments: Arguments) -> Value:
    """`Pool.map` and its like run the function once here, on an element that stands for all."""
    given = arguments.get(2, "args", arguments.get(None, "iterable"))
    _send(vm, given)
    target = arguments.get(1, "func")
    calls.call(vm, target, calls.spread(vm, given) if spread and given is not None else Arguments([Unknown()]))
    return _received(vm, arguments)


_WORKER = {
    "__init__": on_instance(_start_worker),
    "run": on_instance(_run_target),
    "start": on_instance(_start),
    **dict.fromkeys(("join", "terminate", "close", "setDaemon"), nothing),
}
for _name in ("Queue", "SimpleQueue"):
    _uses = ("put", "put_nowait", "get", "get_nowait", "qsize", "empty")
    define_class(
        f"queue.{_name}",
        {"__init__": on_instance(_make_queue), **{use: on_instance(partial(_use_queue, use)) for use in _uses}},
    )
define_class("threading.Thread", _WORKER)
define_class("multiprocessing.Process", _WORKER)
for _name in ("Queue", "SimpleQueue", "JoinableQueue", "Connection"):
    define_class(
        f"multiprocessing.{_name}",
        {
            "__init__": nothing,
            **dict.fromkeys(("put", "put_nowait", "send"), _put),
            **dict.fromkeys(("get", "get_nowait", "recv"), _received),
        },
    )
define_class(
    "multiprocessing.Pool",
    {
        "__init__": nothing,
        "__enter__": lambda vm, given: given.get(0),
        "__exit__": nothing,
        **dict.fromkeys(("map", "imap", "starmap", "imap_unordered"), partial(_pool_call, False)),
        **dict.fromkeys(("apply", "apply_async"), partial(_pool_call, True)),
    },
)
define(
    "multiprocessing",
    "Pipe",
    lambda vm, _: lists.make_tuple(vm, [Instance(vm, vm.host.library("multiprocessing.Connection")) for _ in range(2)]),
)
define("multiprocessing", "get_context", lambda vm, _: Library("multiprocessing"))
alias("torch.multiprocessing", "multiprocessing")

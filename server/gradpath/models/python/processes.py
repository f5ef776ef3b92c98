"""Threads, processes, and what is sent between them."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import negate
from gradpath.domain.history import SoundnessGap
from gradpath.domain.sites import Site
from gradpath.domain.values import Arguments, Choice, Dict, Function, Instance, List, Unknown, Value, boolean
from gradpath.models import api
from gradpath.models.api import Library, Machine
from gradpath.models.python.copies import refuse_attached


class _Queued(api.State):
    def __init__(self, items: List) -> None:
        self.items = items


@api.per_run
def _workers(vm: Machine) -> list[Site]:
    """Where other threads and processes have been started."""
    return []


def _pickles_itself(value: Instance) -> str:
    """The method with which an object says what of it is pickled, if it has one."""
    return next((name for name in ("__reduce__", "__getstate__") if type(value.cls.find(name)) is Function), "")


def _send(vm: Machine, value: Value, depth: int = 4) -> None:
    """Pickle a value for another process, which refuses tensors that have a graph."""
    if isinstance(value, Tensor):
        for guard, real in api.autograd_of(vm).variants(value):
            vm.under(guard, partial(refuse_attached, vm, real, by_deepcopy=False))
    elif depth and isinstance(value, (List, Choice)):
        pairs = value.arms if type(value) is Choice else api.elements(vm, value)
        for guard, inner in pairs:
            vm.under(guard, partial(_send, vm, inner, depth - 1))
    elif depth and type(value) is Instance and (method := _pickles_itself(value)):
        _send(vm, api.call_method(vm, value, method), depth - 1)
    elif depth:
        for inner in vm.contents(value):
            _send(vm, inner, depth - 1)


def _put(vm: Machine, channel: Instance, arguments: Arguments) -> None:
    _send(vm, arguments.get(0, "obj"))
    vm.escape(arguments.get(0, "obj"))


def _received(*given: object) -> Value:
    return Unknown("it comes from another process or thread")


def _make_queue(vm: Machine, queue: Instance, arguments: Arguments) -> None:
    items = queue.attrs["queue"] = List(vm, [], "deque")
    queue.state = _Queued(items)


def _use_queue(name: str, vm: Machine, queue: Instance, arguments: Arguments) -> Value:
    """A queue between threads. It is a deque until there is another thread, whose timing we cannot see."""
    queued = queue.state_as(_Queued)
    items = queued.items if queued else None
    if _workers(vm) or queue.escaped or items is None:
        vm.escape(List(vm, [items, *arguments.values()]))
        return _received()
    if name.startswith("put"):
        return api.call_method(vm, items, "append", arguments.get(0, "item"))
    if name.startswith("get"):
        return api.call_method(vm, items, "popleft")
    return api.length(vm, items) if name == "qsize" else boolean(negate(api.truth(vm, items)))


def _make_worker(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    worker.attrs.update(
        _target=arguments.get(1, "target"), _args=arguments.get(3, "args"), _kwargs=arguments.get(4, "kwargs")
    )


def _unpacked(vm: Machine, given: Value) -> Arguments:
    return Arguments() if given is None else api.spread(vm, given)


def _run_target(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    target, given, keywords = (vm.read(worker.attrs.get(name)) for name in ("_target", "_args", "_kwargs"))
    if target is not None:
        call = _unpacked(vm, given)
        if type(keywords) is Dict:
            call.keywords = {key: value for _, key, value in api.dict_items(vm, keywords) if isinstance(key, str)}
        api.call(vm, target, call)


def _start(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    """A worker runs to its end at once. Grad mode is local to a thread, so it starts with the default."""

    def run() -> None:
        api.call_method(vm, worker, "run")

    _workers(vm).append(vm.site())
    vm.host.isolated(run)
    vm.history.soundness_gaps.append(SoundnessGap(vm.tick(), ""))


@api.function("threading", "Timer")
@api.function("concurrent.futures", "ThreadPoolExecutor")
def _unseen_threads(vm: Machine, arguments: Arguments) -> Value:
    _workers(vm).append(vm.site())
    return api.call_unseen(vm, Unknown("it runs code in another thread"), arguments)


@api.function("multiprocessing", "spawn")
def _spawn(vm: Machine, arguments: Arguments) -> None:
    api.call(vm, arguments.get(0, "fn"), _unpacked(vm, arguments.get(1, "args")).after(0))


def _pool_call(spread: bool, vm: Machine, pool: Instance, arguments: Arguments) -> Value:
    """`Pool.map` and its like run the function once here, on a summary element."""
    given = arguments.get(1, "args", arguments.get(None, "iterable"))
    _send(vm, given)
    target = arguments.get(0, "func")
    api.call(vm, target, api.spread(vm, given) if spread and given is not None else Arguments([Unknown()]))
    return _received()


@api.function("multiprocessing", "Pipe")
def _pipe(vm: Machine, arguments: Arguments) -> Value:
    return api.make_tuple(vm, [api.instantiate(vm, "multiprocessing.Connection") for _ in range(2)])


_IGNORED = "join terminate close setDaemon"
_CHANNEL: dict[str, api.Method] = {
    "__init__": api.nothing,
    "put put_nowait send": _put,
    "get get_nowait recv": _received,
}
_USES = {use: partial(_use_queue, use) for use in ("put", "put_nowait", "get", "get_nowait", "qsize", "empty")}
for _name in ("queue.Queue", "queue.SimpleQueue"):
    api.define_class(_name, {"__init__": _make_queue, **_USES})
for _name in ("threading.Thread", "multiprocessing.Process"):
    api.define_class(_name, {"__init__": _make_worker, "run": _run_target, "start": _start, _IGNORED: api.nothing})
for _name in ("Queue", "SimpleQueue", "JoinableQueue", "Connection"):
    api.define_class(f"multiprocessing.{_name}", _CHANNEL)
api.define_class(
    "multiprocessing.Pool",
    {
        "__init__ __exit__": api.nothing,
        "__enter__": lambda vm, pool, _: pool,
        "map imap starmap imap_unordered": partial(_pool_call, False),
        "apply apply_async": partial(_pool_call, True),
    },
)
api.define("multiprocessing", "get_context", lambda vm, _: Library("multiprocessing"))
api.alias("torch.multiprocessing", "multiprocessing")

"""Run a program in real PyTorch and say what happened. Torch is imported once, and each run is a fork."""

import gc
import io
import itertools
import multiprocessing
import os
import random
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch._dynamo  # The first optimizer imports it, which would cost each fork a second.

from tests.support import observer as observer_module
from tests.support.observer import Backward, Observer, Step
from tests.support.programs import MAIN, Place, Program, on_disk

TIMEOUT_SECONDS = 120
OVERWRITTEN = "modified by an inplace operation"
RULE_OF_ERROR = {
    "Trying to backward through the graph a second time": "freed-graph",
    "Can't call numpy() on Tensor that requires grad": "numpy-on-graph",
    "Concatenation operation is not implemented for NumPy arrays": "numpy-on-graph",
    "'numpy.ndarray' and 'Tensor'": "numpy-on-graph",
    "does not require grad and does not have a grad_fn": "no-graph",
    "One of the differentiated Tensors does not require grad": "no-graph",
    "appears to not have been used in the graph": "no-graph",
    "leaf Variable that requires grad is being used in an in-place operation": "leaf-mutated",
    "can't optimize a non-leaf Tensor": "non-leaf-parameter",
    "Only Tensors created explicitly by the user (graph leaves) support the deepcopy": "graph-copied",
    "Cowardly refusing to serialize non-leaf tensor": "graph-copied",
    "stack(): functions with out=... arguments don't support automatic differentiation": "graph-copied",
    "Inference tensors cannot be saved for backward": "inference-tensor",
    "Inplace update to inference tensor outside InferenceMode": "inference-tensor",
    "Index tensor must have the same number of dimensions": "shape-mismatch",
    "shapes cannot be multiplied": "shape-mismatch",
    "The size of tensor a": "shape-mismatch",
    "Sizes of tensors must match": "shape-mismatch",
    "Dimension out of range": "shape-mismatch",
    "grad can be implicitly created only for scalar outputs": "shape-mismatch",
    "could not broadcast input array": "shape-mismatch",
    "is invalid for input of size": "shape-mismatch",
    "Expected hidden": "shape-mismatch",
    "must match event_shape": "shape-mismatch",
    "Boolean value of Tensor with more than one value": "shape-mismatch",
    "only one element tensors can be converted": "shape-mismatch",
    "must be the same as input size": "shape-mismatch",
    "multi-target not supported": "shape-mismatch",
    "Tensors must have same number of dimensions": "shape-mismatch",
    "hx should also be": "shape-mismatch",
    "channels instead": "shape-mismatch",
    "invalid index of a 0-dim tensor": "shape-mismatch",
    "expected target dtype to be Long": "dtype-mismatch",
    "and bias type": "dtype-mismatch",
    "iteration over a 0-d tensor": "shape-mismatch",
    "must have the same dtype": "dtype-mismatch",
    "the `-` operator, with a bool tensor": "dtype-mismatch",
    "Expected dtype int32/int64 for index": "dtype-mismatch",
    "Found dtype": "dtype-mismatch",
    "Expected all tensors to be on the same device": "device-mismatch",
    "device type tensor to numpy": "device-mismatch",
    "stride in the given numpy array is negative": "unsupported-operation",
    "torch.utils.checkpoint is incompatible with": "unsupported-operation",
    "step must be greater than zero": "unsupported-operation",
}


@dataclass(frozen=True)
class Run:
    error: str = ""
    """`Type: message`, or empty if the program finished."""
    raised_at: Place | None = None
    """The program's innermost line in the traceback. For a lost saved tensor, the line that calls the backward."""
    rule: str | None = None
    """The crash rule that the error belongs to, if any."""
    output: str = ""
    backwards: tuple[Backward, ...] = ()
    steps: tuple[Step, ...] = ()
    weights: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """The last value of each parameter, and of each other leaf that requires grad."""
    live_nodes: int = 0
    """The graph nodes still held when the program ends."""

    @property
    def trained(self) -> frozenset[str]:
        """The parameters that some step found with a gradient other than zero."""
        return frozenset().union(*(step.moved for step in self.steps))


def differing_weights(first: Run, second: Run) -> set[str]:
    """The weights that ended with different values, or that only one run has."""

    def same(name):
        ours, theirs = first.weights.get(name), second.weights.get(name)
        if ours is None or theirs is None or len(ours) != len(theirs):
            return False
        return np.allclose(ours, theirs, rtol=1e-5, atol=1e-7, equal_nan=True)

    return {name for name in first.weights.keys() | second.weights.keys() if not same(name)}


def run(
    program: Program,
    *,
    entry: str = MAIN,
    args: Sequence[str] = (),
    seed: int = 0,
    detailed: bool = True,
    fork: bool = True,
    prepare: Callable[[dict], None] | None = None,
) -> Run:
    """Run `entry` as a script, with every random generator seeded.

    Without `detailed`, only the error is recorded. Without `fork` the run is faster, but nothing stops a program
    that hangs or changes torch's global state. `prepare` may add to the script's globals before it starts.
    """
    with on_disk(program) as root:

        def execute():
            return _execute(root, entry, args, seed, detailed, prepare)

        return _in_fork(execute) if fork and hasattr(os, "fork") else execute()


def _in_fork(execute):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=lambda: theirs.send(execute()))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(TIMEOUT_SECONDS) else Run(error="the program timed out")
    except EOFError:
        return Run(error="the program's process died")
    finally:
        child.kill()
        child.join()
        ours.close()


def _execute(root, entry, args, seed, detailed, prepare):
    script = root / entry
    module = types.ModuleType("__main__")
    module.__file__ = str(script)
    if prepare:
        prepare(vars(module))
    observer = Observer(root, vars(module), detailed=detailed)
    outcome = {}
    with _as_script(root, module, args, seed) as output, observer.watching():
        try:
            exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(module))
        except SystemExit as stop:
            outcome = {"error": f"SystemExit: {stop.code}"} if stop.code else {}
        except Exception as error:
            outcome = _describe(error, observer)
        if detailed:
            outcome |= {"weights": observer.weights(), "live_nodes": observer.live_nodes()}
        vars(module).clear()
    return Run(output=output.getvalue(), backwards=tuple(observer.backwards), steps=tuple(observer.steps), **outcome)


def _describe(error, observer):
    # NumPy wraps the refusal of an attached tensor in an error of its own.
    message = f"{error} {error.__cause__ or ''}"
    if OVERWRITTEN in message:
        rule = "stale-weights" if observer.overwrote_weights(str(error)) else "saved-tensor-mutated"
    else:
        rule = next((rule for text, rule in RULE_OF_ERROR.items() if text in message), None)
        rule = "unsupported-operation" if type(error) is NotImplementedError and not str(error) else rule
    frames = traceback.walk_tb(error.__traceback__)
    if rule == "freed-graph" or OVERWRITTEN in message:
        frames = itertools.takewhile(lambda entry: entry[0].f_globals is not vars(observer_module), frames)
    places = [place for frame, line in frames if (place := observer.place(frame.f_code.co_filename, line))]
    return {"error": f"{type(error).__name__}: {error}", "raised_at": places[-1] if places else None, "rule": rule}


@contextmanager
def _as_script(root, module, args, seed):
    """Give the program a fresh interpreter's view, and take back what it changes."""
    script = Path(module.__file__)
    output = io.StringIO()
    with ExitStack() as stack:
        # The program's own modules come before those of the tests that have the same name.
        own = {path.stem for path in script.parent.iterdir()}
        shadowed = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in own}
        stack.callback(sys.modules.update, shadowed)
        stack.callback(_restore_modules, root, set(sys.modules), sys.modules["__main__"])
        stack.callback(os.chdir, os.getcwd())
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        stack.callback(gc.unfreeze)
        path = [str(script.parent), *sys.path]
        stack.enter_context(mock.patch.multiple(sys, argv=[script.name, *args], path=path, dont_write_bytecode=True))
        stack.enter_context(redirect_stdout(output))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        sys.modules["__main__"] = module
        os.chdir(root)
        torch.set_num_threads(1)
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        gc.freeze()
        yield output


def _restore_modules(root, before, main):
    sys.modules["__main__"] = main
    for name in sys.modules.keys() - before:
        attributes = vars(sys.modules[name])
        if str(root) in f"{attributes.get('__file__')} {attributes.get('__path__')}":
            del sys.modules[name]
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(str(root))]:
        del sys.path_importer_cache[folder]

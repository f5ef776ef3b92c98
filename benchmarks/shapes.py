"""Runs training scripts for a few updates, and compares the tensors that they assign with the types that we state.

    python -m benchmarks.shapes ROOT 'SCRIPT [ARGUMENT ...]' ...

The scripts are executed, so read them first. Gymnasium serves for `gym` and for its own older versions,
and a mock for TensorBoard.
"""

from __future__ import annotations

import ast
import contextlib
import io
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from gradpath.api import Project
from gradpath.autograd.types import TensorType
from gradpath.explain import types
from gradpath.explain.index import indexes
from gradpath.workspace import Workspace

STEPS = 6
MAKE, TRANSFORM = gymnasium.make, gymnasium.wrappers.TransformObservation
Place = tuple[int, int]
Real = tuple[tuple[int, ...], str]


class Enough(BaseException):
    """The script has made its updates."""


class Recorder(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        names = [each for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name)]
        # A name that is unpacked to twice, such as `_`, ends with its last value.
        stored = {each.id: each for each in names if isinstance(each.ctx, ast.Store)}.values()
        return [node, *(ast.parse(f"_note_({each.lineno}, {each.col_offset}, {each.id})").body[0] for each in stored)]


def observe(root: Path, script: Path, arguments: list[str]) -> tuple[dict[Place, set[Real]], set[Place]]:
    """The shapes and dtypes of each assignment target, and the targets that held tensors."""
    seen: dict[Place, set[Real]] = {}
    tensors: set[Place] = set()
    steps = iter(range(STEPS))

    def note(line: int, column: int, value: object) -> None:
        if isinstance(value, (torch.Tensor, np.ndarray)):
            seen.setdefault((line, column), set()).add((tuple(value.shape), str(value.dtype).removeprefix("torch.")))
            tensors.update([(line, column)] * isinstance(value, torch.Tensor))

    def count(*_: object) -> None:
        if next(steps, None) is None:
            raise Enough

    code = compile(ast.fix_missing_locations(Recorder().visit(ast.parse(script.read_text()))), script, "exec")
    sys.modules.update({"gym": gymnasium, "torch.utils.tensorboard": mock.MagicMock()})
    with (
        register_optimizer_step_post_hook(count),
        mock.patch.object(gymnasium, "make", lambda *given, autoreset=None, **options: MAKE(*given, **options)),
        mock.patch.object(gymnasium.wrappers, "TransformObservation", lambda env, f: TRANSFORM(env, f, None)),
        mock.patch.multiple(sys, argv=[str(script), *arguments], path=[str(root), *sys.path]),
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.chdir(scratch),
        contextlib.suppress(Enough),
    ):
        exec(code, {"__name__": "__main__", "__file__": str(script), "_note_": note})
    return seen, tensors


def stated(root: Path, script: Path) -> dict[Place, list[TensorType]]:
    result = Project(Workspace([root])).check([script], explain=True)
    index = next(each for each in indexes(result._analysis.recordings, script) if each.recording.is_script)
    targets = (node for node in ast.walk(index.recording.modules[script].source.tree) if isinstance(node, ast.Name))
    return {(node.lineno, node.col_offset): types.types_of(index, node) for node in targets}


def allows(own: list[TensorType], real: Real) -> bool:
    """Whether what a hover states is true. It gives a size, or the dtype, only if every pass has the same."""
    shape, dtype = real
    dtypes, shapes = {each.dtype for each in own}, [each.shape for each in own]
    if len(dtypes) == 1 and dtypes - {None, dtype}:
        return False
    alike = [each for each in shapes if each is not None and len(each) == len(shape)]
    columns = zip(map(set, zip(*alike, strict=True)), shape, strict=False)
    is_wrong = any(len(sizes) == 1 and isinstance(size := sizes.pop(), int) and size != at for sizes, at in columns)
    return None in shapes or (bool(alike) and not is_wrong)


def main() -> int:
    root, total = Path(sys.argv[1]).resolve(), Counter[str]()
    for command in sys.argv[2:]:
        name, *arguments = shlex.split(command)
        (seen, tensors), claims = observe(root, root / name, arguments), stated(root, root / name)
        unranked = []
        for place, reals in sorted(seen.items()):
            own = claims.get(place, [])
            for real in (each for each in reals if own and not allows(own, each)):
                total["wrong"] += 1
                print(f"  wrong: {name}:{place[0]} is {real}, and we state {types.describe(own)}")
            if place in tensors and not (own and all(claim.axes is not None for claim in own)):
                unranked.append(place[0])
        total.update(tensors=len(tensors), ranked=len(tensors) - len(unranked))
        print(f"{name}: the rank of {len(tensors) - len(unranked)} of {len(tensors)} tensors; not on lines {unranked}")
    print(f"Ranked: {total['ranked']} of {total['tensors']}. Wrong: {total['wrong']}.")
    return int(bool(total["wrong"]))


if __name__ == "__main__":
    sys.exit(main())

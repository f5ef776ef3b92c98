"""Runs training scripts for a few updates, and compares the tensors that they assign with the types that we state.

    python -m benchmarks.shapes ROOT 'SCRIPT [ARGUMENT ...]' ...

The scripts are executed, so read them first. `gym` is served by Gymnasium, and TensorBoard by a mock.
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
Place = tuple[int, int]
Real = tuple[tuple[int, ...], str]


class Enough(BaseException):
    """The script has made its updates."""


class Recorder(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        names = [each for each in ast.walk(node.targets[0]) if isinstance(each, ast.Name)]
        stored = [each for each in names if isinstance(each.ctx, ast.Store)]
        return [node, *(ast.parse(f"__note({each.lineno}, {each.col_offset}, {each.id})").body[0] for each in stored)]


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
        mock.patch.multiple(sys, argv=[str(script), *arguments], path=[str(root), *sys.path]),
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.chdir(scratch),
        contextlib.suppress(Enough),
    ):
        exec(code, {"__name__": "__main__", "__file__": str(script), "__note": note})
    return seen, tensors


def stated(root: Path, script: Path) -> dict[Place, list[TensorType]]:
    result = Project(Workspace([root])).check([script], explain=True)
    index = next(each for each in indexes(result._analysis.recordings, script) if each.recording.is_script)
    targets = (node for node in ast.walk(index.recording.modules[script].source.tree) if isinstance(node, ast.Name))
    return {(node.lineno, node.col_offset): types.types_of(index, node) for node in targets}


def allows(own: TensorType, real: Real) -> bool:
    shape, dtype = real
    if own.shape is not None and len(own.shape) != len(shape):
        return False
    sizes = zip(own.shape or (), shape, strict=False)
    return own.dtype in (None, dtype) and all(size == actual or not isinstance(size, int) for size, actual in sizes)


def main() -> int:
    root, total = Path(sys.argv[1]).resolve(), Counter[str]()
    for command in sys.argv[2:]:
        name, *arguments = shlex.split(command)
        (seen, tensors), claims = observe(root, root / name, arguments), stated(root, root / name)
        unranked = []
        for place, reals in sorted(seen.items()):
            own = claims.get(place, [])
            for real in (each for each in reals if own and not any(allows(claim, each) for claim in own)):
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

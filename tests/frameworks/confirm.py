"""Run the cases against the real libraries: `python -m tests.frameworks.confirm [--apart] [PATTERN]`.

It prints the refuted ones.
Each library is imported once and each case is a fork. It is a process of its own, because the libraries patch torch.
"""

import logging
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

from tests.frameworks.listing import CASES, library_of
from tests.support.labels import refuted

APART = {"torchvision", "timm", "bitsandbytes", "deepspeed"}
"""Those of `apart.txt`. With `--apart`, only their cases run, and without it only the others."""
FOLDER = Path(sys.prefix) / "apart"
_IMPORT = re.compile(r"^ *(?:from \S+ import [\w, ]+|import \S+)", re.MULTILINE)


def _import_libraries(case) -> None:
    """Whole statements, since some libraries load a module only when a name is taken from it."""
    import_module(library_of(case))
    own = {name.partition("/")[0].removesuffix(".py") for name in case.files}
    for statement in _IMPORT.findall("\n".join(case.files.values())):
        if statement.split()[1].partition(".")[0] not in own:
            exec(statement.strip(), {})


def _use_folder() -> None:
    """With another build of torch, torchvision cannot load its detection operators, and then fails to describe them."""
    sys.path.insert(0, str(FOLDER))
    with mock.patch("torch.library.register_fake", lambda *args, **options: lambda function: function):
        import_module("torchvision")


def main(*arguments: str) -> int:
    is_apart = "--apart" in arguments
    pattern = next((each for each in arguments if each != "--apart"), "")
    os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    logging.disable(logging.WARNING)
    if is_apart:
        _use_folder()
    chosen = [case for case in CASES if re.search(pattern, case.name) and (library_of(case) in APART) == is_apart]
    for case in chosen:
        _import_libraries(case)
    faults = [f"{case.name}: {fault}" for case in chosen if (fault := refuted(case))]
    print(*faults, f"{len(chosen) - len(faults)} of {len(chosen)} cases are confirmed", sep="\n")
    return int(bool(faults) or not chosen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

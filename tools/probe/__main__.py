"""Writes the tables, or checks them against the installed PyTorch and NumPy."""

from __future__ import annotations

import argparse
import gc
import json
import sys
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from gradpath.models.tables import storage

# The module that probes each table. They are imported on demand, as PyTorch's sample databases take seconds to load.
TABLES = {
    "operations": "operations",
    "layers": "layers",
    "distributions": "distributions",
    "array_operators": "arrays",
    "numpy_functions": "numpy_functions",
}


def render(entries: Mapping[str, Any]) -> str:
    """One entry a line, which is the layout that `storage` relies on."""
    lines = (f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def differences(stored: Any, probed: Any, path: str) -> list[str]:
    if isinstance(stored, dict) and isinstance(probed, dict):
        keys = sorted(stored.keys() | probed.keys())
        return [line for key in keys for line in differences(stored.get(key), probed.get(key), f"{path}/{key}")]
    return [] if stored == probed else [f"{path}: the table has {stored}, the probe found {probed}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.probe", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a table is wrong")
    arguments = parser.parse_args()
    if unknown := [table for table in arguments.tables if table not in TABLES]:
        parser.error(f"there is no table named {unknown[0]}; choose from {', '.join(TABLES)}")

    import_module("torch").set_num_threads(1)
    wrong = []
    for table in arguments.tables or TABLES:
        probe = getattr(import_module(f"tools.probe.{TABLES[table]}"), f"probe_{table}")
        # The sample databases hold millions of objects, which every full collection would walk.
        gc.freeze()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            entries = probe()
        path = storage.DATA / f"{table}.json"
        if arguments.check:
            stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
            wrong += differences(stored, json.loads(render(entries)), table)
        else:
            path.write_text(render(entries), encoding="utf-8", newline="\n")
        print(f"{table}: {len(entries)} entries")
    for line in wrong:
        print(line)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())

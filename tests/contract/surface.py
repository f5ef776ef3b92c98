"""The surface of whichever gradpath is imported. Run as a module, it writes that to `release.json`."""

import inspect
import io
import json
import pkgutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from gradpath import api, results
from gradpath.cli import main
from gradpath.workspace import Workspace
from tests.cli.programs import BUGGY, notebook
from tests.contract.compatibility import json_types, python_names
from tests.contract.wire import converse

RECORD = Path(__file__).with_name("release.json")
GROUPS = ("crash", "silent", "info", "all")
MESSAGES = ("diagnostics", "gradpath/coverage", "gradpath.map", "gradpath.rule")


def python_api(names):
    """The objects with these dotted names, wherever they are defined by now, and their members."""
    return {key: value for name in names for key, value in python_names(name, pkgutil.resolve_name(name)).items()}


def rule_groups(root):
    return {group: sorted(Workspace([root], overrides={"select": [group]}).settings(root).rules) for group in GROUPS}


def outputs(root):
    found = {}
    for name, text in (("train.py", BUGGY), ("train.ipynb", notebook("# Notes", BUGGY))):
        (root / name).write_text(text, encoding="utf-8")
        for output_format in ("json", "sarif"):
            with redirect_stdout(io.StringIO()) as output:
                main(["check", str(root / name), "--select=freed-graph", "-j1", "--output-format", output_format])
            found[f"{output_format} of {name}"] = json_types([json.loads(output.getvalue())])
    return found


def protocol(said):
    return {name: json_types([said[name]]) for name in MESSAGES}


def _public_names(module):
    for name, value in vars(module).items():
        is_imported = inspect.ismodule(value) or getattr(value, "__module__", module.__name__) != module.__name__
        if not name.startswith("_") and not is_imported:
            yield f"{module.__name__}.{name}"


def _record():
    sections = {"python": python_api([*_public_names(api), *_public_names(results), "gradpath.workspace.Workspace"])}
    # Only `Project.check` makes a result.
    del sections["python"]["gradpath.api.Result.__init__"]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        sections |= {"rules": rule_groups(root), **protocol(converse(root)), **outputs(root)}
    # One line for each entry, so that a change to the record can be reviewed.
    lines = {
        name: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for name, entries in sections.items()
    }
    RECORD.write_text("{\n" + ",\n".join(f' "{name}": {{\n{body}\n }}' for name, body in lines.items()) + "\n}\n")


def released(section):
    return json.loads(RECORD.read_text())[section]


if __name__ == "__main__":
    _record()

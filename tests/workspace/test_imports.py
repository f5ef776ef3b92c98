import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gradpath.workspace import ModuleLocation, Workspace

SITE = ".venv/lib/python3.12/site-packages"

# The files, then the importer, the name with its leading dots, and the file that is meant.
LAYOUTS = {
    "sibling": ("agent.py", "train.py", "agent", "agent.py"),
    "package before module": ("a.py a/__init__.py", "train.py", "a", "a/__init__.py"),
    "module before plain folder": ("a.py a/b.py", "train.py", "a", "a.py"),
    "src layout": ("src/rl/__init__.py src/rl/ppo.py", "examples/train.py", "rl.ppo", "src/rl/ppo.py"),
    "package root": ("lib/rl/__init__.py lib/rl/a/__init__.py lib/rl/b.py", "lib/rl/a/c.py", "rl.b", "lib/rl/b.py"),
    "ancestor": ("common/buffer.py", "algos/ppo/train.py", "common.buffer", "common/buffer.py"),
    "nearest ancestor": ("utils.py algos/utils.py", "algos/ppo/train.py", "utils", "algos/utils.py"),
    "the one with the submodule": ("ppo/utils.py utils/log.py", "ppo/train.py", "utils.log", "utils/log.py"),
    "not a cousin": ("sac/model.py", "ppo/train.py", "model", None),
    "script in a package": ("ppo/__init__.py ppo/model.py", "ppo/train.py", "model", "ppo/model.py"),
    "root before package": ("rl/__init__.py rl/utils.py utils.py", "rl/train.py", "utils", "utils.py"),
    "relative": ("rl/__init__.py rl/b.py", "rl/a/c.py", "..b", "rl/b.py"),
    "relative package": ("rl/__init__.py", "rl/c.py", ".", "rl/__init__.py"),
    "relative from init": ("rl/b.py", "rl/__init__.py", ".b", "rl/b.py"),
    "too many dots": ("", "a.py", "." * 50 + "b", None),
    "script shadows": ("random.py", "train.py", "random", "random.py"),
    "built in": ("sys.py", "train.py", "sys", None),
    "nested stdlib name": ("rl/__init__.py rl/random.py", "rl/train.py", "random", None),
    "nested torch": ("rl/__init__.py rl/torch/__init__.py", "rl/train.py", "torch", None),
    "plain folder in a package": ("rl/__init__.py rl/util/torch.py", "rl/util/a.py", "torch", None),
    "ancestor's numpy": ("numpy.py", "scripts/train.py", "numpy", None),
    "folder of logs": ("wandb/run/a.py", "train.py", "wandb", None),
    "itself": ("", "wrappers/brax.py", "brax", None),
    "library": (f"{SITE}/sb3/__init__.py {SITE}/sb3/ppo.py", "train.py", "sb3.ppo", f"{SITE}/sb3/ppo.py"),
    "checkout before library": (f"{SITE}/sb3.py sb3.py", "examples/train.py", "sb3", "sb3.py"),
    "library before package": (f"{SITE}/brax.py rl/__init__.py rl/brax.py", "rl/a.py", "brax", f"{SITE}/brax.py"),
    "library before plain folder": (f"{SITE}/sb3.py sb3/a.py", "train.py", "sb3", f"{SITE}/sb3.py"),
    "library sees libraries": (f"{SITE}/utils.py utils.py", f"{SITE}/sb3/ppo.py", "utils", f"{SITE}/utils.py"),
}


@pytest.mark.parametrize(("files", "importer", "name", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_resolution(make, root, files, importer, name, expected):
    workspace = make(".venv/pyvenv.cfg", importer, *files.split())
    found = workspace.resolve(name.lstrip("."), root / importer, len(name) - len(name.lstrip(".")))
    assert (found and found.file) == (expected and root / expected)
    assert (found is None) == (expected is None)


def test_a_namespace_package_spans_workspace_folders(make, root):
    make("one/ns/a.py", "two/ns/b.py")
    workspace = Workspace([root / "one", root / "two"])
    package = workspace.resolve("ns", root / "one/train.py")
    assert package == ModuleLocation(None, (root / "one/ns", root / "two/ns"))
    assert workspace.submodule(package, "b") == ModuleLocation(root / "two/ns/b.py")
    assert workspace.submodule(package, "c") is None


def test_search_comes_first_and_source_roots_count(make, root):
    workspace = make("a.py", "x/a.py", "deep/lib/b.py", files={"gradpath.toml": 'source-roots = ["deep/lib"]'})
    search = [root / "gone\0", root / "y/../x"]
    assert workspace.resolve("a", root / "train.py", search=search).file == root / "x/a.py"
    assert workspace.resolve("b", root / "train.py").file == root / "deep/lib/b.py"


def test_the_project_is_found_above_the_workspace_folder(make, root):
    make("setup.py", "rl/__init__.py", "examples/atari/train.py")
    found = Workspace([root / "examples/atari"]).resolve("rl", root / "examples/atari/train.py")
    assert found.file == root / "rl/__init__.py"


@pytest.mark.parametrize("site", ["lib/python3.10/site-packages", "Lib/site-packages"])
@pytest.mark.parametrize("how", ["setting", "argument", "executable", "VIRTUAL_ENV", "CONDA_PREFIX"])
def test_an_environment_is_found(make, root, monkeypatch, site, how):
    home = root.parent / "env"
    options = {
        "setting": {"overrides": {"environment": "../env"}},
        "argument": {"environment": home},
        "executable": {"environment": home / "bin/python"},
    }
    if how.isupper():
        monkeypatch.setenv(how, str(home))
    files = ("../env/bin/python", f"../env/{site}/sb3.py", ".venv/pyvenv.cfg", f"{SITE}/sb3.py")
    workspace = make(*files, **options.get(how, {}))
    assert workspace.resolve("sb3", root / "train.py").file == home / site / "sb3.py"
    assert not workspace.is_user_code(home / site / "sb3.py")
    assert not workspace.is_user_code(root / SITE / "sb3.py")
    assert workspace.is_user_code(root / "train.py")


def test_editable_installs(make, root):
    one, two = root.parent / "one", root.parent / "two"
    workspace = make(
        *(".venv/pyvenv.cfg", "../one/a.py", "../two/b/__init__.py", "src/c.py"),
        files={
            f"{SITE}/paths.pth": f"# comment\nimport os; os.abort()\n{one}\n{root / 'src'}\n",
            f"{SITE}/__editable___b_finder.py": f"MAPPING: dict[str, str] = {{'b': {str(two / 'b')!r}}}\n",
        },
    )
    found = [workspace.resolve(name, root / "train.py").file for name in "abc"]
    assert found == [one / "a.py", two / "b/__init__.py", root / "src/c.py"]
    assert [workspace.is_user_code(file) for file in found] == [False, False, True]


def test_a_library_that_is_asked_for_is_checked(make, root):
    workspace = make(f"{SITE}/sb3/ppo.py", f"{SITE}/other.py")
    assert [workspace.is_user_code(file) for file in workspace.discover([root / SITE / "sb3"])] == [True]
    assert not workspace.is_user_code(root / SITE / "other.py")


def test_each_folder_is_listed_once(make, root, monkeypatch):
    workspace, listed, scandir = make("a.py", "sub/b.py"), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    for name in ("a", "b", "missing", "sub.b", "torch"):
        workspace.resolve(name, root / "sub/b.py")
    assert len(listed) == len(set(listed)) > 0


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ("import os, rl.a as x", True),
        ("from rl import (\n    b,  # (not c)\n    a as x,\n)", True),
        ("from rl \\\r\n  import b, \\\r\n  a", True),
        ("def f():\n\tif x: from rl.a import *", True),
        ("x = 1; import rl.a", True),
        ("from .rl import a", True),
        ("from rl.a import(x)", True),
        ("importlib.import_module('rl.a')", True),
        ("import sys\nsys.path.append('rl')\nimport a", True),
        ("import a", False),
        ("# import rl.a\n'import rl.a'\n>>> import rl.a\nreimport rl.a", False),
        ("from rl import b  # a", False),
    ],
)
def test_imports_are_found_lexically(make, root, text, imports):
    workspace = make("rl/a.py", "rl/b.py", files={"main.py": text})
    assert workspace.importers(root / "rl/a.py") == [root / "main.py"] * imports


def test_importers_are_transitive_and_nearest_first(make, root):
    workspace = make(
        files={
            "rl/__init__.py": "from .agent import Agent",
            "rl/agent.py": "import torch, rl\nfrom . import buffer",
            "rl/buffer.py": "",
            "examples/direct.py": "from rl.buffer import Buffer",
            "n.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": "!ls\nimport rl"}]}),
            "other.py": "import buffer",
        }
    )
    with ThreadPoolExecutor(1) as pool:
        indexing = pool.submit(workspace.index_importers)
        found = workspace.importers(root / "rl/buffer.py")
        indexing.result()
    assert found == [root / name for name in ("rl/agent.py", "examples/direct.py", "rl/__init__.py", "n.ipynb")]
    assert workspace.imports(root / "rl/agent.py") == [root / "rl/__init__.py", root / "rl/buffer.py"]


def test_importers_follow_buffers_and_the_disk(make, root):
    workspace, agent, train = make("agent.py", "train.py"), root / "agent.py", root / "train.py"
    assert workspace.importers(agent) == []
    workspace.set_text(train, "import agent\nbroken(")
    assert workspace.importers(agent) == [train]
    workspace.close(train)
    assert workspace.importers(agent) == []
    for path in (train, root / "zoo.py"):
        path.write_text("import agent")
        workspace.refresh(path)
    assert workspace.importers(agent) == [train, root / "zoo.py"]


def test_importers_of_a_file_outside_every_workspace_folder(make, root):
    make("agent.py", files={"train.py": "import agent"})
    assert Workspace([]).importers(root / "agent.py") == [root / "train.py"]


def test_only_the_scripts_folder_hides_a_library(make, root):
    workspace = make("utils/random.py", "rl/__init__.py", "rl/torch.py")
    assert workspace.resolve("random", root / "utils/a.py", search=[root]) is None
    assert workspace.resolve("random", root / "a.py", search=[root / "utils"]).file == root / "utils/random.py"
    assert workspace.resolve("torch", root / "rl/a.py", search=[root / "rl"]) is None


@pytest.mark.parametrize("installed", [("cuda", "default"), ("gpu",)])
def test_a_pixi_environment_is_found(make, root, installed):
    modules = [f".pixi/envs/{name}/lib/python3.12/site-packages/sb3.py" for name in installed]
    workspace = make(*modules, *(f".pixi/envs/{name}/conda-meta/history" for name in installed))
    assert workspace.resolve("sb3", root / "train.py").file == root / modules[-1]
    assert not workspace.is_user_code(root / modules[-1])

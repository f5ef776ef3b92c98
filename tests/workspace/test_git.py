"""The search for files leaves out what git leaves out. Real git is the judge."""

import os
import random
import shutil
import subprocess

import pytest

from gradpath.workspace import Workspace

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")

FILES = (
    "a.py",
    "n.ipynb",
    "src/a.py",
    "src/n.ipynb",
    "src/env/b.py",
    "env/a.py",
    "env/src/b.py",
    "runs/x/a.py",
    "#.py",
)
PATTERNS = (
    *("*", "!*/", "!*.py", "*.py", "env", "env/", "/env", "!env/", "!/src", "src/*", "!src/**", "src/**/b.py"),
    *("**/a.py", "!a.py", "*/", "/*", "!*.ipynb", "**/", "runs/**", "!runs/x/", "**/src/", "[ab].py", "?.py"),
    *("!**/b.py", r"\#.py", "#.py", "a.py/", "env/  "),
)


def git(root, *arguments):
    own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env = own | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=root, env=env, check=True, capture_output=True, text=True).stdout


def by_git(root):
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    return {name for name in listed if name.endswith((".py", ".ipynb"))}


def by_gradpath(root):
    return {path.relative_to(root).as_posix() for path in Workspace([root]).discover([root])}


def test_an_allow_list(make, root):
    make(*FILES, files={".gitignore": "*\n!*/\n!*.py\n"})
    git(root, "init")
    assert by_gradpath(root) == by_git(root) == {name for name in FILES if name.endswith(".py")}


def test_random_patterns(make, root):
    make(*FILES)
    git(root, "init")
    choose = random.Random(0)
    for _ in range(120):
        lines = {folder: choose.sample(PATTERNS, count) for folder, count in ((".", 4), ("src", 1))}
        make(files={f"{folder}/.gitignore": "\n".join(each) for folder, each in lines.items()})
        assert by_gradpath(root) == by_git(root), lines


@pytest.mark.parametrize(
    ("start", "then"),
    [
        ((), ()),
        ((), ("add", "--force", "--intent-to-add", "runs/x/a.py")),
        ((), ("update-index", "--index-version=4")),
        ((), ("update-index", "--split-index")),
        (("--object-format=sha256",), ()),
        (("--separate-git-dir=../store",), ()),
    ],
    ids=["version-2", "version-3", "version-4", "split", "sha256", "store-elsewhere"],
)
def test_a_tracked_file_is_never_ignored(make, root, start, then):
    long = f"env/{'long' * 40}.py"
    make(*FILES, long, files={".gitignore": "env/\nruns\n*.ipynb\n", "env/.gitignore": "!a.py"})
    git(root, "init", *start)
    git(root, "add", "--force", long, "env/src/b.py", "n.ipynb")
    git(root, *then or ["status"])
    assert by_gradpath(root) == by_git(root)
    assert {long, "env/src/b.py", "n.ipynb"} <= by_gradpath(root) and "env/a.py" not in by_gradpath(root)


@pytest.mark.parametrize("kept", [0, 5, 40, 80])
def test_a_damaged_index_tracks_nothing(make, root, kept):
    make("a.py", "env/agent.py", files={".gitignore": "env"})
    git(root, "init")
    git(root, "add", "--force", "env")
    os.truncate(root / ".git" / "index", kept)
    assert by_gradpath(root) == {"a.py"}

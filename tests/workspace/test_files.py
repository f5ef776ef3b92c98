import codecs
import gc
import json
import os
import pickle
import stat
import weakref

import pytest

from gradpath.results import GradpathError
from gradpath.workspace import files

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permission bits")
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": [line]} for line in ("a = 1", "b = 2")]}, indent=1)


def names(root, paths):
    return [path.relative_to(root).as_posix() for path in paths]


def test_a_source_is_one_object_until_its_text_changes(make, root):
    workspace, path = make(files={"a.py": "a = 1"}), root / "a.py"
    first = workspace.source(path)
    workspace.set_text(path, "a = 1")
    workspace.refresh()
    assert workspace.source(root / "x" / ".." / "a.py") is first
    workspace.set_text(path, "a = 2")
    assert workspace.source(path).text == workspace.text(path) == "a = 2"
    workspace.close(path)
    assert workspace.source(path) is first


@pytest.mark.parametrize("changed", ["sub/a.py", "sub", None])
def test_the_disk_is_read_again_on_refresh(make, root, changed):
    workspace, path = make(files={"sub/a.py": "a = 1"}), root / "sub/a.py"
    workspace.source(path)
    path.write_text("a = 2")
    assert workspace.text(path) == "a = 1"
    workspace.refresh(root / changed if changed else None)
    assert workspace.source(path).text == "a = 2"
    path.unlink()
    workspace.refresh(root / changed if changed else None)
    assert "no such file" in workspace.source(path).problems[0].message
    assert workspace.discover([root]) == []


def test_a_buffer_that_was_never_saved_is_a_file(make, root):
    workspace, path = make("main.py"), root / "new/agent.py"
    assert workspace.resolve("new.agent", root / "main.py") is None
    workspace.set_text(path, "a = 1")
    assert workspace.resolve("new.agent", root / "main.py").file == path
    assert workspace.discover([path]) == [path]
    workspace.close(path)
    assert workspace.resolve("new.agent", root / "main.py") is None


def test_a_copy_shares_sources_and_leaves_the_original_alone(make, root):
    workspace = make(files={"a.py": "a = 1", "b.py": "b = 1", "n.ipynb": NOTEBOOK})
    copy = workspace.with_texts({root / "a.py": "import b", root / "n.ipynb": "a = 1\nc = 3\nb = 2\n"})
    assert copy.source(root / "b.py") is workspace.source(root / "b.py")
    assert (copy.text(root / "a.py"), workspace.text(root / "a.py")) == ("import b", "a = 1")
    assert (copy.importers(root / "b.py"), workspace.importers(root / "b.py")) == ([root / "a.py"], [])
    assert [cell.text for cell in copy.source(root / "n.ipynb").cells] == ["a = 1", "c = 3\nb = 2"]


def test_notebook_buffers(make, root):
    workspace = make()
    workspace.set_cells(root / "Untitled-1", ["%ls", "a = 1"])
    workspace.set_text(root / "piped.ipynb", NOTEBOOK)
    assert [cell.first_line for cell in workspace.source(root / "Untitled-1").cells] == [1, 2]
    assert workspace.text(root / "piped.ipynb") == "a = 1\nb = 2\n"


def test_pickling_keeps_buffers_and_overrides(make, root):
    workspace = make("a.py", overrides={"select": ["crash"]})
    workspace.set_text(root / "a.py", "a = 2")
    workspace.source(root / "a.py")
    copy = pickle.loads(pickle.dumps(workspace))
    assert copy.source(root / "a.py").text == "a = 2"
    assert "graph-leak" not in copy.settings(root / "a.py").rules


def test_the_cache_lets_go_of_old_trees(make, root, monkeypatch):
    monkeypatch.setattr(files, "MAX_CACHED_CHARACTERS", 12)
    workspace = make(files={f"m{i}.py": f"a = {i}" for i in range(5)})
    held = workspace.source(root / "m0.py")
    others = [weakref.ref(workspace.source(root / f"m{i}.py")) for i in range(1, 5)]
    gc.collect()
    assert [ref() is not None for ref in others] == [False, False, True, True]
    assert workspace.source(root / "m0.py") is held


def test_a_huge_file_is_refused_without_being_read(make, root):
    workspace = make("big.py")
    os.truncate(root / "big.py", 30_000_000)
    assert "too large (30.0 MB" in workspace.source(root / "big.py").problems[0].message
    assert workspace.text(root / "big.py") == ""


def test_discovery_skips_what_is_not_the_projects_code(make, root):
    kept = ["a.py", "env/wrappers.py", "n.ipynb", "runs/keep.py", "sub/b.py"]
    workspace = make(
        *kept,
        *("notes.txt", "._a.py", ".ipynb_checkpoints/n.ipynb", "runs/x.py", "out/y.py", "sub/local.py", "old/z.py"),
        *("py311/pyvenv.cfg", "py311/bin/tool.py", "mamba/conda-meta/history", "mamba/lib/os.py"),
        files={
            ".gitignore": "runs/*\r\n!runs/keep.py\nout/\n!\n[z-a]\n",
            "sub/.gitignore": "local.py",
            "gradpath.toml": 'exclude = ["./old"]',
        },
    )
    assert names(root, workspace.discover([root, root / "a.py"])) == kept


def test_what_is_asked_for_by_name_is_checked(make, root):
    workspace = make(".git/HEAD", "out/a.py", "sub/b.py", "sub/c_pb2.py", "run", files={".gitignore": "out\n*_pb2.py"})
    found = workspace.discover([root / "out", root / "sub", root / "run"])
    assert names(root, found) == ["out/a.py", "run", "sub/b.py"]


@posix
def test_links_are_followed_once_and_loops_end(make, root):
    workspace = make("real/a.py", "../outside/b.py", "../sibling.py")
    links = {"alias": "real", "real/up": "..", "top": "..", "self.py": "self.py", "c.py": "real/a.py", "d.py": "gone"}
    for name, target in {**links, "shared": "../outside", "../outside/back": "../project"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.py")
    assert names(root, workspace.discover([root])) == ["real/a.py", "shared/b.py"]
    assert "not a regular file" in workspace.source(root / "pipe.py").problems[0].message
    with pytest.raises(GradpathError, match=r"self\.py: too many levels of symbolic links"):
        workspace.discover([root / "self.py"])


def test_a_missing_path_gets_one_line(make, root):
    with pytest.raises(GradpathError, match=r"^[^\n]*gone\.py: no such file or directory$"):
        make().discover([root / "gone.py"])


@pytest.mark.parametrize(
    "encode", [lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: f"# coding: gbk\r\n{text}".encode("gbk")]
)
def test_writing_keeps_the_encoding_and_line_ends(make, root, encode):
    workspace, path = make(files={"a.py": encode("a = '奖励'\r\nb = 1\r")}), root / "a.py"
    before = workspace.text(path)
    workspace.write(path, before, before.replace("1", "2"))
    assert path.read_bytes() == encode("a = '奖励'\r\nb = 2\r")
    assert workspace.text(path).endswith("b = 2\r")
    assert os.listdir(root) == ["a.py"]


def test_writing_a_notebook(make, root):
    make(files={"n.ipynb": NOTEBOOK}).write(root / "n.ipynb", "a = 1\nb = 2\n", "a = 1\nb = 3\n")
    assert (root / "n.ipynb").read_text() == NOTEBOOK.replace("b = 2", "b = 3")


@posix
def test_writing_keeps_links_and_permissions(make, root):
    workspace = make(files={"real.py": "a = 1"})
    (root / "real.py").chmod(0o751)
    (root / "link.py").symlink_to("real.py")
    workspace.write(root / "link.py", "a = 1", "a = 2")
    assert (root / "link.py").is_symlink()
    assert (root / "real.py").read_text() == "a = 2"
    assert stat.S_IMODE((root / "real.py").stat().st_mode) == 0o751


@pytest.mark.parametrize("cause", ["changed after", "read-only", "cannot hold '🚀'", "no space left"])
def test_a_refused_write_leaves_the_file_as_it_was(make, root, monkeypatch, cause):
    text = "# coding: latin-1\na = 1"
    workspace, path = make(files={"a.py": text}), root / "a.py"

    def full_disk(handle):
        raise OSError(28, "No space left on device")

    if cause == "read-only":
        path.chmod(0o444)
    if cause == "no space left":
        monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(GradpathError, match=cause):
        workspace.write(path, "other" if cause == "changed after" else text, "'🚀'" if "hold" in cause else "b")
    assert path.read_text() == text
    assert os.listdir(root) == ["a.py"]


def test_an_excluded_folder_is_checked_when_named(make, root):
    workspace = make("old/deep/a.py", overrides={"exclude": ["old"]})
    assert workspace.discover([root]) == []
    assert workspace.discover([root / "old/deep"]) == [root / "old/deep/a.py"]


def test_a_folder_that_cannot_be_listed_is_reported_and_the_rest_is_checked(make, root, monkeypatch):
    workspace, scandir = make("a.py", "data/b.py"), os.scandir

    def guarded(folder):
        if folder == root / "data":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    assert names(root, workspace.discover([root])) == ["a.py", "data"]
    assert "folder that cannot be read (permission denied)" in workspace.problems(root / "data")[0].message

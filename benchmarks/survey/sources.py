"""The code and configuration of a pinned commit, copied out of a clone. None of it is ever run."""

from __future__ import annotations

import hashlib
import io
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from benchmarks.survey.listing import Repository

_SUFFIXES = (".py", ".ipynb", ".yaml", ".yml", ".toml", ".json")
_STAMP = ".survey-stamp"
_PLAIN_FILE = "100"
"""How git's mode starts for what is neither a symbolic link nor a submodule."""


class Unavailable(Exception):
    """A repository cannot be checked. The message says why."""


def clone_of(repository: Repository, clones: Path) -> Path | None:
    """The git directory of a plain or bare clone, which may be one level down, in `repo`."""
    home = clones / repository.folder
    layouts = home / ".git", home, home / "repo/.git", home / "repo"
    return next((each for each in layouts if (each / "HEAD").is_file()), None)


def export(repository: Repository, clones: Path, cache: Path) -> Path:
    """The commit's folder in the cache. It is written again only if the commit or a file in it has changed."""
    clone, commit = clone_of(repository, clones), repository.commit
    if clone is None:
        raise Unavailable(f"there is no clone at {clones / repository.folder}")
    try:
        _git(clone, "cat-file", "-e", f"{commit}^{{commit}}")
    except subprocess.CalledProcessError:
        raise Unavailable(f"its clone lacks the commit {commit}") from None
    folder = cache / repository.folder
    if folder.exists():
        if not (folder / _STAMP).is_file():
            raise Unavailable(f"{folder} is in the way, and the survey did not write it")
        if (folder / _STAMP).read_text() == _stamp(commit, folder):
            return folder
        shutil.rmtree(folder)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        for name, content in _files(clone, commit):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        (draft / _STAMP).write_text(_stamp(commit, draft))
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another survey, which shares the cache, was quicker.
                raise
    return folder


def _stamp(commit: str, folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.suffix in _SUFFIXES and path.is_file())
    state = [(path.relative_to(folder).as_posix(), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return f"{commit} {hashlib.sha256(ascii(state).encode()).hexdigest()}\n"


def _files(clone: Path, commit: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    blobs = {}
    for entry in _git(clone, "ls-tree", "-rz", commit).decode(errors="replace").split("\0")[:-1]:
        header, name = entry.split("\t", 1)
        mode, _, blob = header.split()
        path = PurePosixPath(name)
        stays_inside = not path.is_absolute() and ".." not in path.parts
        if mode.startswith(_PLAIN_FILE) and path.suffix in _SUFFIXES and stays_inside:
            blobs[path] = blob
    answers = io.BytesIO(_git(clone, "cat-file", "--batch", given="".join(f"{blob}\n" for blob in blobs.values())))
    for path in blobs:
        size = answers.readline().split()[-1]
        if size != b"missing":  # A mirror may leave out its largest files.
            yield path, answers.read(int(size) + 1)[:-1]


def _git(clone: Path, *arguments: str, given: str = "") -> bytes:
    command = ["git", f"--git-dir={clone}", *arguments]
    return subprocess.run(command, input=given.encode(), capture_output=True, check=True).stdout

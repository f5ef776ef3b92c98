import pytest

from gradpath.workspace import Workspace


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def make(root):
    """Writes empty files by name, and others from a mapping, then opens the project."""

    def make(*empty, files=None, **options):
        for name, content in {**dict.fromkeys(empty, ""), **(files or {})}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Workspace([root], **options)

    return make

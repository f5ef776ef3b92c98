"""gradpath as a user installs it: outside the checkout, in an environment that has no PyTorch."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gradpath import catalogue

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "cases" / "programs"


def run(*command, cwd=None, status=0):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def install(python, requirement, environment):
    """Install into a new virtual environment, and return its folder of programs."""
    run(python, "-m", "venv", environment)
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--no-compile", requirement)
    return programs


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in (shutil.which(f"python{version}"), *sorted(pyenv.glob(f"versions/{version}.*/bin/python"))):
        # A pyenv shim is on PATH even when it refuses to run.
        if candidate and subprocess.run([candidate, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return candidate
    return pytest.skip(f"Python {version} with ensurepip is neither on PATH nor installed by pyenv")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file missing from either one shows."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    source = ROOT / "server"
    files = (path for path in (source / "gradpath").rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(source).as_posix() for path in files}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_finds_and_fixes_the_example_without_torch(origin, request, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy of the project is not a git repository")
    requirement = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{ROOT.as_uri()}"
    programs = install(sys.executable, requirement, tmp_path / "environment")
    shutil.copy(ROOT / "examples" / "ddpg.py", tmp_path)

    installed = {each["name"].lower() for each in json.loads(run(programs / "pip", "list", "--format=json"))}
    assert "gradpath" in installed
    assert not installed & {"torch", "numpy"}
    (finding,) = json.loads(run(programs / "gradpath", "check", "--output-format=json", cwd=tmp_path, status=1))
    assert (finding["rule"], finding["location"]["path"]) == ("freed-graph", "ddpg.py")
    assert json.loads(run(programs / "gradpath", "check", "--fix", "--output-format=json", cwd=tmp_path)) == []
    assert catalogue.summary("freed-graph")[:30] in run(programs / "gradpath", "rule", "freed-graph")


def test_the_oldest_and_a_recent_python_give_the_same_findings(wheel, tmp_path):
    pythons = {version: find_python(version) for version in ("3.10", "3.13")}
    programs = shutil.copytree(PROGRAMS, tmp_path / "programs", ignore=shutil.ignore_patterns("good"))
    oldest, recent = (
        json.loads(
            run(
                install(python, wheel, tmp_path / version) / "gradpath",
                *("check", "--output-format=json"),
                cwd=programs,
                status=1,
            )
        )
        for version, python in pythons.items()
    )
    assert oldest == recent
    assert {"freed-graph", "stale-weights"} <= {finding["rule"] for finding in oldest}

"""The bundled example, judged by real PyTorch before and after its fix."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "ddpg.py"


@pytest.fixture
def python(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    return lambda *words: subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, encoding="utf-8")


def test_pytorch_raises_where_gradpath_says(python):
    (finding,) = json.loads(python("-m", "gradpath", "check", "--output-format=json").stdout)
    traceback = python("ddpg.py").stderr

    assert (finding["rule"], finding["severity"]) == ("freed-graph", "error")
    assert "backward through the graph a second time" in traceback
    assert int(re.findall(r'ddpg\.py", line (\d+)', traceback)[-1]) == finding["related"][-1]["line"]


def test_it_learns_after_the_safe_fix(python):
    assert python("-m", "gradpath", "check", "--fix").returncode == 0
    training = python("ddpg.py")

    assert training.returncode == 0, training.stderr
    before, after = map(float, re.findall(r"training: (\S+)", training.stdout))
    assert after < before / 4

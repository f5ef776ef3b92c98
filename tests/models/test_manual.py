"""The worked example of docs/models.md, from the page's own text."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gradpath.models import api
from tests.support import oracle, programs

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
BLOCKS = dict(re.findall(r"```python (\S+)\n(.*?)```", PAGE, re.DOTALL))
MODEL = BLOCKS["server/gradpath/models/frameworks/smoothing.py"]
PROGRAM, _, _MARK = BLOCKS["main.py"].partition("  # raises: ")
RULE, LINE = _MARK.strip(), len(PROGRAM.splitlines())
# The folder counts as a part of the package, so the model is found as a new file there would be.
CHECK = """
import runpy, sys
from gradpath.models import frameworks
frameworks.__path__.append(sys.argv.pop())
runpy.run_module("gradpath", run_name="__main__")
"""


def test_the_real_library_raises_at_the_mark():
    run = oracle.run({"main.py": PROGRAM, "smoothing.py": BLOCKS["smoothing.py"]})
    assert (run.rule, run.raised_at) == (RULE, ("main.py", LINE))


@pytest.mark.parametrize(("files", "expected"), [({"smoothing.py": MODEL}, [(RULE, LINE)]), ({}, [])])
def test_a_new_file_is_enough_to_find_the_crash(tmp_path, files, expected):
    project, models = tmp_path / "project", tmp_path / "models"
    programs.write(project, {"main.py": PROGRAM})
    programs.write(models, files)
    command = [sys.executable, "-c", CHECK, "check", "--output-format", "json", str(models)]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    assert done.returncode == len(expected), done.stderr
    errors = [each for each in json.loads(done.stdout) if each["severity"] == "error"]
    assert [(each["rule"], each["related"][-1]["line"]) for each in errors] == expected


def test_the_page_names_only_what_the_api_has():
    named = set(re.findall(r"`@?([a-z_]+)[`(]", PAGE.partition("## Registering")[2])) - {"run"}
    assert len(named) > 30
    assert named <= set(vars(api))


def test_a_property_among_the_methods_is_refused():
    with pytest.raises(TypeError, match="keyword argument"):
        api.define_class("smoothing.Window", {"first": api.getter(api.nothing)})

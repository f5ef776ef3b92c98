"""A run whose conditions grow too fast starts again with less to follow, says so, and still finds the bug."""

import pytest

from gradpath.analysis import coarsening
from tests.support.analyse import analyse

TWICE = """\
loss = torch.ones(2, requires_grad=True).exp().sum()
loss.backward()
loss.backward()
"""
BRANCHES = "".join(
    f"    if args.flag{number} or args.flag{(number + 3) % 8}:\n        count += 1\n" for number in range(8)
)
FLAGS = "".join(f"parser.add_argument('--flag{number}', action='store_true')\n" for number in range(8))
SETTINGS = f"""\
import argparse
import torch
parser = argparse.ArgumentParser()
{FLAGS}args = parser.parse_args()
count = 0
for _ in [1, 2, 3, 4, 5, 6, 7, 8]:
{BRANCHES}"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(coarsening, "_SCRIPT_PATIENCE", 5)
    monkeypatch.setattr(coarsening, "_PATIENCE_BEFORE_BACKWARD", 5)


def notes(analysed):
    return [finding.message for finding in analysed.report.findings if finding.rule == "not-analysed"]


def test_a_few_settings_are_all_followed():
    analysed = analyse(SETTINGS + TWICE)
    assert not notes(analysed)
    assert [finding.rule for finding in analysed.errors] == ["freed-graph"]


def test_too_many_settings_take_their_defaults(impatient):
    analysed = analyse(SETTINGS + TWICE)
    assert notes(analysed) == ["Not fully analysed: there are too many settings, so only their defaults were followed."]
    assert [finding.rule for finding in analysed.errors] == ["freed-graph"]


def test_the_defaults_do_not_count_if_they_miss_a_backward(impatient):
    guarded = "".join(f"    {line}\n" for line in TWICE.splitlines())
    analysed = analyse(f"{SETTINGS}if args.flag0:\n{guarded}")
    assert not notes(analysed)
    assert [finding.rule for finding in analysed.problems] == ["freed-graph"]


@pytest.mark.parametrize(("body", "left_out"), [("pass", "prepare"), ("torch.nn.Linear(1, 1)", "kit.setup")])
def test_what_takes_too_long_is_left_out(impatient, body, left_out):
    """A function that makes weights is left out only with its package."""
    loop = f"  count = 0\n  for _ in [1, 2, 3, 4, 5, 6, 7, 8]:\n{BRANCHES}"
    library = f"import torch\ndef prepare(args):\n  {body}\n{loop}"
    script = f"import torch, unseen\nfrom kit.setup import prepare\nprepare(unseen.args)\n{TWICE}"
    analysed = analyse({"main.py": script, "kit/__init__.py": "", "kit/setup.py": library})
    assert notes(analysed) == [f"Not fully analysed: `{left_out}` takes too long to follow."]
    assert [finding.rule for finding in analysed.errors] == ["freed-graph"]


@pytest.mark.parametrize("entry", ["main.py", "einops/examples/main.py"])
def test_a_copy_of_a_library_that_takes_too_long_is_replaced_by_its_model(impatient, entry):
    loop = f"  count = 0\n  for _ in [1, 2, 3, 4, 5, 6, 7, 8]:\n{BRANCHES}"
    library = f"import torch, unseen\ndef rearrange(x, pattern, args=unseen.args):\n  x = x.exp()\n{loop}  return x\n"
    script = """\
import torch
from einops.einops import rearrange
loss = rearrange(torch.ones(2, 2, requires_grad=True).exp(), "a b -> b a").sum()
loss.backward()
loss.backward()
"""
    packages = {f"einops/{folder}__init__.py": "" for folder in ("", "examples/")}
    analysed = analyse({entry: script, "einops/einops/__init__.py": library, **packages})
    assert not notes(analysed)
    (finding,) = analysed.problems
    assert (finding.rule, analysed.errors) == ("freed-graph", [])
    assert "the project's own `einops` behaves as the library does" in finding.message


def test_a_forward_pass_is_not_left_out_with_the_sampling_that_calls_it(monkeypatch):
    monkeypatch.setattr(coarsening, "_WORK_BEFORE_BACKWARD", 3_000)
    busy = "".join(f"        count = {number} + 1\n" for number in range(200))
    script = f"""\
import torch
class Net(torch.nn.Linear):
    def forward(self, x):
{busy}        return super().forward(x).exp()
def sample(net):
    with torch.no_grad():
        {"; ".join(["net(torch.ones(1))"] * 40)}
net = Net(1, 1)
sample(net)
loss = net(torch.ones(1)).sum()
loss.backward()
loss.backward()
"""
    analysed = analyse(script)
    assert notes(analysed) == ["Not fully analysed: `sample` takes too long to follow."]
    assert [finding.rule for finding in analysed.problems] == ["freed-graph"]

"""`gradpath why`, on the tracebacks that PyTorch really prints, as other machines and launchers relay them."""

import contextlib
import re
import runpy
import shutil
import sys
import traceback
import warnings
from pathlib import Path

import pytest
import torch

from gradpath import catalogue

AGENT = """\
import torch


class Agent:
    def __init__(self):
        self.net = torch.nn.Linear(4, 1)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.1)
        self.baseline = self.net(torch.ones(4)).tanh()

    def learn(self):
        loss = (self.net(torch.ones(4)) - self.baseline).pow(2).sum()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
"""
MAIN = "from rl.agent import Agent\n\nagent = Agent()\nfor _ in range(3):\n    agent.learn()\n"
BASELINE = ("freed-graph", "rl/agent.py", 8)

ROLLOUT = """\
import torch
import private_simulator as simulator

net = torch.nn.Linear(4, 3)
observation = torch.ones(1, 4)
policy = torch.distributions.Categorical(logits=net(observation))
action = policy.sample()
score = policy.log_prob(action)
simulator.render(observation)
reward = simulator.step(action)
(-score * reward).sum().backward()
"""
SIMULATOR = "def render(observation):\n    pass\n\n\ndef step(action):\n    action -= 1\n    return 1.0\n"


@pytest.fixture
def crash(write, monkeypatch):
    """Write a project, run its main.py, and give the traceback as another machine would print it."""

    def run(files, unseen=None):
        for name, text in {**files, **{f"elsewhere/{name}": text for name, text in (unseen or {}).items()}}.items():
            write(name, text)
        before = set(sys.modules)
        with monkeypatch.context() as patch, pytest.raises(Exception) as raised:
            patch.syspath_prepend(Path.cwd())
            patch.syspath_prepend(Path.cwd() / "elsewhere")
            runpy.run_path(str(Path("main.py").absolute()), run_name="__main__")
        printed = "".join(traceback.format_exception(raised.value))
        for name in set(sys.modules) - before:
            if str(Path.cwd()) in str(vars(sys.modules[name])):
                del sys.modules[name]
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree("elsewhere")
        return printed.replace(str(Path.cwd()), "/scratch/job-7/code")

    return run


@pytest.fixture
def causes(gradpath):
    def ask(log):
        run = gradpath("why", "-", "--output-format", "json", stdin=log.encode())
        assert run.status == bool(run.json), run.err
        return [(each["rule"], each["location"]["path"], each["location"]["line"]) for each in run.json]

    return ask


@pytest.fixture
def printed(crash):
    return crash({"main.py": MAIN, "rl/agent.py": AGENT})


def each_line(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.splitlines())


def two_ranks(text):
    interleaved = "".join(f"[rank0]: {line}\n[rank1]: {line}\n" for line in text.splitlines())
    launcher = 'Traceback (most recent call last):\n  File "/venv/bin/torchrun", line 8, in <module>\n    main()\n'
    return f"{interleaved}{launcher}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"


RELAYS = {
    "as it is": lambda text: text,
    "inside a log": lambda text: f"step 1 loss 0.5\nValueError: retrying\n{text}exit code 1\n",
    "with timestamps": each_line("2026-03-01T10:00:00.123Z "),
    "from a container": each_line("trainer-1  | "),
    "from two ranks": two_ranks,
    "from Windows": lambda text: text.replace("/scratch/job-7/code/", "C:\\code\\").replace("rl/", "rl\\"),
    "with CRLF": lambda text: text.replace("\n", "\r\n"),
    "in colour": lambda text: re.sub(r'"(/.*)"', '\x1b[35m"\\1"\x1b[0m', text),
    "from an installed copy": lambda text: text.replace("/scratch/job-7/code/rl", "/venv/site-packages/rl"),
    "from a renamed file": lambda text: text.replace("agent.py", "agent_v2.py"),
    "without source lines": lambda text: re.sub(r"(?m)^    .*\n", "", text),
}


@pytest.mark.parametrize("relay", RELAYS)
def test_a_traceback_leads_to_its_cause(relay, printed, causes):
    assert causes(RELAYS[relay](printed))[0] == BASELINE


def test_lines_may_have_moved_and_changed(printed, causes, write):
    write("rl/agent.py", "# A header.\n" * 20 + AGENT.replace("loss.backward()", "(loss).backward()"))
    assert causes(printed)[0] == ("freed-graph", "rl/agent.py", 28)


HEADER = "-" * 75 + "\nRuntimeError                              Traceback (most recent call last)\n"
CONTEXT = (
    "     12         self.optimizer.zero_grad()\n---> 13         loss.backward()\n     14         raise OSError\n\n"
)
NOTEBOOK_FRAMES = {
    "IPython": ("Cell In[3], line 5\n", "File ~/code/rl/agent.py:13, in Agent.learn(self)\n"),
    "Colab": ("/tmp/ipython-input-41.py in <cell line: 0>()\n", "/content/rl/agent.py in learn(self)\n"),
    "one cell": ("<ipython-input-3-9f2c> in <module>\n", "<ipython-input-2-77ab> in learn(self)\n"),
}


@pytest.mark.parametrize("shell", NOTEBOOK_FRAMES)
def test_a_notebooks_traceback(shell, printed, causes):
    outer, inner = NOTEBOOK_FRAMES[shell]
    log = f"{HEADER}{outer}----> 5     agent.learn()\n\n{inner}{CONTEXT}{printed.splitlines()[-1]}\n"
    assert causes(log)[0] == BASELINE


def test_an_unseen_call_that_receives_the_saved_tensor_is_suspected(crash, causes, gradpath):
    log = crash({"main.py": ROLLOUT}, {"private_simulator.py": SIMULATOR})
    assert gradpath("check").status == 0
    assert causes(log) == [("saved-tensor-mutated", "main.py", 10)]


def test_the_sizes_in_the_error_choose_between_suspects(crash, causes):
    simulator = "def render(observation):\n    observation += 1\n\n\ndef step(action):\n    return 1.0\n"
    assert causes(crash({"main.py": ROLLOUT}, {"private_simulator.py": simulator}))[0][2] == 9


def test_anomaly_detection_chooses_between_suspects(crash, causes):
    program = (
        "import torch, private_tools\n"
        "weight, a, b = torch.ones(3, requires_grad=True), torch.ones(3), torch.ones(3)\n"
        "first = weight * a\n"
        "second = weight * b\n"
        "private_tools.log(b)\n"
        "private_tools.scale(a)\n"
        "(first + second).sum().backward()\n"
    )
    tools = "def log(x):\n    pass\n\n\ndef scale(x):\n    x *= 2\n"
    with warnings.catch_warnings(record=True) as told, torch.autograd.set_detect_anomaly(True):
        warnings.simplefilter("always")
        log = crash({"main.py": program}, {"private_tools.py": tools})
    assert causes(log)[0][2] == 5
    assert causes(f"{told[-1].message}\n{log}")[0][2] == 6


def test_the_traceback_settles_what_a_check_leaves_undecided(crash, causes, gradpath):
    program = (
        "import torch, private_flags as flags\n"
        "hidden = torch.ones(3, requires_grad=True).exp()\n"
        "if flags.warm:\n"
        "    if flags.twice:\n"
        "        hidden.sum().backward()\n"
        "hidden.mean().backward()\n"
    )
    log = crash({"main.py": program}, {"private_flags.py": "warm = twice = True\n"})
    assert gradpath("check").status == 0
    assert causes(log) == [("freed-graph", "main.py", 2)]


def test_a_function_that_no_script_calls_is_entered_along_the_frames(crash, causes):
    files = {
        "main.py": "import private_launcher\nprivate_launcher.start()\n",
        "jobs.py": "import torch\n\n\ndef export():\n    return torch.nn.Linear(2, 1)(torch.ones(2)).numpy()\n",
    }
    log = crash(files, {"private_launcher.py": "import jobs\n\n\ndef start():\n    jobs.export()\n"})
    assert causes(log) == [("numpy-on-graph", "jobs.py", 5)]


def test_an_ignore_comment_does_not_hide_the_cause(printed, causes, write):
    write("rl/agent.py", AGENT.replace(".tanh()", ".tanh()  # gradpath: ignore"))
    assert causes(printed)[0] == BASELINE


def test_the_full_format_reads_a_file(printed, gradpath, write):
    run = gradpath("why", str(write("run.log", printed)))
    assert (run.status, "error[freed-graph]" in run.out, "rl/agent.py:8" in run.out) == (1, True, True)


def test_an_error_that_is_not_pytorchs_has_no_cause(crash, gradpath):
    run = gradpath("why", stdin=crash({"main.py": "import torch\n{}['missing']\n"}).encode())
    assert (run.status, run.out.startswith("No cause was found")) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "text", "complaint"),
    [
        ((), b"", "no Python traceback"),
        ((), b"\xff\xfe loss 0.5\nRuntimeError: alone\n", "no Python traceback"),
        ((), b'  File "/x/other.py", line 1, in f\n    g()\nKeyError: 1\n', "no frame of the traceback is in this"),
        (("absent.log",), b"", "absent.log: No such file"),
    ],
)
def test_bad_input_gets_one_line(arguments, text, complaint, gradpath):
    run = gradpath("why", *arguments, stdin=text)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert complaint in run.err


def test_a_rule_is_found_by_its_error(printed, gradpath):
    assert gradpath("rule", printed.splitlines()[-1]).out == catalogue.page("freed-graph")
    assert catalogue.rules_for("modified by an inplace operation") == ["stale-weights", "saved-tensor-mutated"]
    assert gradpath("rule", "list index out of range").status == 2

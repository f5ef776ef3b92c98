"""Generated chains of operations with shape and dtype mistakes, in PyTorch and through gradpath.

Each step is drawn without knowing whether its operands fit. Every type that a hint states must be the real one, an
error must be on the line that raises, and nearly every line that raises must have one.
"""

import random
import warnings
from collections import Counter

from gradpath.explain import types
from gradpath.explain.index import indexes
from gradpath.results import Severity
from tests.support.analyse import open_project
from tests.support.programs import MAIN, on_disk

PROGRAMS = 120
START = """\
import random
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical, Normal
actor, critic = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)), nn.Linear(4, 1)
memory, ring = [], np.zeros((50, 4), dtype=np.float32)
for t in range(50):
    ring[t] = np.random.randn(4)
    memory.append((ring[t], random.randrange(3), random.random(), random.random() < 0.1))
drawn = list(zip(*random.sample(memory, 6)))
states = torch.as_tensor(np.array(drawn[0]))
actions = torch.tensor(drawn[1])
rewards = torch.tensor(drawn[2])
dones = torch.tensor(drawn[3])
others = torch.from_numpy(ring[np.random.randint(50, size=6)])
logits = actor(states)
values = critic(others)
"""
STEPS = """\
actor({s})|critic({s})|{a} + {b}|{a} * {b}|1 - {a}|torch.min({a}, {b})|{a}.squeeze()|{a}.unsqueeze({d})|{a}.view(-1)
{a}.reshape(-1, 2)|{a}.sum({d})|{a}.mean({d}, keepdim=True)|{a}.max({d})[0]|{a}.argmax({d})|{a}.softmax({d})
torch.cat([{a}, {b}], {d})|torch.stack([{a}, {a}], {d})|logits.gather(1, {a}.long() * 0)|{a}[:, 0]|{a}[1:]|{a}[None]
{a}.double()|{a}.float()|{a}.flatten(1)|{a}.transpose(0, -1)|F.mse_loss({a}.float(), {b}.float(), reduction="none")
Categorical(logits=logits).log_prob({a}.long() * 0)|Normal(values, 1.0).log_prob({a}.float())|F.one_hot(actions, 3)
torch.as_tensor({a}.detach().numpy() * np.ones(6))|{a}.repeat(1, 2)|{a} @ {b}|logits[torch.arange(6), actions]
""".replace("\n", "|").split("|")[:-1]  # fmt: skip


def generate(seed: int) -> str:
    draw = random.Random(seed)
    names = ["states", "actions", "rewards", "dones", "logits", "values"]
    lines = []
    for number in range(draw.randint(2, 6)):
        a, b = draw.choice(names[-4:]), draw.choice(names)
        step = draw.choice(STEPS).format(a=a, b=b, s=draw.choice(["states", a]), d=draw.choice([0, 0, -1, -1, 1]))
        names.append(f"x{number}")
        lines.append(f"{names[-1]} = {step}\n")
    return START + "".join(lines)


def run(code: str) -> tuple[dict[str, object], int | None]:
    """The variables, and the line that raises."""
    variables: dict[str, object] = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(compile(code, MAIN, "exec"), variables)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return variables, error.__traceback__.tb_next.tb_lineno
    return variables, None


def compare(code: str, figures: Counter) -> None:
    variables, raised_at = run(code)
    with on_disk(code) as root:
        result = open_project(root).check([root / MAIN], explain=True)
        (index,) = indexes(result._analysis.recordings, root / MAIN)
    errors = [finding.raises_at.line for finding in result.report.findings if finding.severity is Severity.ERROR]
    assert all(raised_at is not None and line >= raised_at for line in errors), code
    figures["raises"] += raised_at is not None
    figures["found"] += raised_at in errors
    for statement in index.recording.modules[root / MAIN].source.tree.body:
        name = getattr(getattr(statement, "targets", [None])[0], "id", "")
        real = variables.get(name)
        for stated in types.types_of(index, statement.targets[0]) if hasattr(real, "shape") else ():
            assert stated.dtype in (None, str(real.dtype).removeprefix("torch.")), (name, code)
            assert stated.shape is None or len(stated.shape) == real.ndim, (name, code)
            for size, actual in zip(stated.shape or (), real.shape, strict=False):
                assert size == actual or not isinstance(size, int), (name, code)
            figures["tensors"] += 1
            figures["ranked"] += stated.shape is not None


def test_stated_types_are_real_and_mistakes_are_found():
    figures: Counter = Counter()
    for seed in range(PROGRAMS):
        compare(generate(seed), figures)
    print(figures)
    assert 0.25 <= figures["raises"] / PROGRAMS <= 0.8, figures
    assert figures["found"] >= 0.9 * figures["raises"], figures
    assert figures["ranked"] >= 0.95 * figures["tensors"], figures

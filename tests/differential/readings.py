"""Generated programs whose one crash has several readings: `python -m tests.differential.readings PROGRAMS SEED`.

A program that raises has no behaviour to preserve, so each comes with the programs that its author may have meant: the
array as a view or as a copy, the value with its graph or without. A safe fix must print and learn what every one of
them does. An unsafe fix must run, and its last step must train what some reading's does.
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from textwrap import indent

from gradpath.results import Applicability
from tests.differential.trial import Verdict
from tests.fixes.support import offers
from tests.support import oracle

HARMS = ("safe-fix-differs", "fix-raises", "fix-loses-weights")
_HOLE = re.compile("«(.*?)»", re.DOTALL)
"""`«as written|first reading|second reading»`. A hole with fewer readings repeats its last."""
_PROGRAM = """\
import copy
import numpy as np
import torch
from torch import nn

body, head, act = nn.Linear(4, 4), nn.Linear(4, 4), nn.ReLU(inplace=True)
cell, start = nn.GRUCell(4, 4), nn.Parameter(torch.randn(3, 4))
opt = torch.optim.SGD([*body.parameters(), *head.parameters(), *{more}], lr=0.1)
kept, table, extra = [], dict(), 0
{before}
for step in range(3):
    x = torch.randn(3, 4)
    out = {forward}
{during}
    loss = (head(out) + extra).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
{later}
    print(round(loss.item(), 5))
print([np.asarray(each.tolist()).round(5).tolist() for each in (*kept, *table.values())])
"""
_FORWARDS = ("body(x).tanh()", "body(x).sigmoid()", "body(x).exp()", "body(x) + 1", "body(x)")
_SOURCES = ("out", "out", "out[1:]", "out.t()", "out * 2", "body(x)", "body.weight", "head.weight[:3]")
_CONVERSIONS = (
    "«{0}.numpy()|{0}.detach().numpy()|{0}.detach().numpy().copy()»",
    "«{0}.cpu().numpy()|{0}.detach().numpy()|{0}.detach().numpy().copy()»",
    "«np.asarray({0})|{0}.detach().numpy()|{0}.detach().numpy().copy()»",
    "«np.array({0})|{0}.detach().numpy().copy()»",
)
_VIEWS = ("a", "a", "a[1:]", "a.T", "a[:, ::2]", "a.ravel()", "np.squeeze(a)", "a.copy()", "a * 2", "np.flip(a, 0)")
_ARRAY_USES = (
    "print(v.sum().round(4))",
    "v[0] = 0",
    "v *= 2",
    "v.fill(1)",
    "np.clip(v, 0, 0.1, out=v)",
    "np.negative(v, v)",
    "kept.append(v)",
    "table['last'] = v",
    "table.setdefault('first', v)",
    "pair = (step, v)\npair[1][0] = 3",
    "for each in [v]:\n    each += 1",
    "halve(v)",
    "if step == 2:\n    v -= 1",
    "with torch.no_grad():\n    body.weight.mul_(0.5)",
    "torch.from_numpy(a).mul_(2)",
)
_ALIASES = ("out", "out[0]", "out.view(-1)", "out.detach()", "out.data", "out.detach().numpy()", "out.clone()", "x")
_WRITES = ("out += 1", "out *= x", "out.clamp_(max=0.5)", "out[0] = 0", "out = act(out)", "halve(out)", "out.sub_(1)")
_HALVE = "def halve(values):\n    values /= 2\n"


def _conversion(dice: random.Random) -> dict[str, str]:
    """An array, a view of it, and what is done with them before and after the step."""
    source = dice.choice(_SOURCES)
    lines = [f"a = {dice.choice(_CONVERSIONS).format(f'({source})' if ' ' in source else source)}"]
    lines += [f"v = {dice.choice(_VIEWS)}", *dice.sample(_ARRAY_USES, dice.randint(0, 2))]
    later = [*dice.sample(_ARRAY_USES, dice.randint(0, 1)), *["print(a.sum().round(4))"] * dice.randint(0, 1)]
    return {"before": _HALVE, "during": "\n".join(lines), "later": "\n".join(later)}


def _round_trip(dice: random.Random) -> dict[str, str]:
    """The value comes back into the loss."""
    written, with_graph = dice.choice(
        [
            ("torch.from_numpy(np.tanh(out{}.numpy()))", "out.tanh()"),
            ("torch.tensor(out{}.numpy().mean(0))", "out.mean(0)"),
            ("float(np.square(out{}.numpy()).sum())", "out.square().sum()"),
            ("copy.deepcopy(out{})", "out.clone()"),
        ]
    )
    return {"during": f"extra = «{written.format('')}|{written.format('.detach()')}|{with_graph}»"}


def _shared_helper(dice: random.Random) -> dict[str, str]:
    function = dice.choice(["np.linalg.norm({})", "np.abs({})", "np.exp({})", "np.array({})"])
    plain = "(v.detach() if torch.is_tensor(v) else v)"
    other = dice.choice(["x", "x.numpy()", "[1.0, 2.0]", "2.0", "body(x)"])
    return {
        "before": f"def size(v):\n    return {function.format(f'«v|{plain}»')}",
        "during": f"print(size(out), type(size({other})).__name__)",
    }


def _write(dice: random.Random) -> dict[str, str]:
    """The result that an operation saved is changed in place, while another name may be watching."""
    watch = dice.choice(["print(seen.sum().item())", "kept.append(seen)", "extra = float(seen.sum().item())", "pass"])
    lines = [f"seen = {dice.choice(_ALIASES)}", dice.choice(_WRITES), watch]
    if dice.random() < 0.3:
        lines += ["noise = x * 1", dice.choice(["act(noise)", "halve(noise)"]), "print(noise.sum().item())"]
    forward = f"body(x).{dice.choice(['tanh', 'sigmoid', 'exp'])}()«|.clone()»"
    return {"before": _HALVE, "forward": forward, "during": "\n".join(lines)}


def _carried_state(dice: random.Random) -> dict[str, str]:
    first = dice.choice(["start", "start.tanh()", "torch.zeros(3, 4)"])
    is_learned = "start" in first
    return {
        "more": "[*cell.parameters(), start]" if is_learned else "cell.parameters()",
        "before": f"state = {first}",
        "during": "for _ in range(2):\n    state = cell(out, state)\nextra = state",
        "later": f"«pass|state = {first if is_learned else 'state.detach()'}»",
    }


def generate(count: int, seed: int) -> list[str]:
    dice, found = random.Random(seed), {}
    kinds = [_conversion] * 10 + [_write] * 6 + [_shared_helper] * 2 + [_round_trip, _carried_state]
    while len(found) < count:
        parts = {"more": "[]", "before": "", "later": "", "forward": dice.choice(_FORWARDS)} | dice.choice(kinds)(dice)
        found[_PROGRAM.format_map(parts | {key: indent(parts[key], "    ") for key in ("during", "later")})] = None
    return list(found)


def _reading(template: str, number: int) -> str:
    return _HOLE.sub(lambda hole: hole[1].split("|")[: number + 1][-1], template)


def judge(template: str) -> Iterator[Verdict]:
    written, *readings = (_reading(template, number) for number in range(3))
    meant = [run for text in dict.fromkeys(readings) if not (run := oracle.run(text, fork=False)).error]
    if not meant or not oracle.run(written, fork=False).error:
        yield Verdict("invalid")
        return
    found = offers(written)
    fixes = [pair for _, pairs in found for pair in pairs]
    yield Verdict("crash-with-fix" if fixes else "crash-without-fix" if found else "missed")
    for fix, files in fixes:
        run, is_safe = oracle.run(files, fork=False), fix.applicability is Applicability.SAFE
        story = f"{fix.title}\n{run.error}\n{written}\n{files['main.py']}"
        if run.error:
            yield Verdict("fix-raises", story) if len(found) == 1 else Verdict("another-finding-is-left")
        elif is_safe and any(run.output != each.output or oracle.differing_weights(run, each) for each in meant):
            yield Verdict("safe-fix-differs", story)
        elif not any(each.steps[-1].moved <= run.steps[-1].moved for each in meant):
            yield Verdict("fix-loses-weights", story)
        else:
            yield Verdict(f"{fix.applicability.value}-fix-harmless")


def main(count: int, seed: int) -> int:
    verdicts = [verdict for template in generate(count, seed) for verdict in judge(template)]
    harms = [verdict for verdict in verdicts if verdict.figure in HARMS]
    for verdict in harms:
        print(f"{verdict.figure}: {verdict.mismatch}")
    for figure, number in Counter(verdict.figure for verdict in verdicts).most_common():
        print(f"{number:8} {figure}")
    return int(bool(harms))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))

"""Hypothesis supplies bytes, and they become a training program in one of several layouts."""

import re
from dataclasses import dataclass
from functools import partial
from textwrap import indent

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.differential import long_runs, statements, unseen
from tests.differential.draft import Draft, Tape
from tests.differential.parts import PARTS
from tests.support.programs import MAIN

TAPE_BYTES = 1024
CHOOSER = "__choose__"
IMPORTS = {
    "copy.": "import copy",
    "random.": "import random",
    "deque(": "from collections import deque",
    "np.": "import numpy as np",
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "nn.": "from torch import nn",
    f"{unseen.NAME}.": f"import {unseen.NAME}",
}
NETWORKS = (
    "nn.Linear(4, 4)",
    "nn.Linear(4, 4)",
    "nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Linear(8, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())",
    "nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4, bias=False))",
    "Residual()",
    "Stack(1)",
    "Stack(3)",
    "Shift()",
    "Recurrent(truncate={careful})",
)
_DATA_TEST = re.compile(r"<<(.*?)>>")


@dataclass(frozen=True)
class Generated:
    marked: dict[str, str]
    """The files, with `<<` and `>>` around each test of data."""

    @property
    def files(self) -> dict[str, str]:
        """The program as a person would have written it."""
        return {name: _DATA_TEST.sub(r"\1", text) for name, text in self.marked.items()}

    @property
    def steerable(self) -> dict[str, str]:
        """The same lines, with each test of data evaluated and then overruled by the chooser."""
        return {name: _DATA_TEST.sub(rf'{CHOOSER}("\1", \1)', text) for name, text in self.marked.items()}

    @property
    def has_choices(self) -> bool:
        return any("<<" in text or "random.choice" in text for text in self.marked.values())

    @property
    def has_unseen_calls(self) -> bool:
        return any(f"{unseen.NAME}." in text for text in self.marked.values())

    @property
    def size(self) -> int:
        return sum(len(text) for text in self.marked.values())


def write_program(data: bytes, *, extended: bool = False) -> Generated:
    draft = Draft(tape := Tape(data))
    # Each program uses only some kinds of statement, so that rare kinds meet each other.
    draft.kinds = statements.ALWAYS | {kind: w for kind, w in statements.SOMETIMES.items() if tape.chance(0.4)}
    if extended:
        draft.kinds |= {kind: w for kind, w in long_runs.KINDS.items() if tape.chance(0.3)}
        if tape.chance(0.15):
            draft.kinds[unseen.unseen_call] = 4
    draft.nesting = (*statements.NESTING, *long_runs.NESTING)
    _declare_networks(draft)
    statements.body(draft, tape.pick([0, 0, 1, 2]))
    start = len(draft.lines)
    statements.loop(draft, lengths=(1, 2, 2, 3, 3, 4, 6, 9, 20), size=tape.pick([2, 3, 4, 5]))
    statements.body(draft, tape.pick([0, 0, 1]))
    if "count" in draft.state:
        header = next(i for i in range(start, len(draft.lines)) if draft.lines[i].endswith(":"))
        draft.lines.insert(header + 1, "    $count += 1")
    return Generated(_lay_out(draft))


def _declare_networks(draft):
    tape = draft.tape
    for number in range(tape.pick([1, 2, 2, 3])):
        maker = tape.pick(NETWORKS).format(careful=not draft.careless())
        if not maker.startswith("nn."):
            draft.part(maker.split("(")[0])
        draft.networks.append(draft.keep(f"net{number}", maker))
    joint = len(draft.networks) > 1 and tape.chance(0.35)
    for number, owned in enumerate([draft.networks] if joint else [[network] for network in draft.networks]):
        forms = [" + ".join(f"list({network}.parameters())" for network in owned)]
        forms += ["[" + ", ".join(f'{{"params": {network}.parameters()}}' for network in owned) + "]"]
        forms += [] if joint else [f"{owned[0]}.parameters()"] * 4
        kind = tape.pick(["SGD", "SGD", "Adam", "RMSprop"])
        draft.optimizers.append(draft.keep(f"opt{number}", f"torch.optim.{kind}({tape.pick(forms)}, lr=0.01)"))


def _setup(draft):
    lines = [f"${name} = {value}" for name, value in draft.state.items()]
    if "gain" in draft.state:
        lines.append(f'{draft.tape.pick(draft.optimizers)}.add_param_group({{"params": [$gain]}})')
    return "\n".join(lines)


def _functions(draft, keyword):
    definitions = []
    for name, lines in draft.routines.items():
        rebound = sorted(set(re.findall(r"^ *\$(\w+) [+*]?= ", "\n".join(lines), re.MULTILINE)))
        declaration = [f"{keyword} {', '.join(rebound)}"] if rebound else []
        definitions.append(_define(f"def {name}(x):", "\n".join(declaration + lines)))
    return definitions


def _define(header, body):
    return f"{header}\n{indent(body, '    ')}"


def _lay_out(draft):
    setup, main = _setup(draft), "\n".join(draft.lines)
    definitions = [PARTS[name] for name in draft.parts]
    exported = list(draft.parts)
    match draft.tape.pick(["script", "function", "class"]):
        case "script":
            script = "\n\n".join([setup, *_functions(draft, "global"), main]).replace("$", "")
        case "function":
            inside = "\n\n".join([setup, *_functions(draft, "nonlocal"), main]).replace("$", "")
            script = _define("def main():", inside) + '\n\nif __name__ == "__main__":\n    main()'
        case _:
            methods = [_define("def __init__(self):", setup)]
            methods += [_define(f"def {name}(self, x):", "\n".join(lines)) for name, lines in draft.routines.items()]
            definitions.append(_define("class Agent:", "\n\n".join(methods).replace("$", "self.")))
            exported.append("Agent")
            script = "agent = Agent()\n" + main.replace("$", "agent.")
    if definitions and draft.tape.chance(0.4):
        imported = f"from parts import {', '.join(exported)}"
        return {MAIN: _module([imported, script]), "parts.py": _module(definitions)}
    return {MAIN: _module([*definitions, script])}


def _module(blocks):
    text = "\n\n".join(blocks)
    imports = [line for use, line in IMPORTS.items() if re.search(rf"(?<![\w.]){re.escape(use)}", text)]
    return "\n".join([*imports, "", text, ""])


def generate(count: int, seed_value: int, *, extended: bool = False) -> list[Generated]:
    """Up to `count` different programs, the same ones for the same seed. `extended` adds long runs and unseen calls."""
    programs = {}

    @seed(seed_value)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.binary(min_size=TAPE_BYTES, max_size=TAPE_BYTES).map(partial(write_program, extended=extended)))
    def collect(program):
        programs.setdefault(repr(program), program)

    collect()
    return list(programs.values())

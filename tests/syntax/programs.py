"""A program with most kinds of statement, and ways to look at what was read from it."""

import ast
import copy
from pathlib import Path

from gradpath.syntax import parse

PATH = Path("/project/train.py").absolute()

AGENT = '''\
"""An actor-critic agent."""

import torch
from torch import (
    nn,  # layers
    optim,
)

SETTINGS = {
    "rate": 3e-4,
    "sizes": [64, 64],
    "name": "café 🚀",
}


class Agent(nn.Module):
    """Acts and learns.

    Args:
        size: the number of inputs (it's small).
    """

    def __init__(
        self,
        size: int,
        rate: float = SETTINGS["rate"],
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(size, 8),
                                  nn.Tanh(),
                                  nn.Linear(8, 2))
        self.optimizer = optim.Adam(self.parameters(), lr=rate)

    @torch.no_grad()
    def act(self, state):
        """Sample an action."""
        logits = self.body(state)
        return torch.distributions.Categorical(logits=logits).sample()

    def update(self, batch, mode):
        total = 0.0
        for state, reward in batch:
            value = self.body(state).mean()
            if reward > 0:
                loss = (value - reward) ** 2
            elif reward < -1:
                continue
            else:
                loss = value.abs() + \\
                    reward
            self.optimizer.zero_grad()
            loss.backward()
            total += loss.item()
        match mode:
            case "log":
                print(f"total {total:.2f} of {len(batch)}")
            case _:
                total = -total
        return total


def main():
    agent = Agent(4)
    step = 0
    try:
        while step < 10:
            with torch.no_grad():
                batch = [(torch.zeros(4), float(i)) for i in range(3)]
            agent.update(batch, "log"); step += 1
    except KeyboardInterrupt as error:
        print("stopped", error)
    else:
        print("done")
    finally:
        del agent


if __name__ == "__main__":
    main()
'''


def read(text):
    return parse(PATH, text)


def outline(source):
    """The tree as text, with `unread(names)` for each statement that was not read."""

    class Show(ast.NodeTransformer):
        def visit_Expr(self, node):
            return ast.parse(f"unread({', '.join(node.names)})").body[0] if hasattr(node, "unread") else node

    return "\n".join(line for line in ast.unparse(Show().visit(copy.deepcopy(source.tree))).split("\n") if line)


def simple_statements(source):
    """The position, text and enclosing definitions of each statement without a block."""
    found = set()
    pending = [(source.tree, ())]
    while pending:
        node, scope = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            scope = (*scope, node.lineno)
        if isinstance(node, ast.stmt) and not hasattr(node, "body") and not isinstance(node, ast.Match):
            if not hasattr(node, "unread"):
                found.add((node.lineno, source.span(node).column, source.segment(node), scope))
        else:
            pending += [(child, scope) for child in ast.iter_child_nodes(node)]
    return found


def depth(tree):
    level, count = [tree], 0
    while level:
        level, count = [child for node in level for child in ast.iter_child_nodes(node)], count + 1
    return count

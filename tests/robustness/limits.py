"""Inputs that would take a real run, or a naive analyser, hours or all the memory."""

import random
import re
from pathlib import Path

from gradpath.syntax import MAX_DEPTH

_BEFORE = """\
import sys
import torch
net = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
x = torch.randn(4, 2)
"""
_AFTER = """
last = net(x).exp().sum()
last.backward()
last.backward()
"""
_UPDATE = "optimizer.zero_grad(); net(x).sum().backward(); optimizer.step()"


def _nested(header, depth, body):
    return "".join(f"{' ' * level}{header.format(n=level)}\n" for level in range(depth)) + " " * depth + body


def _repeated(line, times):
    return "".join(line.format(n=n, next=n + 1) + "\n" for n in range(times))


_SNIPPETS = {
    "huge list": lambda: "big = [0] * 10**12\nfor each in big: pass",
    "huge list of tensors": lambda: "big = [x] * 10**12\ntorch.stack(big)",
    "huge nested list": lambda: "big = [[[[[0] * 999] * 999] * 999] * 999] * 999\ntorch.tensor(big)",
    "huge range": lambda: "big = list(range(10**12))\nsum(big); sorted(big); set(big); [n for n in big]",
    "huge tensor": lambda: "big = torch.zeros(10**12, 10**12)\nlist(big); big.chunk(10**12); big.tolist()",
    "huge power": lambda: "big = 9**9**9\nalso = pow(9, 9**9)",
    "huge shift": lambda: "big = 1 << 10**12",
    "huge rounding": lambda: "big = round(5, -(10**9))",
    "huge factorial": lambda: "import math\nbig = math.factorial(10**8) + math.comb(10**8, 10**7)",
    "huge string": lambda: "big = 'ab' * 10**12\nalso = b'ab' * 10**12\nbytes(10**12)",
    "huge padding": lambda: "'a'.ljust(10**12); 'a'.zfill(10**12); '\\t'.expandtabs(2**31 - 1)",
    "huge format": lambda: "f'{1:>9999999999}'; '%9999999999d' % 1; '{:9999999999}'.format(1); format(1, '9999999999')",
    "huge product": lambda: "import itertools\nlist(itertools.product(*[(0, 1, 2)] * 40))",
    "repeated squaring": lambda: "big = 99\n" + "big = big * big\n" * 60,
    "doubled string": lambda: "big = 'ab'\n" + "big = big + big\nbig = f'{big}{big}'\n" * 40,
    "self-replaced string": lambda: "big = 'aaaa'\n" + "big = big.replace('a', big)\nbig = big.join([big, big])\n" * 20,
    "doubled list": lambda: "big = [x]\n" + "big = big + big\nbig.extend(big)\nbig = [*big, *big]\n" * 30,
    "doubled tuple": lambda: "big = (x,)\n" + "big = (big, big)\n" * 60 + "{big: 1}; big == big; torch.tensor(big)",
    "doubled graph": lambda: "y = net(x)\n" + "y = y + y\n" * 2_000 + "y.sum().backward()",
    "self-containing list": lambda: (
        "import copy\nring = []\nring.append(ring)\ncopy.deepcopy(ring); torch.tensor(ring)"
    ),
    "endless loop": lambda: f"while True:\n {_UPDATE}\n if len(sys.argv) > x.sum(): break",
    "endless generator": lambda: "def count():\n while True: yield 1\nlist(count()); sum(count())",
    "endless recursion": lambda: "def down(y): return down(net(y))\ndown(x)",
    "endless recursion, two calls": lambda: "def down(y): return down(net(y)) + down(y)\ndown(x)",
    "endless recursion, eight calls": lambda: f"def down(y): return {' + '.join(['down(y)'] * 8)}\ndown(x)",
    "mutual recursion": lambda: "def a(y): return b(y) + b(y)\ndef b(y): return a(y) * a(net(y))\na(x)",
    "recursive attribute": lambda: "class A:\n def __getattr__(self, n): return getattr(self, n + 'x')\nA().a",
    "fan of calls": lambda: _repeated("def f{n}(y): return f{next}(y) + f{next}(y)", 40) + "f40 = net\nf0(x)",
    "19 nested loops": lambda: _nested("for i{n} in range(1000):", 19, _UPDATE),
    "19 nested while loops": lambda: _nested("while x.sum() > {n}:", 19, _UPDATE),
    "19 nested comprehensions": lambda: "[net(x) " + " ".join(f"for i{n} in range(9)" for n in range(19)) + "]",
    "90 nested branches": lambda: _nested("if torch.rand(1) > 0.{n}:", 90, _UPDATE),
    "5,000 branches": lambda: "y = net(x)\n" + _repeated("if torch.rand(1) > 0.5: y = y * {n}", 5_000),
    "5,000 counted branches": lambda: "k = 0\n" + _repeated("if torch.rand(1) > 0.5 or k > {n}: k += 1", 5_000),
    "2,000 guarded updates": lambda: _repeated("if torch.rand(1) > 0.5: " + _UPDATE, 2_000),
    "2,000 elifs": lambda: "if len(sys.argv) < 0: pass\n" + _repeated("elif len(sys.argv) == {n}: x = x + 1", 2_000),
    "chain of classes": lambda: "class C0: pass\n" + _repeated("class C{next}(C{n}): pass", 3_000) + "C3000().a",
    "deepest readable sum": lambda: "y = " + " + ".join(["x"] * (MAX_DEPTH - 10)),
    "5,000 nested brackets": lambda: "y = " + "(" * 5_000 + "x" + ")" * 5_000,
    "50,000-term sum": lambda: "y = " + " + ".join(["x"] * 50_000),
    "30 MB file": lambda: "y = x + 1\n" * 3_000_000,
}
NAMES = (*_SNIPPETS, "binary data", "symlink loop")
# The others must be analysed to their end.
MAY_BE_REFUSED = frozenset(
    name for name in NAMES if re.search("recursion|fan of|19 nested|,000 .*(branches|updates)|30 MB|binary", name)
)


def write(name: str, root: Path) -> Path:
    """Write an input into a folder. A crash follows the hard part, so that finding it shows the run went on."""
    main = root / "main.py"
    if name == "binary data":
        main.write_bytes(random.Random(0).randbytes(1_000_000))
    elif name == "symlink loop":
        (root / "again").symlink_to(root)
        (root / "itself.py").symlink_to(root / "itself.py")
        main.write_text(f"{_BEFORE}import again.again.main, itself\nitself.f(again.again.main){_AFTER}")
    else:
        main.write_text(_BEFORE + _SNIPPETS[name]() + _AFTER)
    return main

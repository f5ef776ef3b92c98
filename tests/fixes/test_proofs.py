"""What can observe an edit. Each program that must be left alone on save stands beside one that is mended."""

from textwrap import indent

import pytest

from tests.fixes.support import PRELUDE, fix_all, offers
from tests.support import oracle


def program(body, before="", after=""):
    """`body` computes with `out`, which the loss then reads."""
    return f"""{PRELUDE}\
net, head = mlp(4, 4), mlp(4, 1)
opt, kept, extra = sgd(net, head), [], 0
{before}
for step in range(3):
    x = torch.randn(5, 4)
    out = net(x).tanh()
{indent(body, "    ")}
    loss = head(out + extra).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
{after}
"""


SHOW = "def show(v):\n    return np.linalg.norm(v)\n"
ENV = "class Env:\n    def step(self, a):\n        {}\n        return float(a.sum())\nenv = Env()"
PROVED = {
    "printed": (program("print(out.numpy())"), "out.detach().numpy())"),
    "kept, and never written": (program("kept.append(out.numpy())", after="print(np.mean(kept))"), "detach().numpy())"),
    "a weight is printed": (program("print(net[0].weight.numpy())"), "weight.detach().numpy())"),
    "copied before it is written": (program("a = out.numpy().copy()\na[0] = 0"), "out.detach().numpy().copy()\n"),
    "written, with the tensor gone": (program("a = net(x).numpy()\na += 1\nprint(a)"), "detach().numpy().copy()"),
    "an environment reads it": (program("print(env.step(out.numpy()))", ENV.format("pass")), "out.detach().numpy())"),
    "an index comes back": (program("extra = out[np.argmax(out.numpy()[:, 0])]"), "out.detach().numpy()"),
    "a ufunc gives a tensor": (program("print(np.abs(out).numpy())"), "np.abs(out.detach()).numpy()"),
    "a helper of tensors": (program("print(show(out))", SHOW), "norm(v.detach())"),
    "a device": (program("print(out.to('cpu').numpy())"), ".detach().cpu().numpy()"),
    "a copy is logged": (program("kept.append(copy.deepcopy(out))"), "deepcopy(out.detach())"),
    "a kept loss is taken out as a tensor": (
        program("pass", after="    kept.append(loss)\nprint(np.mean(kept), [each.detach() for each in kept])"),
        "kept.append(loss)",
    ),
    "kept losses are only shown": (
        program("pass", after="    kept.append(loss)\nprint(f'{np.mean(kept):.3f}')"),
        "kept.append(loss.item())",
    ),
    "the type of their mean is used": (
        program("pass", after="    kept.append(loss)\nprint(net(torch.tensor([np.mean(kept)] * 4)))"),
        "kept.append(loss)",
    ),
    "a handler is for something else": (
        program("try:\n    print(out.numpy())\nexcept KeyboardInterrupt:\n    break"),
        "out.detach().numpy()",
    ),
    "a write with no alias": (program("out += 1"), "out = out + 1"),
    "an array that is reused": (
        program("mask[:] = step\nextra = out * mask", "mask = np.ones((5, 4), np.float32)"),
        "as_tensor(mask.copy()",
    ),
    "a reversed array": (program("back = np.ones((5, 4), np.float32)[::-1]\nextra = out * back"), "back.copy()"),
}
UNPROVED = {
    "a loss was built with it": program(
        "w = torch.ones(4)\nscore = nn.BCEWithLogitsLoss(pos_weight=w)\nextra = out * w\nw[0] = 5\n"
        "print(score(x, x).item())"
    ),
    "the array is written": program("a = out.numpy()\na[a > 0] = 1"),
    "a view of it is written": program("a = out.numpy().reshape(-1)[:3]\na *= 2"),
    "a row of it is written": program("for row in out.numpy():\n    row[0] = 0"),
    "it is an output": program("a = out.numpy()\nnp.clip(a, 0, 1, out=a)"),
    "it is an output by position": program("a = out.numpy()\nnp.clip(a, 0, 1, a)"),
    "it is shuffled": program("np.random.shuffle(out.numpy())"),
    "it is written in a dictionary": program("d = {'a': out.numpy()}\nd['a'][0] = 0"),
    "it is written through asarray": program("a = np.asarray(out)\na.fill(0)"),
    "it is written as a tensor": program("torch.from_numpy(out.numpy()).zero_()"),
    "an environment writes it": program("print(env.step(out.numpy()))", ENV.format("a -= 1")),
    "it goes to unseen code": program("plugin.use(out.numpy())", "import plugin"),
    "it is used where no run goes": program("a = out.numpy()\nif False:\n    a[0] = 0"),
    "a weight is kept": program("kept.append(net[0].weight.numpy())", after="print(kept[0] - kept[-1])"),
    "a weight is kept from the start": program("pass", "first = net[0].bias.numpy()", "print(first)"),
    "a weight is written": program("pass", "net[0].bias.numpy()[:] = 0"),
    "the tensor is written": program("h = net(x) + 1\na = h.numpy()\nh += 1\nprint(a)"),
    "it returns to the loss": program("extra = torch.from_numpy(np.flip(out.numpy(), 1).copy())"),
    "it returns as a number": program("extra = float(np.linalg.norm(out))"),
    "it returns through a list": program("kept.append(out.numpy())\nextra = torch.tensor(np.array(kept)).mean(0)"),
    "it returns through an array": program("a = np.zeros((5, 4), np.float32)\na[:] = out\nextra = torch.tensor(a)"),
    "a helper also takes arrays": program("print(show(out), show(np.ones(2)))", SHOW),
    "a helper has an unfollowed caller": program("print(show(out))", f"{SHOW}def later(a):\n    return show(a)"),
    "a helper goes to unseen code": program("print(show(out))", f"{SHOW}import plugin\nplugin.register(show)"),
    "it is the output of another array": program("a = out.numpy()\nnp.tanh(np.ones((5, 4), np.float32), a)"),
    "the tensor is NumPy's output": program("np.clip(x.numpy(), 0, 1, out=np.asarray(out))"),
    "a weight is written through flat": program("pass", "w = net[0].bias.numpy()\nw.flat[0] = 0"),
    "a weight is scratch space": program("print(np.median(net[0].bias.numpy(), overwrite_input=True))"),
    "a copy is asked about its graph": program("print(copy.deepcopy(out).requires_grad)"),
    "a copy has an attribute": program("out.tag = 1\nprint(copy.deepcopy(out).tag)"),
    "a sum is used as an array": program("print((np.ones((5, 4), np.float32) + out).std())"),
    "its pieces are written": program("for piece in np.array_split(net[0].bias.numpy(), 2):\n    piece -= 1"),
    "a lookup rescales it": program(
        "pass", "table = nn.Embedding(3, 4, max_norm=0.1)\nw = table.weight.numpy()", "table(torch.arange(3))\nprint(w)"
    ),
    "its rows are kept": program("kept.append(list(net[0].weight.numpy()))", after="print(kept)"),
    "the other half of a contrast": program(
        "pass",
        after="neg = net(-x).log_softmax(-1)\nfor _ in range(3):\n    opt.zero_grad()\n"
        "    (net(x).log_softmax(-1) - neg).exp().mean().backward()\n    opt.step()",
    ),
    "names are read by reflection": program("a = out.numpy()\nglobals()['a'][0] = 0"),
    "the array needs a cast": program("extra = (1.7e9 + np.arange(4.0)) + out"),
    "a kept weight is read later": program("kept.append(net[0].bias)", after="print(np.array(kept))"),
    "autocast chooses the type": program("with torch.autocast('cpu'):\n    print(net(x).numpy())"),
    "a rejected action is scored": program(
        "pass",
        after="good, bad = torch.zeros(5).long(), torch.ones(5).long()\nlb = Categorical(logits=net(x)).log_prob(bad)\n"
        "for _ in range(3):\n    opt.zero_grad()\n"
        "    (Categorical(logits=net(x)).log_prob(good) - lb).exp().mean().backward()\n    opt.step()",
    ),
    "it returns through a view": program(
        "b = np.zeros((2, 5, 4), np.float32)\nrow = b[0]\nrow[:] = out.numpy()\nextra = torch.from_numpy(b).sum(0)"
    ),
    "it returns through copyto": program("extra = torch.zeros(5, 4)\nnp.copyto(extra.numpy(), out.numpy())"),
    "a helper has another script": {
        "main.py": program("print(show(out))", "from util import show"),
        "util.py": f"import numpy as np\n{SHOW}",
        "plot.py": "import numpy as np\nfrom util import show as size\nprint(size(np.ones(3)))\n",
    },
    "another caller catches the error": program(
        "print(show(out))\ntry:\n    show(out)\nexcept RuntimeError:\n    extra = 1", SHOW
    ),
    "another caller suppresses it": program(
        "print(show(out))\nwith suppress(Exception):\n    show(out)\n    extra = 1",
        f"from contextlib import suppress\n{SHOW}",
    ),
    "a kept loss is written": program("pass", after="    kept.append(loss)\n    loss /= 2\nprint(np.mean(kept))"),
    "a generator reads it later": program(
        "h = net(x) + 1\nsums = watch(h)\nnext(sums)\nh += 1\nprint(next(sums))",
        "def watch(t):\n    a = t.numpy()\n    while True:\n        yield a.sum()",
    ),
    "a state dictionary holds the buffer": program(
        "extra = out * net.scale\nnet.scale += 1",
        "net.register_buffer('scale', torch.ones(4))\nstate = net.state_dict()",
        "print(state)",
    ),
    "a framework may call the method": program(
        "print(Logger().show(out))",
        "import plugin\nclass Logger(plugin.Base):\n    def show(self, v):\n        return np.linalg.norm(v)",
    ),
    "a ufunc's result is used as an array": program("print(np.exp(out).size / 2)"),
    "an optimizer has it": program(
        "extra = out * rate\nrate *= 0.5\nopt.step()", "rate = torch.tensor(0.1)\nopt.param_groups[0]['lr'] = rate"
    ),
    "a schedule has it": program(
        "extra = out * rate\nrate *= 0.5\nplan.step()",
        "rate = torch.tensor(0.1)\nplan = torch.optim.lr_scheduler.LambdaLR(opt, lambda _, r=rate: float(r))",
    ),
    "the write may be the bug": program("h = out + 0\nskip = h\nh += net(h)\nextra = h - skip"),
    "a path is written in place": program(
        "h = x + 0\nfor _ in range(2):\n    h += net(h)\n    kept.append(h)\nextra = sum(kept)"
    ),
    "only a penalty would train the encoder": program(
        "with torch.inference_mode():\n    z = body(x)\nextra = net(z)\n"
        "sum(p.pow(2).sum() for p in body.parameters()).backward()",
        "body = mlp(4, 4)\nopt = sgd(body, net, head)",
    ),
    "a copy returns to the loss": program("extra = copy.deepcopy(out)"),
}
SAME_OUTPUT = {
    "a layer is also a statement": (
        program(
            "out = head[0](act(torch.sigmoid(out)))[:, :4] * 1\nact(out)\nprint(out)", "act = nn.ReLU(inplace=True)"
        ),
        "torch.sigmoid(out)",
    ),
    "a function writes to a global": (
        program("out = out.exp()\nlimit()\nprint(out)", "def limit():\n    out.clamp_(max=1.1)"),
        "out.exp()",
    ),
    "a tuple's field is written": (
        program("pair = namedtuple('Pair', 'a b')(out.exp(), 1)\npair.a.mul_(2)\nextra = pair.a"),
        "out.exp()",
    ),
    "it has an attribute": (program("out = out.exp()\nout.tag = 1\nout *= 2\nprint(out.tag)"), "out.exp()"),
    "it retains its gradient": (
        program("out = out.exp()\nout.retain_grad()\nout *= 2", after="print(out.grad)"),
        "out.exp()",
    ),
    "the operand has 64 bits": (
        program("out = out.exp()\nout *= torch.tensor([np.sqrt(2), 1.0, 1.0, 1.0])"),
        "out.exp()",
    ),
    "einsum gives a view": (
        program("out = out.exp()\nv = torch.einsum('ij->ji', out)\nout *= 2\nprint(v)"),
        "out.exp()",
    ),
    "it is a key": (program("out = out.exp()\nnames = {out: 1}\nout *= 2\nprint(names[out])"), "out.exp()"),
    "a second name": (program("out = out.exp()\nsame = out\nout += 1\nprint(same)"), "out.exp()"),
    "a list holds it": (program("out = out.exp()\nkept.append(out)\nout *= 2", after="print(kept)"), "out.exp()"),
    "an array shares it": (program("out = out.exp()\na = out.detach().numpy()\nout += 1\nprint(a)"), "out.exp()"),
    "its data is kept": (program("out = out.exp()\nd = out.data\nout += 1\nprint(d)"), "out.exp()"),
    "it is an array's memory": (
        program("s = torch.from_numpy(base)\nextra = net(s)\ns += 1\nprint(base)", "base = np.ones(4, np.float32)"),
        "net(s",
    ),
}


@pytest.mark.parametrize("name", PROVED)
def test_a_proved_fix_is_made_on_save(name):
    text, expected = PROVED[name]
    fixed = fix_all(text, unsafe=False)[0]
    assert expected in fixed["main.py"]
    assert not oracle.run(fixed, fork=False).error


@pytest.mark.parametrize("name", UNPROVED)
def test_a_change_that_something_can_observe_is_not_made_on_save(name):
    assert offers(UNPROVED[name]), "the bug is not reported"
    assert fix_all(UNPROVED[name], unsafe=False)[1] == ()


def test_an_unsafe_fix_also_spares_a_script_that_builds_no_graph():
    files = UNPROVED["a helper has another script"]
    fixed, applied = fix_all(files, unsafe=True)
    assert applied
    assert fixed["util.py"] == files["util.py"]


@pytest.mark.parametrize("name", SAME_OUTPUT)
def test_every_clone_and_safe_fix_of_a_write_keeps_what_its_aliases_show(name):
    text, saved = SAME_OUTPUT[name]
    reference = oracle.run(text.replace(saved, f"{saved}.clone()"), fork=False)
    [(_, fixes)] = offers(text)
    literal = [
        fixed
        for fix, fixed in fixes
        if fix.applicability.value == "safe" or "Clone the" in fix.title or "a clone" in fix.title
    ]
    runs = [oracle.run(fixed, fork=False) for fixed in literal]
    assert runs
    for run in runs:
        assert (run.error, run.output) == ("", reference.output)
        assert not oracle.differing_weights(run, reference)

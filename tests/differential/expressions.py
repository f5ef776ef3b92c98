"""Expressions for generated programs. Every tensor has shape (3, 4), so any of them fits anywhere."""

from typing import NamedTuple

from tests.differential.draft import Draft


class Value(NamedTuple):
    text: str
    graph: bool


DATA = ("torch.randn(3, 4)", "torch.ones(3, 4)", "torch.from_numpy(np.ones((3, 4), dtype=np.float32))")
UNARY = (
    *("torch.tanh({})", "F.relu({})", "{}.sigmoid()", "{}.softmax(-1)", "F.log_softmax({}, dim=1)", "{}.abs()"),
    *("({} + 1)", "({} * 0.5)", "({} / 2)", "(-{})", "(1 - {})", "{}.clamp(-1, 1)", "{}.tanh().exp()", "{}.clone()"),
    *("{}.flip(0)", "{}.cumsum(1)", "{}.double().float()", "{}[[2, 0, 1]]", "{}.mean(0).repeat(3, 1)", "F.elu({})"),
    "torch.distributions.Normal({}, 1.0, validate_args=False).rsample()",
)
ALIASES = ("{}.view(3, 4)", "{}[:, :]", "{}.t().t()", "{}.unsqueeze(0).squeeze(0)", "{}.float()", '{}.to("cpu")')
BINARY = (
    *("({} + {})", "({} - {})", "({} * {})", "torch.min({}, {})", "torch.stack([{}, {}]).mean(0)"),
    *("torch.cat([{}, {}], dim=1)[:, 2:6]", "torch.where(torch.rand(3, 4) < 0.5, {}, {})", "torch.lerp({}, {}, 0.5)"),
)
CUTS = (
    *("{}.detach()", "{}.detach()", "{}.detach().clone()", "{}.data", "torch.tensor({}.tolist())", "({} > 0).float()"),
    *("torch.from_numpy({}.detach().numpy())", "torch.zeros_like({})"),
    "torch.distributions.Normal({}, 1.0, validate_args=False).sample()",
)
REDUCTIONS = ("{}.mean()", "{}.sum()", "{}.pow(2).mean()", "{}[0].sum()", "{}.max(1)[0].mean()", "{}.norm()")
CRITERIA = ("F.mse_loss({}, {})", "F.smooth_l1_loss({}, {})", "({} * {}).mean()", "({} - {}).sum()")


def observation(draft: Draft) -> str:
    return draft.keep("obs", *DATA)


def gain(draft: Draft) -> str:
    """A bare leaf. `layout` gives it an optimizer."""
    leaves = ("torch.ones(4, requires_grad=True)", "nn.Parameter(torch.ones(4))", "torch.ones(4).requires_grad_()")
    if "gain" not in draft.state and draft.careless(1.3):
        return draft.keep("gain", *(leaf + tail for leaf in leaves for tail in (" * 0.5", ".float()", ".clone()")))
    return draft.keep("gain", *leaves)


def lagged(draft: Draft) -> str:
    return draft.keep("lagged", "copy.deepcopy($net0)", "copy.deepcopy($net0).requires_grad_(False)")


def network(draft: Draft) -> str:
    return draft.tape.pick(draft.networks)


def local(draft: Draft) -> Value:
    """A tensor that has a name, most often a recent one."""
    names = list(draft.scope.tensors)
    if not names or draft.tape.chance(0.15):
        return Value(observation(draft), False)
    name = draft.tape.pick(names + names[-2:] * 2)
    return Value(name, draft.scope.tensors[name])


def cut(draft: Draft, value: Value) -> Value:
    if draft.tape.chance(0.2):
        helper, tail = draft.tape.pick([("prepare", ""), ("both", "[1]")])
        return Value(f"{draft.part(helper)}({value.text}){tail}", False)
    return Value(draft.tape.pick(CUTS).format(value.text), False)


def as_data(draft: Draft, value: Value, risk_scale: float = 1.0) -> Value:
    """The value, cut from its graph if the author takes care."""
    return cut(draft, value) if value.graph and not draft.careless(risk_scale) else value


def forward(draft: Draft, depth: int = 1) -> Value:
    call = draft.tape.weighted({"{}({})": 7, "{}.forward({})": 1})
    return Value(call.format(network(draft), tensor(draft, depth).text), draft.scope.grad_mode)


def tensor(draft: Draft, depth: int = 2) -> Value:
    tape, recording = draft.tape, draft.scope.grad_mode
    shapes = {"local": 7, "forward": 5, "unary": 5, "binary": 3, "alias": 2, "cut": 1, "data": 1, "other": 2}
    shape = tape.weighted(shapes) if depth else "local"
    if shape == "local":
        return local(draft)
    if shape == "data":
        return Value(tape.pick(DATA), False)
    if shape == "forward":
        return forward(draft, depth - 1)
    inner = tensor(draft, depth - 1)
    if shape == "cut":
        return cut(draft, inner)
    if shape == "unary":
        return Value(tape.pick(UNARY).format(inner.text), inner.graph and recording)
    if shape == "alias":
        return Value(tape.pick(ALIASES).format(inner.text), inner.graph)
    if shape == "binary":
        other = tensor(draft, depth - 1)
        return Value(tape.pick(BINARY).format(inner.text, other.text), (inner.graph or other.graph) and recording)
    return _other(draft, inner)


def _other(draft, inner):
    recording = draft.scope.grad_mode
    match draft.tape.pick(["gain", "lagged", "evaluate", "conditional"]):
        case "gain":
            return Value(f"({inner.text} {draft.tape.pick('*+')} {gain(draft)})", recording)
        case "lagged":
            text = f"{lagged(draft)}({inner.text})"
            return Value(text, recording and (inner.graph or "False" not in draft.state["lagged"]))
        case "evaluate":
            return Value(f"{draft.part('evaluate')}({network(draft)}, {inner.text})", False)
    other = local(draft)
    return Value(f"({inner.text} if {condition(draft)} else {other.text})", inner.graph and other.graph)


def loss(draft: Draft, of: Value | None = None) -> str:
    value = of or tensor(draft, 1)
    if not value.graph and not draft.careless(0.08):
        value = Value(f"{network(draft)}({value.text})", True)
    if draft.tape.chance(0.35):
        return draft.tape.pick(CRITERIA).format(value.text, tensor(draft, 1).text)
    if draft.tape.chance(0.15):
        index = draft.keep("actions", "torch.zeros(3, 1, dtype=torch.long)")
        return f"{value.text}.gather(1, {index}).mean()"
    return draft.tape.pick(REDUCTIONS).format(value.text)


def data_test(draft: Draft) -> str:
    """A test whose outcome is a free choice. No two have the same threshold, so none repeats another."""
    threshold = draft.name("0.4")
    if draft.tape.chance(0.3):
        return f"<<({local(draft).text} + torch.randn(3, 4)).mean(){draft.tape.pick(['', '.item()'])} > {threshold}>>"
    return f"<<{draft.tape.pick(['random.random()', 'np.random.rand()'])} < {threshold}>>"


def condition(draft: Draft) -> str:
    tape, scope = draft.tape, draft.scope
    match tape.weighted({"counter": 4, "data": 2, "flag": 5 if scope.flags else 0, "constant": 2}):
        case "data":
            return data_test(draft)
        case "flag":
            return tape.pick(["", "not "]) + tape.pick(scope.flags)
        case "constant":
            return tape.pick(["", "not "]) + draft.keep(tape.pick(["option_a", "option_b"]), "True", "False")
    counter, length = tape.pick(scope.counters) if scope.counters else (draft.keep("count", "0"), 6)
    period = tape.pick([2, 2, 3, 4])
    tests = [f"% {period} == 0", f"% {period} == {period - 1}", "== 0", "> 0", f">= {length // 2}", f"== {length - 1}"]
    return f"{counter} {tape.pick(tests)}"

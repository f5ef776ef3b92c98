"""Statements for generated programs. Each kind has a careful form and a careless one that looks much the same."""

from tests.differential import expressions as write
from tests.differential.draft import Draft, Scope
from tests.differential.expressions import Value

MAX_DEPTH = 3
MAX_PASSES = 40


def bind(draft: Draft, value: Value) -> Value:
    name = draft.name("v")
    draft.emit(f"{name} = {value.text}")
    draft.scope.tensors[name] = value.graph
    return Value(name, value.graph)


def compute(draft):
    bind(draft, write.forward(draft) if draft.tape.chance(0.5) else write.tensor(draft))


def rebind(draft):
    if not draft.scope.tensors:
        return compute(draft)
    name = draft.tape.pick(list(draft.scope.tensors))
    value = write.cut(draft, Value(name, True)) if draft.tape.chance(0.4) else write.tensor(draft)
    draft.scope.tensors[name] = value.graph
    return draft.emit(f"{name} = {value.text}")


def pending_loss(draft):
    name = draft.name("loss")
    draft.emit(f"{name} = {write.loss(draft)}")
    draft.scope.losses.append(name)


def _some_loss(draft):
    if draft.scope.losses and draft.tape.chance(0.7):
        return draft.tape.pick(draft.scope.losses)
    return write.loss(draft)


def _retain_option(draft):
    if draft.tape.chance(0.12):
        return "retain_graph=True"
    if draft.scope.counters and draft.tape.chance(0.08):
        counter, length = draft.scope.counters[-1]
        return f"retain_graph={counter} < {length - 1}"
    if draft.scope.flags and draft.tape.chance(0.3):
        return f"retain_graph={draft.tape.pick(draft.scope.flags)}"
    return ""


def backward(draft):
    option = _retain_option(draft)
    draft.emit(f"{_some_loss(draft)}.backward({option})")
    if not option:
        draft.retire_graphs()


def update(draft, loss=None):
    tape, option = draft.tape, _retain_option(draft)
    loss, optimizer = loss or _some_loss(draft), tape.pick(draft.optimizers)
    if tape.chance(0.2):
        draft.emit(f"{draft.part('descend')}({', '.join(filter(None, [optimizer, loss, option]))})")
    else:
        if not loss.isidentifier():
            draft.emit(f"{(name := draft.name('loss'))} = {loss}")
            draft.scope.losses.append(loss := name)
        calls = [f"{optimizer}.zero_grad()", f"{loss}.backward({option})", f"{optimizer}.step()"]
        if tape.chance(0.15):
            calls.append(f"{tape.pick(draft.optimizers)}.step()")
        draft.emit(*(tape.shuffled(calls) if tape.chance(0.2) else calls))
    draft.retire_graphs()


def interleaved(draft):
    """Several losses, then their backwards and steps in any order."""
    shared = bind(draft, write.forward(draft))
    calls = []
    for _ in range(2):
        name = draft.name("loss")
        source = shared if draft.tape.chance(0.5) else write.as_data(draft, shared)
        draft.emit(f"{name} = {write.loss(draft, Value(f'{write.network(draft)}({source.text})', True))}")
        option = "" if draft.tape.chance(0.4) else "retain_graph=True"
        calls += [f"{name}.backward({option})", f"{draft.tape.pick(draft.optimizers)}.step()"]
    draft.emit(*(draft.tape.shuffled(calls) if draft.tape.chance(0.5) else calls[::2] + calls[1::2]))
    draft.retire_graphs()


def optimizer_call(draft):
    call = draft.tape.pick(["step()", "step()", "zero_grad()", "zero_grad(set_to_none=False)"])
    draft.emit(f"{draft.tape.pick(draft.optimizers)}.{call}")


def functional_gradient(draft):
    point = bind(draft, Value(f"{write.local(draft).text}.detach().clone().requires_grad_()", True))
    score = draft.name("loss")
    draft.emit(f"{score} = {write.network(draft)}({point.text}).tanh().sum()")
    option = draft.tape.pick(["", ", retain_graph=True"]) if draft.careless() else ", create_graph=True"
    bind(draft, Value(f"torch.autograd.grad({score}, {point.text}{option})[0]", "create" in option))
    draft.scope.losses.append(score)


def buffer(draft):
    """Store a value, and learn from what is stored, as on-policy or as off-policy code does."""
    tape = draft.tape
    on_policy = tape.chance(0.5)
    name = "rollout" if on_policy else "replay"
    kind = tape.pick(["[]", "[]", "deque(maxlen=2)", "deque(maxlen=50)", "Memory()"])
    rows = draft.keep(name, kind)
    kind = draft.state[name]
    if kind == "Memory()":
        draft.part("Memory")
    value = write.forward(draft) if tape.chance(0.6) else write.local(draft)
    draft.emit(f"{rows}.append({(value if on_policy else write.as_data(draft, value)).text})")
    with draft.block(f"if len({rows}) >= {tape.pick([1, 2, 2, 3])}:"):
        reads = [f"torch.stack(list({rows})).mean(0)", f"sum({rows})", f"{rows}[-1]", f"{rows}[0]"]
        reads += [f"torch.stack([row.tanh() for row in {rows}]).sum(0)", f"random.choice({rows})"]
        update(draft, write.loss(draft, bind(draft, Value(tape.pick(reads), on_policy and value.graph))))
        if on_policy and not draft.careless():
            others = [f"del {rows}[:]", f"{rows} = []"] if kind == "[]" else []
            draft.emit(tape.pick([f"{rows}.clear()", *others]))
        elif kind == "[]" and tape.chance(0.4):
            draft.emit(tape.pick([f"{rows} = {rows}[-1:]", f"{rows}.pop(0)", f"{rows}.pop()"]))
    draft.retire_graphs()


def storage(draft):
    """A preallocated tensor or array."""
    tape, value = draft.tape, write.as_data(draft, write.tensor(draft, 1))
    slot = f"{draft.scope.counters[-1][0]} % 2" if draft.scope.counters else tape.pick("01")
    if tape.chance(0.3):
        table = draft.keep("table", "np.zeros((2, 3, 4), dtype=np.float32)")
        draft.emit(f"{table}[{slot}] = {value.text}")
        bind(draft, Value(f"torch.{tape.pick(['from_numpy', 'tensor', 'as_tensor'])}({table}[0])", False))
    else:
        store = draft.keep("store", "torch.zeros(2, 3, 4)")
        draft.emit(tape.pick(["{}[{}] = {}", "{}[{}].copy_({}.clone())"]).format(store, slot, value.text))
        bind(draft, Value(tape.pick(["{}[0]", "{}[1].clone()", "{}.mean(0)"]).format(store), value.graph))


def recurrence(draft):
    state = draft.keep("carried", "torch.zeros(3, 4)")
    reset = draft.tape.pick([f"{state} = {state}.detach()", f"{state} = {state}.data", f"{state} = torch.zeros(3, 4)"])
    guard = write.condition(draft) if draft.tape.chance(0.4) else None
    draft.emit(f"{state} = {write.network(draft)}({state} + {write.as_data(draft, write.local(draft)).text})")
    if guard is None:
        update(draft, write.loss(draft, Value(state, True)))
        if not draft.careless():
            draft.emit(reset)
        return
    with draft.block(f"if {guard}:"):
        update(draft, write.loss(draft, Value(state, True)))
        if together := draft.tape.chance(0.5):
            draft.emit(reset)
    if not together:
        # A second test of data would be a second choice, so only other tests are repeated.
        draft.emit(f"if {write.condition(draft) if draft.careless() or '<<' in guard else guard}:\n    {reset}")
    draft.retire_graphs()


def in_place(draft):
    """Write a tensor, often between an operation that may have saved it and that operation's backward."""
    tape, user = draft.tape, None
    name = (bind(draft, write.tensor(draft, 1)) if tape.chance(0.4) else write.local(draft)).text
    if tape.chance(0.6):
        use = tape.pick([write.network(draft) + "({})", "{}.tanh()", "({} + 1)", "{}.pow(2)", "{}"])
        user = draft.name("loss")
        draft.emit(f"{user} = {write.loss(draft, Value(use.format(name), False))}")
    if tape.chance(0.4):
        name = bind(draft, Value(tape.pick([*["{}.clone()"] * 3, *write.ALIASES]).format(name), False)).text
    other = write.as_data(draft, write.local(draft)).text
    writes = ["{} += 1", "{} *= 0.5", "{}[0] = 0", "{}[:, 1] += 1", "{}.clamp_(-1, 1)", "{}.detach().mul_(0.5)"]
    writes += ["{}.data.add_(1)", "F.relu({}, inplace=True)", "{}[1].zero_()", f"{{}}.add_({other} * 0.5)"]
    if "actions" in draft.state and tape.chance(0.2):
        draft.emit("$actions.clamp_(0, 3)")
    else:
        draft.emit(f"{draft.part('rescale')}({name})" if tape.chance(0.1) else tape.pick(writes).format(name))
    if user:
        update(draft, user)


def to_numpy(draft):
    value = write.as_data(draft, write.tensor(draft), risk_scale=2).text
    uses = ["{}.numpy()", "{}.cpu().numpy()", "np.asarray({})", "np.mean([{}.sum()])", "{} + np.ones((3, 4))"]
    use = f"{draft.part('to_array')}({{}})" if draft.tape.chance(0.2) else draft.tape.pick(uses)
    draft.emit(f"{draft.name('logged')} = {use.format(value)}")


def weight_write(draft):
    tape = draft.tape
    match tape.pick(["soft", "soft", "load", "clamp", "manual"]):
        case "load":
            draft.emit(f"{write.lagged(draft)}.load_state_dict($net0.state_dict())")
            return
        case "soft":
            header = f"for old, new in zip({write.lagged(draft)}.parameters(), $net0.parameters()):\n    "
            change = tape.pick(["old{0}.copy_(0.9 * old{0} + 0.1 * new{0})", "old{0}.mul_(0.9).add_(0.1 * new{0})"])
        case "clamp":
            header, change = f"for weight in {write.network(draft)}.parameters():\n    ", "weight{0}.clamp_(-1, 1)"
        case _:
            header = f"for weight in {write.network(draft)}.parameters():\n    if weight.grad is not None:\n        "
            change = "weight{0}.sub_(0.01 * weight.grad)"
    if draft.careless():
        draft.emit(header + change.format(""))
    elif tape.chance(0.5):
        draft.emit(header + change.format(tape.pick([".data", ".data", ".detach()"])))
    else:
        with draft.block("with torch.no_grad():", certain=True):
            draft.emit(header + change.format(""))


def freezing(draft):
    network = write.network(draft)
    by_helper = draft.tape.chance(0.5)
    switch = f"{draft.part('set_trainable')}({network}, {{}})" if by_helper else f"{network}.requires_grad_({{}})"
    draft.emit(switch.format(False))
    frozen = bind(draft, Value(f"{network}({write.forward(draft, 0).text})", True))
    if draft.tape.chance(0.5):
        update(draft, write.loss(draft, frozen))
    if not draft.careless(0.5):
        draft.emit(switch.format(True))


def snapshot(draft):
    value = write.as_data(draft, write.tensor(draft), risk_scale=2).text
    copied = draft.tape.pick([value, value, f"[{value}, 1]", f'{{"best": {value}}}', write.network(draft)])
    draft.emit(f"{draft.name('saved')} = copy.deepcopy({copied})")


def grad_mode(draft):
    tape = draft.tape
    mode = tape.weighted({"no_grad()": 4, "inference_mode()": 3, "enable_grad()": 1, "set_grad_enabled": 1})
    if mode == "set_grad_enabled":
        mode += f"(bool({write.condition(draft)}))"
    with draft.block(f"with torch.{mode}:", certain=True):
        draft.scope.grad_mode = mode.startswith(("enable", "set"))
        made = bind(draft, write.forward(draft) if tape.chance(0.6) else write.tensor(draft))
        if mode == "no_grad()" and tape.chance(0.3):
            tape.pick([in_place, to_numpy, compute])(draft)
    if mode == "inference_mode()" and not draft.careless(2.4):
        draft.emit(f"{made.text} = {made.text}.clone()")


def flag(draft):
    name = draft.name("flag")
    test = write.data_test(draft) if draft.tape.chance(0.7) else write.condition(draft)
    draft.emit(f"{name} = bool({test})")
    draft.scope.flags.append(name)
    branch(draft)


def branch(draft):
    with draft.block(f"if {write.condition(draft)}:"):
        body(draft, draft.tape.pick([1, 1, 2]))
        if draft.scope.counters and draft.tape.chance(0.12):
            draft.emit(draft.tape.pick(["break"] if draft.scope.must_reach_end else ["continue", "break"]))
    if draft.tape.chance(0.35):
        with draft.block("else:"):
            body(draft, 1)
    if draft.tape.chance(0.7):
        draft.retire_graphs()


def loop(draft, lengths=(1, 2, 2, 3, 4), size=None):
    tape, counter = draft.tape, draft.name("i")
    length = tape.pick([length for length in lengths if draft.passes * length <= MAX_PASSES] or [1])
    draft.retire_graphs()
    form, item = tape.weighted({"range": 7, "while": 1, "outputs": 0 if size else 2}), None
    header = f"for {counter} in range({length}):"
    if form == "while":
        draft.emit(f"{counter} = -1")
        header = f"while {counter} < {length - 1}:"
    elif form == "outputs":
        source = f"{draft.part('outputs')}({write.network(draft)}, {write.local(draft).text}, {length})"
        item = draft.name("v")
        header = f"for {counter}, {item} in enumerate({f'list({source})' if tape.chance(0.3) else source}):"
    draft.passes *= length
    with draft.block(header):
        if form == "while":
            draft.emit(f"{counter} += 1")
        if item:
            draft.scope.tensors[item] = True
        draft.scope.counters.append((counter, length))
        body(draft, size or tape.pick([1, 2]))
    draft.passes //= length


def call(draft):
    """Call a function or method of the program's own, whose body is generated too."""
    if draft.routines and draft.tape.chance(0.4):
        name = draft.tape.pick(list(draft.routines))
    else:
        name, outer = draft.name("work"), (draft.lines, draft.scope, draft.depth, draft.kinds)
        # A routine calls no routine, which rules out recursion.
        kinds = {kind: weight for kind, weight in draft.kinds.items() if kind is not call}
        draft.lines, draft.scope, draft.depth, draft.kinds = [], Scope({"x": False}), 0, kinds
        body(draft, draft.tape.pick([1, 2, 3]))
        draft.emit(f"return {write.tensor(draft, 1).text}")
        draft.routines[name] = draft.lines
        draft.lines, draft.scope, draft.depth, draft.kinds = outer
    argument = write.as_data(draft, write.local(draft))
    draft.retire_graphs()
    made = bind(draft, Value(f"${name}({argument.text})", False))
    if not draft.careless():
        bind(draft, Value(f"{write.network(draft)}({made.text})", True))
        del draft.scope.tensors[made.text]


ALWAYS = {compute: 4, update: 4}
SOMETIMES = {
    pending_loss: 3,
    backward: 2,
    optimizer_call: 2,
    interleaved: 2,
    rebind: 2,
    buffer: 3,
    storage: 2,
    recurrence: 2,
    in_place: 3,
    to_numpy: 3,
    weight_write: 2,
    freezing: 1,
    snapshot: 3,
    grad_mode: 3,
    functional_gradient: 1,
    flag: 2,
    branch: 3,
    loop: 2,
    call: 3,
}
NESTING = (flag, branch, loop)


def body(draft: Draft, size: int) -> None:
    kinds = {
        kind: weight for kind, weight in draft.kinds.items() if draft.depth < MAX_DEPTH or kind not in draft.nesting
    }
    for _ in range(size):
        draft.tape.weighted(kinds)(draft)

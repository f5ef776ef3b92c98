"""Statements whose outcome lies in passes that gradpath skips: warm-ups, early exits and computed indices."""

from tests.differential import expressions as write
from tests.differential import statements
from tests.differential.expressions import Value

MAX_PASSES = 180
INDICES = ("{i}", "{i} + 1", "{last} - {i}", "-{i} - 1", "2 * {i}", "{i} // 2", "{i} % 3", "({i} + 2) % {size}")


def _length(draft, lengths=(5, 10, 12, 30)):
    return draft.tape.pick([length for length in lengths if draft.passes * length <= MAX_PASSES] or [1])


def warm_up(draft):
    """Work that waits for a lasting counter, and perhaps more on a period of its own."""
    tape, seen = draft.tape, draft.keep(draft.name("seen"), "0")
    start = tape.pick([2, 3, max(2, draft.passes // 2), max(2, draft.passes - 1), draft.passes + 1])
    tests = [f"{seen} >= {start}", f"not {seen} < {start}", f"{seen} > {start} and {seen} % 2 == 0"]
    draft.emit(f"{seen} += 1")
    with draft.block(f"if {tape.pick([*tests, f'{start} <= {seen} < {start + 3}'])}:"):
        statements.body(draft, tape.pick([1, 1, 2]))
        if tape.chance(0.3):
            draft.emit(f"{(updates := draft.keep(draft.name('updates'), '0'))} += 1")
            with draft.block(f"if {updates} % {tape.pick([2, 5])} == 0:"):
                statements.body(draft, 1)
    draft.retire_graphs()


def episode(draft):
    """A long loop that ends by its own test, in one of several spellings."""
    tape, step, length = draft.tape, draft.name("t"), _length(draft)
    is_over = tape.pick([f"{step} == {length - 1}", f"{step} + 1 >= {length}"])
    if tape.chance(0.4):
        is_over = f"<<torch.rand(1).item() < 0.1>> or {is_over}"
    form, over = tape.pick(["range", "range", "endless", "flag"]), draft.name("over")
    draft.retire_graphs()
    if form != "range":
        draft.emit(f"{step}, {over} = -1, False")
    limit = length + tape.pick([0, 0, 7])
    draft.passes *= length
    with draft.block(
        {"range": f"for {step} in range({limit}):", "endless": "while True:"}.get(form, f"while not {over}:")
    ):
        if form != "range":
            draft.emit(f"{step} += 1")
        draft.scope.counters.append((step, length))
        # A `continue` would pass over the only way out.
        draft.scope.must_reach_end = form != "range"
        tape.pick([warm_up, statements.buffer, statements.recurrence, statements.update])(draft)
        statements.body(draft, tape.pick([0, 0, 1]))
        draft.emit(f"{over} = {is_over}")
        if form != "flag":
            draft.emit(f"if {over}:\n    break")
    draft.passes //= length


def _index(draft, counter, size):
    """An index into `size` entries, and how many values of the counter keep it in range."""
    form = draft.tape.pick(INDICES)
    count = {"{i} + 1": size - 1, "2 * {i}": (size + 1) // 2}.get(form, size)
    return form.format(i=counter, last=size - 1, size=size), max(1, count - draft.tape.pick([0, 0, 1, 2]))


def _spelled(draft, index):
    if draft.tape.chance(0.3):
        draft.emit(f"{(name := draft.name('at'))} = {index}")
        return name
    return index


def indexed_reads(draft):
    """A list in which only some entries have a graph, read by a computed index."""
    tape, rows, counter, size = draft.tape, draft.name("rows"), draft.name("i"), max(4, _length(draft, (4, 12, 30)))
    attached = f"{write.network(draft)}({write.observation(draft)})"
    bulk, odd = tape.shuffled([attached, f"{attached}.detach()"])
    same = f"[{bulk} for _ in range({size - 1})]"
    mixed = f"[{odd} if k {tape.pick(['% 2 == 1', '== 7', f'>= {size // 2}'])} else {bulk} for k in range({size})]"
    draft.emit(f"{rows} = {tape.pick([f'{same} + [{odd}]', f'[{odd}] + {same}', f'{same} + [{bulk}]', mixed])}")
    index, count = _index(draft, counter, size)
    with draft.block(f"for {counter} in {tape.pick(['range({})', 'range({})', 'reversed(range({}))']).format(count)}:"):
        row = f"{rows}[{_spelled(draft, index)}]"
        draft.emit(f"{row}.sum().backward()" if bulk == attached else f"{draft.name('logged')} = {row}.numpy()")


def indexed_writes(draft):
    """Lasting slots that a loop writes by a computed index, perhaps not all of them, and an update from the whole."""
    tape, counter, size = draft.tape, draft.name("i"), max(4, _length(draft, (4, 12, 30)))
    slots = draft.keep(
        draft.name("slots"), f"[torch.zeros(3, 4)] * {size}", f"[torch.zeros(3, 4) for _ in range({size})]"
    )
    index, count = _index(draft, counter, size)
    cursor = draft.keep(draft.name("cursor"), "0") if tape.chance(0.3) else None
    with draft.block(f"for {counter} in range({count}):"):
        draft.emit(f"{slots}[{_spelled(draft, cursor or index)}] = {write.network(draft)}({write.observation(draft)})")
        if cursor:
            draft.emit(f"{cursor} = ({cursor} + 1) % {size}")
    statements.update(draft, write.loss(draft, Value(f"torch.stack({slots}).mean(0)", True)))


KINDS = {warm_up: 3, episode: 2, indexed_reads: 1, indexed_writes: 1}
NESTING = (warm_up, episode)

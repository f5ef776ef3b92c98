"""Calls of a library that PyTorch's run imports and gradpath cannot see. Each can spare or cause a crash."""

from types import ModuleType

from tests.differential import expressions as write
from tests.differential import statements
from tests.differential.expressions import Value

NAME = "elsewhere"
FUNCTIONS = {
    "release": lambda tensor: tensor.detach(),
    "scale": lambda tensor: tensor * 0.5,
    "flush": lambda rows: rows.clear(),
    "settle": lambda rows: rows.__setitem__(slice(None), [row.detach() for row in rows]),
    "thaw": lambda network: network.requires_grad_(True),
    "freeze": lambda network: network.requires_grad_(False),
    "count": lambda number: number,
}
LIBRARY = ModuleType(NAME)
vars(LIBRARY).update(FUNCTIONS)


def _converted(draft):
    function = draft.tape.pick(["release", "scale"])
    value = write.forward(draft)
    statements.bind(draft, Value(f"{NAME}.{function}({value.text})", function == "scale"))


def _handed_a_list(draft):
    rows = draft.keep(draft.name("pending"), "[]")
    draft.emit(f"{rows}.append({write.forward(draft).text})")
    statements.update(draft, write.loss(draft, Value(f"torch.stack({rows}).mean(0)", True)))
    draft.emit(f"{NAME}.{draft.tape.pick(['flush', 'settle'])}({rows})")


def _handed_a_network(draft):
    network = write.network(draft)
    output = f"{network}({write.observation(draft)})"
    if draft.tape.chance(0.5):
        draft.emit(f"{network}.requires_grad_(False)", f"{NAME}.thaw({network})")
        statements.update(draft, write.loss(draft, Value(output, True)))
    else:
        draft.emit(f"{NAME}.freeze({network})", f"{draft.name('logged')} = {output}.numpy()")
        draft.emit(f"{network}.requires_grad_(True)")


def _counted(draft):
    counter, length = draft.name("i"), draft.tape.pick([2, 3])
    draft.retire_graphs()
    with draft.block(f"for {counter} in range({NAME}.count({length})):"):
        statements.update(draft)


def unseen_call(draft):
    draft.tape.pick([_converted, _converted, _handed_a_list, _handed_a_network, _counted])(draft)

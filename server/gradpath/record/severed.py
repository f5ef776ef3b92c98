"""Where a loss is cut off from parameters that it was computed from, and is there to train."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.record.comparisons import are_computed_alike
from gradpath.record.formulas import has_zero_coefficient, meaning
from gradpath.record.offsets import Offsets
from gradpath.record.operations import (
    CHOICES,
    CUTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    SUMS,
    ancestors,
    carries_value,
    flowing,
    is_layer,
    last_layers,
    operand,
    operation,
    producers,
    route,
    weights,
)
from gradpath.record.purposes import Cut, is_meant
from gradpath.record.recording import Recording
from gradpath.record.regressions import regressions
from gradpath.record.roles import Role, role_of_constant, role_of_term
from gradpath.record.terms import Term, as_sum
from gradpath.record.training import Training

_POOLS = REDUCTIONS | SELECTIONS | CHOICES - {"where", "masked_fill"}
_LOG_SIGMOIDS = frozenset({"logsigmoid", "log_sigmoid"})


def cuts_in_loss(training: Training, backward: Backward) -> Iterator[Cut]:
    """Cuts that leave a part of a loss without effect, whatever else trains the parameters."""
    for find in (_dead_terms, _dead_twins, _dead_rivals, _dead_draws):
        yield from find(training, backward)


def stepped_in_vain(recording: Recording) -> LeafSet:
    """The parameters that an optimizer steps in vain, but for lagged copies. Use it through `recording.view`."""
    training = recording.view(Training)
    if not training.sees_every_backward:
        return NO_LEAVES
    # What a loss leaves in passing, as an actor's does in a critic, teaches nothing if no step uses it.
    idle = (each for passes in training.all_passes if not any(map(training.trained_by, passes)) for each in passes)
    in_passing = training.reached - training.trained - LeafSet.of(leaf for each in idle for leaf in each.reached)
    leaves = (leaf for leaf in recording.leaves if leaf.tensor.trainable)
    starved = LeafSet.of(leaf for leaf in leaves if leaf.gradient is None or leaf in in_passing)
    may_learn = training.reached - in_passing | training.presumed | training.passed_over
    return starved & training.stepped - (may_learn | training.rewritten | training.disconnected)


def next_steps(training: Training, backward: Backward) -> LeafSet:
    """The leaves that are stepped before the next backward."""
    stepped = LeafSet.of(leaf for step in training.steps_after(backward) for leaf in step.leaves)
    return stepped - (training.presumed | training.rewritten)


def _stepped(training: Training, since: float, until: float) -> LeafSet:
    return LeafSet.of(leaf for step in training.events(OptimizerStep, since, until) for leaf in step.leaves)


def _find_cut(training: Training, start: Node, leaves: LeafSet, data: Collection[Node] = ()) -> Cut | None:
    """The nearest place behind `start` where a value lost its graph to these leaves since they last changed.

    None is looked for behind `data`, or behind a result of an environment.
    """

    def follows(node: Node, edge: Edge) -> bool:
        is_given = edge.node in data or edge.node.signal is not None
        is_behind = bool(edge.node.influence & leaves) and not (node.reach & leaves or is_given)
        return is_behind and carries_value(node, edge) and not has_zero_coefficient(node, edge)

    found = ancestors([start], follows, 200)
    for node, later in found.items():
        if node.reach & leaves and later is not None:
            cut = Cut(route(found, later), node, node.reach & leaves)
        elif node.cut is not None and weights(node) & leaves:
            cut = Cut(route(found, node), None, node.influence & leaves)
        else:
            continue
        if not _stepped(training, node.time, start.time) & cut.leaves:
            return cut
    return None


def _dead_terms(training: Training, backward: Backward) -> Iterator[Cut]:
    """Cuts that keep a whole term from the leaves that its loss steps, or that the next optimizer steps in vain."""
    trained, stepped = training.trained_by(backward), next_steps(training, backward)
    never_trained = stepped & training.recording.view(stepped_in_vain)
    intended = trained | never_trained if trained else stepped
    if not intended or not all(root.attached for root in backward.roots):
        return
    *_, last_pass = backward, *(each for each in training.passes_like(backward) if training.trained_by(each) & intended)
    offsets = Offsets(backward, training.objective(backward).sum, intended, last_pass)
    for term in offsets.dead:
        is_constant = not term.node.reach
        has_effect = offsets.corrects_value(term) if is_constant else _trains_another(training, backward, term.node)
        if has_effect or (offsets.ends_family(term) and not _is_left_out(term.node, never_trained)):
            continue
        given = _given(training, backward, intended)
        cut = _find_cut(training, term.node, intended | training.stepped - training.reached, given)
        if cut is None or is_meant(training, backward, cut, role_of_term(term)) or offsets.undoes_shift(term, cut.way):
            continue
        if training.occurs(backward, cut.way[0].guard):
            yield cut


def _is_left_out(term: Node, never_trained: LeafSet) -> bool:
    """Whether it is the result of a network of its own, which no other member of its series trains."""
    return any(weights(layer) & never_trained for layer in last_layers([term]))


def _given(training: Training, backward: Backward, intended: LeafSet) -> set[Node]:
    """The constants that a loss needs as they are: the trained networks' inputs, and the advantages."""
    advantages = [node for each in training.objective(backward).weightings for node in each.factors]
    constants = (node for node in (*_inputs(backward, intended), *advantages) if not node.attached)
    return set(ancestors(constants, lambda node, _: operation(node) in RESHAPES))


def _inputs(backward: Backward, leaves: LeafSet) -> list[Node]:
    return [node for layer in backward.nodes if weights(layer) & leaves for node in operand(layer, 0)]


def _dead_twins(training: Training, backward: Backward) -> Iterator[Cut]:
    """Cuts behind one of several networks that score the same attached value, and whose scores are pooled."""
    intended = training.trained_by(backward)
    total = as_sum(backward.roots, through=_POOLS)
    parts = [term for term in (*total.terms, *total.offsets) if term.node.influence & intended]
    live = [term for term in parts if term.node.reach & intended and is_layer(term.node)]
    for term in parts:
        twins = [each.node for each in live if each.sign == term.sign]
        cut = _find_cut(training, term.node, intended) if twins and not term.node.reach & intended else None
        if cut is None or cut.before is None or term.node.opaque:
            continue
        scorers = [node for node in (term.node, *producers(cut.before)) if is_layer(node)][:1]
        twins = [twin for twin in twins if scorers and not (weights(twin) | weights(scorers[0])) & intended]
        scored = {node for node in ancestors([cut.before]) if node.leaf is None and node.reach & intended}
        if not scored.isdisjoint(ancestors(twins)) and training.occurs(backward, cut.way[0].guard):
            yield cut


def _dead_rivals(training: Training, backward: Backward) -> Iterator[Cut]:
    """Cuts behind one of the two answers that a preference loss ranks."""
    intended = training.trained_by(backward)
    for margin in (node for node in backward.nodes if meaning(node) in _LOG_SIGMOIDS):
        total = as_sum(operand(margin, 0), is_whole=lambda term: operation(term.node) in REDUCTIONS)
        live = [term for term in total.terms if term.node.reach & intended]
        if len({term.sign for term in live}) != 1:
            continue
        dead = (term for each in total.offsets for term in _addends(each) if term.sign != live[0].sign)
        for term in (term for term in dead if _is_rival(term.node, [each.node for each in live])):
            cut = _find_cut(training, term.node, intended) if term.node.influence & intended else None
            if cut is not None and training.occurs(backward, cut.way[0].guard):
                yield cut


def _is_rival(constant: Node, scores: list[Node]) -> bool:
    """Whether it is such a score too, and so no baseline, but of another answer, and so no reference."""
    *_, uncut = ancestors([constant], lambda node, _: operation(node) in CUTS, 10)
    is_score = any(operation(uncut) == operation(each) for each in scores)
    return is_score and not any(are_computed_alike(uncut, each) for each in scores)


def _addends(constant: Term) -> list[Term]:
    """The parts of a sum that has no graph."""
    parts = as_sum([constant.node], counts=carries_value, is_whole=lambda term: operation(term.node) not in SUMS).terms
    return [part._replace(sign=part.sign * constant.sign) for part in parts]


def _dead_draws(training: Training, backward: Backward) -> Iterator[Cut]:
    """Draws that a trained network decodes, from one that otherwise learns only from a penalty on its own output."""
    trained = training.trained_by(backward)
    found = ancestors(_inputs(backward, trained), lambda node, _: operation(node) in RESHAPES)
    for draw in (node for node in found if operation(node) == "sample"):
        encoder = LeafSet.union(map(weights, last_layers([draw]))) & trained
        users = (passes for passes in training.all_passes if LeafSet.of(passes[0].reached) & encoder)
        terms = [term.node for term in training.objective(backward).sum.terms if term.node.reach & encoder]
        if terms and all(backward in passes for passes in users) and all(_is_penalty(each, encoder) for each in terms):
            cut = _find_cut(training, draw, encoder)
            if cut is not None and training.occurs(backward, draw.guard):
                yield cut


def _is_penalty(term: Node, network: LeafSet) -> bool:
    """Whether a term is computed from a network's output and nothing else, but for a prior."""
    if operation(term) == "kl_divergence":
        return True
    found = ancestors([term], lambda node, edge: edge.flows and not is_layer(node))
    given = (node for node in found if not is_layer(node) and len(flowing(node)) < len(node.inputs))
    is_own = all(weights(layer) <= network for layer in last_layers([term]))
    return is_own and all(operation(node) == "kl_divergence" for node in given)


def _trains_another(training: Training, backward: Backward, term: Node) -> bool:
    """Whether an attached term is there for the network that it does reach."""
    if term.leaf is not None:
        return False
    # The same line may step that network on other passes only, as after a warm-up.
    passes = training.passes_like(backward)
    others = (event for event in training.backwards if event in passes or term in event.nodes)
    if any(training.trained_by(event) & term.reach for event in others):
        return True
    fits = any(regressions([term])) or not term.reach & (training.trained | training.rewritten)
    return fits and bool(training.trained_by(backward))


def starving_cuts(training: Training, backward: Backward, unreached: LeafSet) -> Iterator[Cut]:
    """Cuts that keep every gradient from some stepped parameters."""
    if not any(root.influence & unreached for root in backward.roots):
        return
    compared = {node for each in training.objective(backward).regressions for node in (*each.left, *each.right)}
    layers = [node for node in backward.nodes if is_layer(node)]
    features = ancestors([edge.node for layer in layers for edge in flowing(layer)], limit=len(backward.nodes))
    for node in backward.nodes:
        for edge in node.inputs:
            is_constant = edge.position >= 0 and not edge.node.attached and edge.node not in compared
            cut = _find_cut(training, edge.node, unreached) if is_constant and edge.node.influence & unreached else None
            role = role_of_constant(node, edge)
            # Weights and baselines belong to a loss. What goes on into a layer is a feature.
            is_feature = node in features and role in (Role.WEIGHT, Role.OFFSET)
            if cut is not None and not is_meant(training, backward, cut, Role.DATA if is_feature else role):
                yield cut._replace(way=[*cut.way, node])

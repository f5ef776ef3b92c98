"""What the graph of a gradient made with `create_graph=True` certainly contains.

Each operation's derivative is computed from some of the tensors that it saved. The gradient has those as inputs, so a
backward through it enters the first graph again. Only the derivatives that are known here count.
"""

from __future__ import annotations

from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node, Saved
from gradpath.domain.guards import ALWAYS, Guard

_PRODUCTS = frozenset({"linear", "conv1d", "conv2d", "conv3d", "matmul", "mm", "mul", "rmul"})
"""The derivative for one factor is the incoming gradient times the other."""
_CURVES = frozenset({"tanh", "sigmoid", "exp", "log", "relu", "softmax", "log_softmax", "logsoftmax", "softplus"})
"""The derivative is a differentiable function of the one tensor that is saved."""


def derivative(autograd: Autograd, event: Backward, target: Node, creates: Guard) -> Node | None:
    """A node for the certain part of the gradient with respect to `target`, if it has one."""
    onward = _ways_to(autograd, event, target)
    carries_graph = dict.fromkeys(event.roots, False)
    sources: dict[Node, None] = {}
    kept: list[Saved] = []
    for node in event.nodes:
        if node not in carries_graph or node not in onward:
            continue
        for source in onward[node]:
            used = [each for each in _used(node, source) if autograd.vm.restrict(each.guard) == ALWAYS]
            attached = [each.node for each in used if _has_graph(autograd, each.node)]
            sources.update(dict.fromkeys(attached))
            # Multiplying saves the other factor only for the sake of an incoming gradient that has a graph.
            kept += used if carries_graph[node] else []
            carries_graph[source] = carries_graph.get(source, False) or carries_graph[node] or bool(attached)
    if not sources:
        return None
    result = autograd.node("autograd.grad", [Edge(source, ALWAYS, creates, 0) for source in sources])
    result.single, result.saved = False, tuple(each._replace(guard=creates) for each in kept)
    return result


def _ways_to(autograd: Autograd, event: Backward, target: Node) -> dict[Node, list[Node]]:
    """For each node from which gradient certainly flows to the target, the inputs that it goes through."""
    onward: dict[Node, list[Node]] = {target: []}
    for node in reversed(event.nodes):
        found = [
            edge.node for edge in node.inputs if edge.node in onward and autograd.vm.restrict(edge.flows) == ALWAYS
        ]
        if found and node is not target and not node.soft:
            onward[node] = found
    return onward


def _used(node: Node, source: Node) -> list[Saved]:
    """The saved tensors that the derivative for one input is computed from."""
    name = node.op.rpartition(".")[2].strip("_").lower()
    if name in _PRODUCTS and any(edge.node is source and edge.position == 0 for edge in node.inputs):
        return [each for each in node.saved if each.node is not source]
    return list(node.saved) if name in _CURVES else []


def _has_graph(autograd: Autograd, node: Node) -> bool:
    return autograd.vm.restrict(node.leaf.tensor.trainable if node.leaf else node.attached) == ALWAYS

"""`needless-graph`: a backward walks a network that nothing trains, and that leads to nothing that is trained.

Evidence: `backward`; `node`, the last attached value that only leads to such weights, which can be computed under
`no_grad`; `call`, that network's last layer call; `bits`, its leaves.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import GradientRead
from gradpath.autograd.leaves import LeafSet
from gradpath.record.crashes import crashes_of
from gradpath.results import Severity
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, outside_networks, quote


def check(training: Training) -> Iterator[Diagnosis]:
    recording = training.recording
    if (
        not recording.is_complete
        or recording.view(crashes_of)
        or (not recording.is_script and training.has_unseen("step"))
    ):
        return
    read = LeafSet.of(event.leaf for event in training.events(GradientRead) if event.leaf)
    idle = LeafSet.of(leaf for leaf in training.leaves if leaf.is_parameter) & training.reached
    idle &= ~(training.stepped | training.trained | training.hidden | read | training.blamed["untrained-parameters"])
    if not recording.is_script:
        idle &= training.rewritten
    told: set[object] = set()
    for events in training.passes if idle else ():
        backward = events[0]
        if not training.trained_by(backward) or not LeafSet.of(backward.reached) & idle:
            continue
        for node in backward.nodes:
            if node.reach & ~idle or node.opaque or node.leaf is not None or node.site.node in told:
                continue
            found = algebra.ancestors([node], lambda _, edge: edge.flows)
            told.update(each.site.node for each in found)
            call = next((each for each in found if algebra.is_layer(each)), None)
            if call is None:
                continue
            site, network = outside_networks(call.site, backward.site), training.names(node.reach)
            story = Trace()
            story.add(call.time, site, f"{quote(site)} records a graph")
            tell(story, backward, f"walks it, and fills the gradients of {network}")
            message = (
                f"{quote(backward.site)} computes gradients for {network} through {quote(site)}, and nothing uses "
                "them. The weights come out the same, but `torch.no_grad()` here would save time and memory."
            )
            yield from diagnosis(
                "needless-graph",
                site,
                message,
                story,
                Severity.INFO,
                backward=backward,
                node=node,
                call=call,
                bits=node.reach,
            )

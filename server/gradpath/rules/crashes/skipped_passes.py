"""What the passes that a loop skips could have done to a graph that lives across them."""

from __future__ import annotations

from gradpath.autograd.events import Fault
from gradpath.interpreter.machine import Release
from gradpath.interpreter.values import List, sources_of
from gradpath.rules.recording import Recording


def releases_of(recording: Recording, fault: Fault) -> list[Release]:
    """The releases that would spare a fault, had they happened in a skipped pass while its graph was alive."""
    if not fault.route:
        return []
    holders = {store.holder for node in fault.route for store in node.stores if type(store.holder) is List}
    sites = {node.site.node for node in fault.route}

    def spares(release: Release) -> bool:
        if type(release.value) is List:
            return release.value in holders
        # A variable lets go of the graph only if no list has it too.
        return not holders and any(node.site.node in sites for node in sources_of([release.value]))

    start = fault.route[-1].time
    return [each for each in recording.vm.releases if start < each.since < fault.time and spares(each)]

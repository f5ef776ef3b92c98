"""The models import one way. Imports inside functions and for types count too."""

from graphlib import TopologicalSorter

import grimp
import pytest

MODELS = "gradpath.models"


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("gradpath", cache_dir=None)


@pytest.mark.parametrize("depth", [3, None], ids=["folders", "files"])
def test_the_models_have_no_import_cycle(graph, depth):
    def unit(module):
        return ".".join(module.split(".")[:depth])

    imports = {}
    for module in graph.find_descendants(MODELS):
        imported = {unit(each) for each in graph.find_modules_directly_imported_by(module)}
        imports.setdefault(unit(module), set()).update(imported - {unit(module)})
    order = list(TopologicalSorter(imports).static_order())  # A cycle raises, and is named in the error.
    assert order.index(f"{MODELS}.registry") < order.index(f"{MODELS}.api") < order.index(f"{MODELS}.host")


def test_only_the_api_and_the_host_know_the_registry(graph):
    assert graph.find_modules_that_directly_import(f"{MODELS}.registry") == {f"{MODELS}.api", f"{MODELS}.host"}


@pytest.mark.parametrize("name", ["graph", "events", "faults", "leaves", "objects"])
def test_what_a_finished_run_holds_needs_no_interpreter(graph, name):
    upstream = graph.find_upstream_modules(f"gradpath.autograd.{name}")
    assert not [module for module in upstream if module.startswith("gradpath.interpreter")]

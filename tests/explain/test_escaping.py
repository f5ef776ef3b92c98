"""The user's text stays text."""

import json
import re
import shutil
import subprocess

import pytest

from gradpath.api import draw_map
from gradpath.explain.wording import Code, as_markdown, as_text, prose, say
from gradpath.results import GradientMap, MapEdge, MapNode
from tests.explain.programs import PRELUDE

AWKWARD = ['a["b"] --> c', "`*x*` [y](z)", "<b>&amp;</b>", "back\\N\\", "a|b; %% #35;", "$$x$$ fa:fa-car", "__init__"]


def map_with(label):
    nodes = (MapNode("n1", "loss", label, None), MapNode("n2", "network", "net", None))
    return GradientMap(nodes, (MapEdge("n1", "n2", "cut", label),))


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("label", AWKWARD)
def test_graphviz_shows_a_label_as_it_is(label):
    drawn = subprocess.run(["dot", "-Tjson"], input=draw_map(map_with(label), "dot"), capture_output=True, text=True)
    graph = json.loads(drawn.stdout)
    parts = [*graph["objects"], *graph["edges"]]
    assert [step["text"] for part in parts for step in part.get("_ldraw_", ()) if "text" in step] == [
        label,
        "net",
        label,
    ]


@pytest.mark.parametrize("label", AWKWARD)
def test_a_mermaid_label_holds_only_words_and_entities(label):
    written = re.fullmatch(r'  n1\(\["(.*)"\]\):::loss', draw_map(map_with(label), "mermaid").split("\n")[1])[1]
    assert re.fullmatch(r"(?:[A-Za-z0-9 .,]|#\d+;)*", written)
    assert re.sub(r"#(\d+);", lambda found: chr(int(found[1])), written) == label


@pytest.mark.parametrize("notation", ["dot", "mermaid"])
def test_a_label_cannot_start_a_line(notation):
    assert (
        draw_map(map_with("a\nb\u2028c"), notation).splitlines() == draw_map(map_with("a b c"), notation).splitlines()
    )


def test_backticks_do_not_end_a_code_span(explained):
    program = explained(f"{PRELUDE}outs = {{'``[x](y)`': first(data)}}\nouts['``[x](y)`']\n")
    assert program.hover("outs['``[x](y)`'^]").markdown.startswith("``` outs['``[x](y)`'] ```: `float32 [2]` tensor")


def test_markup_outside_code_is_escaped():
    assert as_markdown([prose("[a](b) <i> `c` *d*")]) == r"\[a\](b) \<i\> `c` \*d\*"


def test_control_characters_do_not_reach_a_terminal(tmp_path):
    assert as_text([say(Code("a\x1b[2J\u202eb\nc"))], tmp_path) == "`a\ufffd[2J\ufffdb c`"


def test_a_folder_name_does_not_end_a_link(explained):
    program = explained(f"{PRELUDE}out = first(data)\n", "odd (1) #2/main.py")
    assert "/odd%20%281%29%20%232/main.py#L6)" in program.hover("out = ").markdown

"""The extension's manifest repeats a few facts of the server's. These tests keep the two in step."""

import json
from importlib import metadata
from pathlib import Path

import pytest

from gradpath import catalogue
from gradpath.results import HintKind

MANIFEST = json.loads((Path(__file__).parents[2] / "vscode-client" / "package.json").read_text(encoding="utf-8"))
SETTINGS = MANIFEST["contributes"]["configuration"]["properties"]


def test_version():
    assert MANIFEST["version"] == metadata.version("gradpath")


@pytest.mark.parametrize("setting", ["gradpath.select", "gradpath.ignore"])
def test_rule_names(setting):
    assert SETTINGS[setting]["items"]["examples"] == list(catalogue.RULES)


def test_each_kind_of_hint_has_a_switch():
    switches = {name for name in SETTINGS if name.startswith("gradpath.inlayHints.")}
    assert switches == {f"gradpath.inlayHints.{kind.value}" for kind in HintKind}

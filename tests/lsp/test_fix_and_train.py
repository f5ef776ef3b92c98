"""From a squiggle to a program that trains, with PyTorch as the judge."""

import subprocess
import sys

from lsprotocol import types

from tests.cli.programs import BUGGY, CORRECT, SILENT


def run(folder, program):
    (folder / "run.py").write_bytes(program.encode())
    return subprocess.run([sys.executable, "run.py"], cwd=folder, capture_output=True, text=True)


def test_the_programs_do_what_their_names_say(tmp_path):
    assert "backward through the graph a second time" in run(tmp_path, BUGGY).stderr
    assert run(tmp_path, SILENT).stdout not in ("", run(tmp_path, CORRECT).stdout)


async def test_diagnostic_hover_fix_and_train(any_editor, tmp_path):
    editor = any_editor
    editor.open("train.py", BUGGY)
    cause, raises = await editor.diagnostics("train.py")
    assert (cause.source, cause.severity) == ("gradpath", types.DiagnosticSeverity.Error)
    assert "choice.log_prob(actions)" in editor.text_in("train.py", cause.range)
    assert editor.text_in("train.py", raises.range) == "loss.backward()"

    hover = await editor.hover("train.py", "log_prob(actions)")
    assert cause.code in hover.contents.value and "policy" in hover.contents.value

    best = (await editor.actions("train.py", cause.range, "quickfix"))[0]
    assert best.is_preferred
    editor.apply(best)
    assert await editor.diagnostics("train.py") == []

    # Chance earns half of the rewards.
    assert float(run(tmp_path, editor.texts[editor.uri("train.py")]).stdout) > 0.85

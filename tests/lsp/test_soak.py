from tests.lsp.soak import soak


async def test_after_random_edits_the_diagnostics_equal_a_fresh_check(any_editor, capfd):
    seed = any_editor.encoding.removeprefix("utf-")
    compared = [findings async for _, findings in soak(any_editor, edits=120, every=40, seed=int(seed))]
    assert sum(compared) > 0
    assert "Traceback" not in capfd.readouterr().err

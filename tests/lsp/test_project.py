"""What is shown of the files that are not open."""

from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.uris import to_fs_path

from gradpath.lsp.remedies import remedies
from gradpath.results import Blocker, BlockerKind, Span
from gradpath.workspace import Workspace
from tests.cli.programs import BUGGY, CAUSE, COLLECT, DRIVER, LEARN, MENDED, SILENT, UNTRACED, line_of, notebook
from tests.lsp.editor import FIX_ALL, fresh_check, until
from tests.lsp.programs import AGENT, CONFIGURED, MAIN, REPLAY, TRACEBACK

ERROR, HINT = types.DiagnosticSeverity.Error, types.DiagnosticSeverity.Hint


@pytest.fixture
def project(editor):
    for name, text in (("main.py", MAIN), ("rl/agent.py", AGENT), ("rl/replay.py", REPLAY), ("other.py", SILENT)):
        editor.write(name, text)
    return editor


async def test_a_crash_in_a_module_shows_there_and_at_the_call(project):
    project.open("main.py")
    assert await project.shown() == {"main.py": ["calls"], "rl/agent.py": ["cause", "raises"]}
    (call,) = await project.diagnostics("main.py")
    assert (project.text_in("main.py", call.range), call.severity) == ("agent.learn()", ERROR)
    assert call.related_information[0].location.uri == project.uri("rl/agent.py")
    project.close("main.py")
    assert await project.shown() == {}


async def test_opening_and_closing_a_module_changes_nothing(project):
    project.open("main.py")
    before = await project.shown()
    # An editor may spell a URI in its own way.
    spelled = project.uri("rl/agent.py").replace("agent", "%61gent")
    project.open(spelled, AGENT)
    await project.shown()
    assert [uri for uri, params in project.client.published.items() if len(params.diagnostics) == 2] == [spelled]
    project.close(spelled)
    assert await project.shown() == before
    assert not project.client.published[spelled].diagnostics


async def test_the_scope_narrows_and_widens_with_progress(project):
    project.open("main.py")
    project.configure(scope="openFiles")
    assert list(await project.shown()) == ["main.py"]
    project.configure(scope="workspace")
    assert sorted(await project.shown()) == ["main.py", "other.py", "rl/agent.py"]
    assert project.causes("other.py") == (await fresh_check(project.root))["other.py"]
    reports = project.client.progress_reports
    await until(lambda: reports and all(isinstance(each[-1], types.WorkDoneProgressEnd) for each in reports.values()))
    project.configure(scope="everything")
    assert sorted(await project.shown()) == ["main.py", "rl/agent.py"]
    assert "gradpath.scope" in project.client.messages[0].message


async def test_an_excluded_module_is_not_shown(project):
    project.write("gradpath.toml", 'exclude = ["rl"]')
    project.open("main.py")
    assert await project.shown() == {"main.py": ["calls"]}


async def test_one_bug_is_one_error_with_each_fix_once(project):
    project.open("rl/agent.py")
    cause, raises = await project.diagnostics("rl/agent.py")
    found = (await fresh_check(project.root))["rl/agent.py"]
    assert (cause.severity, raises.severity) == (ERROR, HINT)
    assert cause.data["rules"] == [rule for _, _, rule, _ in found]
    assert not any("`agent.learn()`" in step.message for step in cause.related_information)
    assert cause.message[:40] not in (await project.hover("rl/agent.py", "self.actor(state)")).contents.value
    actions = await project.actions("rl/agent.py", only="quickfix")
    assert len({action.title for action in actions}) == len(actions) > 1
    project.apply(actions[-1])
    assert await project.shown() == {}


async def test_a_quick_fix_names_the_other_file(project):
    project.open("main.py")
    actions = await project.actions("main.py", only="quickfix")
    edited = {each.title: project.name(each.edit.document_changes[0].text_document.uri) for each in actions}
    assert set(edited.values()) == {"main.py", "rl/agent.py"}
    assert all(title.endswith("(in rl/agent.py)") == (name != "main.py") for title, name in edited.items())


async def test_saving_applies_a_safe_edit_whose_squiggle_is_in_another_file(project):
    project.open("main.py")
    assert (await project.shown())["main.py"] == ["calls"]
    (action,) = await project.actions("main.py", only=FIX_ALL)
    assert [change.text_document.uri for change in action.edit.document_changes] == [project.uri("main.py")]
    project.apply(action)
    assert await project.shown() == {}


async def test_the_status_lists_each_step(project):
    project.write("opaque.py", UNTRACED)
    project.write("n.ipynb", notebook("# Notes", COLLECT, LEARN))
    project.configure(scope="workspace")
    status = await project.command("gradpath.project")
    steps = {project.name(step["location"]["uri"]): step for step in status["steps"]}
    assert {name: step["isChecked"] for name, step in steps.items()} == {
        "n.ipynb": True,
        "opaque.py": False,
        "other.py": True,
        "rl/agent.py": True,
    }
    assert "unseen_library" in steps["opaque.py"]["blocker"]["message"]
    assert (steps["n.ipynb"]["cell"], status["files"], status["mistakes"]) == (3, 6, [])
    assert project.client.published[project.uri("n.ipynb")].diagnostics[0].message.startswith("Cell 2: ")
    assert (project.client.statuses[-1].isBusy, len(project.client.statuses[-1].steps)) == (False, len(status["steps"]))


def follow(editor, remedy):
    name = editor.name(remedy["uri"])
    lines = (editor.root / name).read_text().splitlines(True) if (editor.root / name).exists() else []
    lines.insert(remedy["line"], remedy["text"])
    editor.write(name, "".join(lines))
    return name, "".join(lines)


async def only_step(editor):
    status = await editor.command("gradpath.project")
    assert status["mistakes"] == []
    (step,) = status["steps"]
    return step


async def test_the_stub_that_is_offered_claims_nothing_until_it_is_filled_in(editor):
    editor.open("train.py", UNTRACED)
    environment, stub = (await only_step(editor))["remedies"]
    name, text = follow(editor, stub)
    assert (environment["kind"], name) == ("environment", "gradpath_stubs/unseen_library.py")
    assert not (await only_step(editor))["isChecked"]
    loss = "def make_loss(x):\n    return torch.nn.Linear(3, 1)(x).sum()\n"
    editor.write(name, f"{text}\n{loss}")
    assert (await only_step(editor))["isChecked"]


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("README", ""),
        ("gradpath.toml", '[severity]\ngraph-leak = "error"'),
        ("pyproject.toml", '[project]\nname = "a"\n[tool.gradpath]\nignore = []\n[tool.other]\n'),
        ("pyproject.toml", '[tool.gradpath.severity]\ngraph-leak = "error"'),
    ],
)
def test_the_setting_that_is_offered_is_valid_and_added_once(tmp_path, name, before):
    script = tmp_path / "scripts" / "train 1.py"
    script.parent.mkdir()
    script.touch()
    (tmp_path / name).write_text(before)
    for kind in (BlockerKind.UNREACHED, BlockerKind.UNENTERED):
        blocker = Blocker(kind, Span(script, 1, 1, 1, 1), "", "")
        (remedy,) = remedies(Workspace([tmp_path]), blocker, script)
        file = Path(to_fs_path(remedy["uri"]))
        lines = file.read_text().splitlines(True) if file.exists() else []
        file.write_text("".join([*lines[: remedy["line"]], remedy["text"], *lines[remedy["line"] :]]))
        assert Workspace([tmp_path]).settings(script).file == file
        assert [again["text"] for again in remedies(Workspace([tmp_path]), blocker, script)] == [""]


async def test_the_status_has_a_mistake_in_the_settings_until_it_is_mended(project):
    project.open("main.py")
    assert (await project.command("gradpath.project"))["steps"]
    project.write("gradpath.toml", "selct = []")
    status = await project.command("gradpath.project")
    assert (status["steps"], [each["uri"] for each in status["mistakes"]]) == ([], [project.uri("gradpath.toml")])
    project.write("gradpath.toml", "")
    project.write("rl/gradpath.toml", "selct = []")
    status = await project.command("gradpath.project")
    assert [each["uri"] for each in status["mistakes"]] == [project.uri("rl/gradpath.toml")]
    assert await project.shown() == {"main.py": ["calls"]}


async def test_a_traceback_leads_to_its_cause_in_the_unsaved_text(project):
    project.open("rl/agent.py", f"# moved\n{AGENT}")
    (cause,) = await project.command("gradpath.why", TRACEBACK)
    assert (cause["rule"], cause["location"]["uri"]) == ("freed-graph", project.uri("rl/agent.py"))
    assert cause["location"]["range"]["start"]["line"] == line_of(AGENT, "return self.actor(state)")
    assert "raises" in cause["related"][-1]["message"]
    with pytest.raises(JsonRpcInvalidParams, match="no Python traceback"):
        await project.command("gradpath.why", "step 1")


async def test_the_map_of_a_script_has_the_networks_of_its_modules(project):
    drawn = await project.command("gradpath.map", project.uri("main.py"))
    labels = {node["id"]: node["label"] for node in drawn["nodes"]}
    flows = {
        (labels[e["source"]], labels[e["target"]]): e["isUnused"] for e in drawn["edges"] if e["kind"] == "gradient"
    }
    assert (flows["actor_loss", "self.actor"], flows["actor_loss", "self.critic"]) == (False, True)
    assert not flows["critic_loss", "self.critic"]


async def test_each_workspace_folder_has_its_own_settings(editor):
    other = (editor.root.parent / "other").as_uri()
    for name in ("train.py", "../other/train.py"):
        editor.write(name, SILENT)
    editor.client.set_configuration({"scope": "workspace"}, section="gradpath", scope_uri=editor.root.as_uri())
    editor.client.set_configuration({"scope": "workspace", "ignore": ["silent"]}, section="gradpath", scope_uri=other)
    event = types.WorkspaceFoldersChangeEvent([types.WorkspaceFolder(other, "other")], [])
    editor.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))
    await until(lambda: any(status.files == 2 for status in editor.client.statuses))
    assert await editor.shown() == {"train.py": ["cause"]}


# Nothing stale


async def test_a_script_that_is_renamed_and_deleted_without_being_closed(editor):
    editor.write("rollout.py", COLLECT)
    editor.write("a.py", DRIVER)
    editor.open("rollout.py")
    editor.open("a.py")
    editor.rename("a.py", "b.py")
    editor.open("b.py")
    assert await editor.shown() == {"rollout.py": ["cause"], "b.py": ["raises"]}
    editor.delete("b.py")
    assert await editor.shown() == {}
    editor.write("b.py", "print('another file of that name')")
    assert await editor.shown() == {}
    editor.replace("b.py", "import torch", "import torch ")
    assert await editor.shown() == {"rollout.py": ["cause"], "b.py": ["raises"]}


async def test_a_document_counts_only_while_it_has_a_tab(project):
    project.open("main.py")
    before = await project.shown()
    project.client.protocol.notify("gradpath/tab", {"uri": project.uri("main.py"), "hasTab": False})
    project.write("main.py", MAIN)
    assert await project.shown() == {}
    project.client.protocol.notify("gradpath/tab", {"uri": project.uri("main.py"), "hasTab": True})
    assert await project.shown() == before != {}


async def test_a_folder_that_is_reported_by_its_name_alone(editor):
    editor.open("main.py", MAIN)
    assert await editor.shown() == {}
    editor.write("rl/agent.py", AGENT, notify=False)
    editor.write("rl/replay.py", REPLAY, notify=False)
    editor.report("rl", types.FileChangeType.Created)
    assert "rl/agent.py" in await editor.shown()
    editor.open("rl/agent.py")
    editor.move("rl", "../away")
    assert await editor.shown() == {}
    editor.move("../away", "rl")
    assert "rl/agent.py" in await editor.shown()


async def test_a_helper_outside_every_root_is_watched(editor):
    editor.write("../shared/rollout.py", COLLECT, notify=False)
    editor.open("train.py", f"import sys\nsys.path.append({str(editor.root.parent / 'shared')!r})\n{DRIVER}")
    assert (await editor.shown())["train.py"] == ["raises"]
    await until(lambda: editor.is_watched("../shared/rollout.py"))
    editor.write("../shared/rollout.py", COLLECT.replace(CAUSE, MENDED))
    assert await editor.shown() == {}


async def test_editing_a_configuration_refreshes_the_findings(editor):
    editor.write("conf/run.json", '{"first": "zero_grad"}')
    editor.open("train.py", CONFIGURED)
    assert await editor.shown() == {}
    editor.write("conf/run.json", '{"first": "state_dict"}')
    assert await editor.shown() == {"train.py": ["cause"]}


async def test_the_files_of_a_training_run_start_no_analysis(editor):
    editor.write("runs/log.json", "")
    editor.open("train.py", BUGGY)
    await editor.shown()
    editor.client.statuses.clear()
    for name in ("runs/log.json", "runs/model.pth", "runs/events.out"):
        editor.write(name, "1")
    await editor.shown()
    assert editor.client.statuses == []

"""The built extension in one window of real VS Code. Each test has a file of its own."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.lsp.programs import AGENT, MAIN, REPLAY, SAC, TRACEBACK

RULE = "freed-graph"
FIX_ON_SAVE = {"[python]": None, "notebook.codeActionsOnSave": None}
MARKUP = "<img src=x>"
LOG = TRACEBACK.replace("rl/", "").replace("/job/", "/job/crash_")
PARTLY_TRACED = """\
import torch
import unavailable

net = torch.nn.Linear(1, 1)
net(torch.ones(1)).sum().backward()
unavailable.loss().backward()
"""
NAMED_WITH_MARKUP = f"""\
import torch

nets = {{}}
nets["{MARKUP}"] = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(nets["{MARKUP}"].parameters(), lr=0.1)
nets["{MARKUP}"](torch.ones(1)).sum().backward()
optimizer.step()
"""


def place(text, snippet):
    """The line and column at which a snippet starts."""
    before = text[: text.index(snippet)]
    return before.count("\n") + 1, len(before) - before.rfind("\n")


def notebook(program):
    """The program in three cells, with a magic, some prose and an output among them."""
    imports, agent, main = re.split(r"\n\n(?=class Agent|def main)", program)
    code = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    output = {"name": "stdout", "output_type": "stream", "text": ["ready\n"]}
    cells = [
        code
        | {"source": ("%load_ext autoreload\n" + imports).splitlines(True), "execution_count": 1, "outputs": [output]},
        {"cell_type": "markdown", "metadata": {}, "source": ["The agent"]},
        code | {"source": agent.splitlines(True)},
        code | {"source": main.splitlines(True)},
    ]
    return {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}


def failed_notebook():
    """One cell that has run `MAIN`, with its error as IPython stores it."""
    frames = [
        "\x1b[31mRuntimeError\x1b[39m                              Traceback (most recent call last)",
        "Cell \x1b[32mIn[1], line 10\x1b[39m\n---> 10     agent.learn()\n",
        "File /content/cell_agent.py:22, in Agent.learn(self)\n---> 22 critic_loss.backward()\n",
        TRACEBACK.splitlines()[-1],
    ]
    name, _, message = frames[-1].partition(": ")
    error = {"output_type": "error", "ename": name, "evalue": message, "traceback": frames}
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": [error]}
    cells = [cell | {"source": MAIN.replace("rl.", "cell_")}]
    return {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}


@pytest.fixture(scope="module")
def window(launch, buggy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace") / "project"
    folder.mkdir()
    for name in ("ddpg.py", "quick_fix.py", "on_save.py"):
        (folder / name).write_text(buggy, encoding="utf-8")
    (folder / "ddpg.ipynb").write_text(json.dumps(notebook(buggy)), encoding="utf-8")
    (folder / "partly_traced.py").write_text(PARTLY_TRACED)
    (folder / "markup.py").write_text(NAMED_WITH_MARKUP)
    (folder / "run.log").write_text(LOG)
    (folder / "failed.ipynb").write_text(json.dumps(failed_notebook()))
    (folder / "sac.py").write_text(SAC)
    (folder / "replay.py").write_text(REPLAY)
    for name in ("crash", "save", "rename"):
        (folder / f"{name}_main.py").write_text(MAIN.replace("rl.", f"{name}_"))
    for name in ("crash", "save", "rename", "cell"):
        (folder / f"{name}_agent.py").write_text(AGENT.replace("rl.", ""))
    with launch(folder) as window:
        yield window


@pytest.fixture
def code(window, request):
    yield window
    window.screenshot(request.node.name)
    print(window.log())
    window.reset()


@pytest.fixture
def cause(buggy):
    return place(buggy, "self.actor(state) +")


@pytest.fixture
def example(code):
    code.open("ddpg.py")
    expect(code.status).to_contain_text("2/2 checked")
    return code


@pytest.fixture
def fix_on_save(code):
    def turn_on():
        code.command("gradpath: Turn On Fix on Save")
        expect(code.notifications).to_contain_text("safe fixes when you save")

    yield turn_on
    code.configure(FIX_ON_SAVE)


def test_squiggle_and_hover_tell_the_story(example, cause):
    example.expect_problems(1)
    example.go_to(*cause)
    expect(example.errors.first).to_be_visible()
    hover = example.hover(RULE)
    expect(hover).to_contain_text("self.actor")
    expect(hover).to_contain_text("critic_loss.backward()")


def test_hover_explains_a_tensor_without_a_finding(example, buggy):
    example.go_to(*place(buggy, "actor_loss ="))
    expect(example.hover("Attached to")).to_contain_text("self.actor")


def test_rule_page_opens_from_the_diagnostic(example, cause):
    example.go_to(*cause)
    example.hover(RULE).locator(".code-link").click()
    expect(example.webview.get_by_role("heading", level=1)).to_have_text(RULE)


def test_quick_fix(code, cause, fixed):
    code.open("quick_fix.py")
    code.expect_problems(1)
    code.go_to(*cause)
    menu = code.page.locator(".action-widget:visible", has_text="Quick Fix")
    code.retry(lambda: code.page.keyboard.press("Control+."), menu)
    code.screenshot("quick_fix_menu")
    code.page.keyboard.press("Enter")
    code.expect_problems(0)
    assert code.save("quick_fix.py") == fixed


def test_fix_on_save(code, fix_on_save, fixed):
    code.open("on_save.py")
    code.expect_problems(1)
    fix_on_save()
    assert code.save("on_save.py") == fixed
    code.expect_problems(0)


def test_map_jumps_to_the_code_in_both_themes(example, buggy):
    example.command("gradpath: Show Gradient Map")
    actor = example.webview.locator(".node.network", has_text="actor")
    expect(example.webview.locator(".optimizer")).to_have_count(2)
    expect(example.webview.locator(".finding").first).to_be_attached()
    actor.click()
    expect(example.position).to_contain_text(f"Ln {place(buggy, 'self.actor =')[0]},")

    text_colours = set()
    for theme, name in (("light", "Light Modern"), ("dark", "Dark Modern")):
        example.configure({"workbench.colorTheme": name})
        expect(example.webview.locator(f"body.vscode-{theme}")).to_be_visible()
        text_colours.add(actor.locator(".label").evaluate("label => getComputedStyle(label).fill"))
        example.screenshot(f"map_{theme}")
    assert len(text_colours) == 2


def test_map_follows_an_edit(example, buggy):
    example.command("gradpath: Show Gradient Map")
    expect(example.webview.locator(".finding").first).to_be_attached()
    example.go_to(*place(buggy, ", reward, next_state))"))
    example.page.keyboard.insert_text(".detach()")
    example.expect_problems(0)
    expect(example.webview.locator(".finding")).to_have_count(0)
    expect(example.webview.locator(".optimizer")).to_have_count(2)


def test_map_shows_markup_as_text(code):
    code.open("markup.py")
    expect(code.status).to_contain_text("1/1 checked")
    code.command("gradpath: Show Gradient Map")
    expect(code.webview.locator(".node.network")).to_contain_text(MARKUP)
    expect(code.webview.locator("img, image")).to_have_count(0)


def test_map_of_sac_is_legible_and_shows_cuts_on_demand(code):
    code.open("sac.py")
    code.command("gradpath: Show Gradient Map")
    expect(code.webview.locator(".node.loss")).to_have_count(3)
    expect(code.webview.locator("main .edge.unused")).to_have_count(2)
    expect(code.webview.locator("main .edge.cut")).to_have_count(0)
    drawing = code.webview.locator("main > svg")
    assert drawing.evaluate("svg => 12 * svg.clientWidth / svg.viewBox.baseVal.width") >= 10.9
    assert drawing.evaluate("svg => svg.clientWidth <= svg.parentNode.clientWidth")
    code.screenshot("map_sac")
    code.webview.locator("#cuts").click()
    expect(code.webview.locator("main .edge.cut").first).to_be_attached()


def test_a_crash_in_a_module_that_is_not_open(code):
    code.open("crash_main.py")
    code.expect_problems(2)  # the call here, and the cause there
    expect(code.errors.first).to_be_visible()
    expect(code.explorer_item("crash_agent.py")).to_have_attribute("aria-label", re.compile("1 problem"))
    code.command("Problems: Focus on Problems View")
    code.row("This call leads to a crash").wait_for()
    code.screenshot("unopened_module")
    code.command("View: Toggle Panel Visibility")


def test_saving_mends_a_bug_whose_squiggle_is_in_another_file(code, fix_on_save):
    code.open("save_main.py")
    code.expect_problems(2)
    fix_on_save()
    assert "(state, action.detach())" in code.save("save_main.py")
    code.expect_problems(0)


def test_a_renamed_script_keeps_its_map_and_a_deleted_one_leaves_no_error(code):
    code.open("rename_main.py")
    code.page.get_by_label("Show Gradient Map").click()
    expect(code.webview.locator(".node.network")).to_have_count(2)
    code.open("rename_agent.py")

    code.explorer_item("rename_main.py").click(button="right")
    code.menu("Rename...")
    code.page.locator(".explorer-item input").fill("renamed.py")
    code.page.keyboard.press("Enter")
    expect(code.page.locator(".tab", has_text="Gradient map: renamed.py")).to_be_visible()
    code.expect_problems(2)
    expect(code.webview.locator(".node.network")).to_have_count(2)
    code.screenshot("map_after_rename")

    code.explorer_item("renamed.py").click(button="right")
    code.menu("Delete Permanently")
    code.page.get_by_role("button", name="Delete").click()
    code.expect_problems(0)


def test_the_project_view_leads_to_what_was_not_checked(code):
    code.open("partly_traced.py")
    expect(code.status).to_contain_text("1/2 checked")
    code.status.click()
    expect(code.panel).to_contain_text("Checked 1 of 2 training steps")
    code.row("not checked").click()
    expect(code.position).to_contain_text("Ln 6,")
    code.screenshot("project_view")

    code.row("Create a stub").click()
    expect(code.page.locator(".tab.active")).to_contain_text("unavailable.py")
    expect(code.page.locator(".view-line", has_text="gradpath.intrinsics")).to_be_visible()
    code.screenshot("new_stub")

    settings = code.folder / "gradpath.toml"
    settings.write_text("selct = []")
    try:
        expect(code.status).to_contain_text("check the settings")
        code.row("unknown key").click()
        expect(code.page.locator(".tab.active")).to_contain_text("gradpath.toml")
        expect(code.status).to_contain_text("check the settings")
        code.screenshot("broken_settings")
    finally:
        settings.unlink()
    expect(code.status).to_contain_text("1/2 checked")
    code.command("View: Toggle Panel Visibility")


def expect_the_cause(code, file):
    expect(code.page.locator(".tab.active", has_text=file)).to_be_visible()
    expect(code.position).to_contain_text(f"Ln {place(AGENT, 'return self.actor(state)')[0]},")
    expect(code.row(RULE)).to_contain_text(file)


def test_a_traceback_from_the_clipboard_the_selection_and_the_terminal(code):
    code.page.evaluate("text => navigator.clipboard.writeText(text)", LOG)
    code.command("gradpath: Explain This Traceback")
    expect_the_cause(code, "crash_agent.py")
    code.screenshot("traceback")

    code.page.evaluate("navigator.clipboard.writeText('kept')")
    code.command("gradpath: Explain This Traceback")
    expect(code.notifications).to_contain_text("no Python traceback")
    code.open("run.log")
    code.command("Select All")
    code.command("gradpath: Explain This Traceback")
    expect_the_cause(code, "crash_agent.py")

    code.open("run.log")
    code.command("Terminal: Create New Terminal")
    expect(code.panel.locator(".xterm-rows")).to_contain_text("project")
    code.page.keyboard.type("cat run.log\n")
    error = code.panel.locator(".xterm-rows > div", has_text="RuntimeError")
    box = error.bounding_box()
    code.page.mouse.move(box["x"] + 150, box["y"] + box["height"] / 2, steps=2)
    expect(code.page.locator(".monaco-hover:visible", has_text="Explain This Traceback")).to_be_visible()
    code.screenshot("terminal_link")
    error.click(modifiers=["Control"], position={"x": 150, "y": box["height"] / 2}, force=True)
    expect_the_cause(code, "crash_agent.py")
    assert code.page.evaluate("navigator.clipboard.readText()") == "kept"
    code.command("View: Toggle Panel Visibility")


def test_a_failed_cell_offers_to_explain_its_traceback(code):
    code.open("failed.ipynb")
    button = code.page.locator(".cell-status-item", has_text="Explain This Traceback")
    expect(button).to_be_visible()
    code.screenshot("failed_cell")
    button.click()
    expect_the_cause(code, "cell_agent.py")
    code.command("View: Toggle Panel Visibility")


def test_settings_apply_without_a_restart(example, buggy):
    example.go_to(*place(buggy, "actor_loss.backward"))
    step = example.page.locator(".view-line", has_text="self.actor_optimizer.step()")
    bare = re.compile(r"step\(\)$")
    expect(step).not_to_have_text(bare)
    starts = example.log().count("Starting the server")

    example.configure({"gradpath.ignore": [RULE], "gradpath.inlayHints.step": False})
    example.expect_problems(0)
    expect(step).to_have_text(bare)
    example.configure({"gradpath.ignore": None, "gradpath.inlayHints.step": None})
    example.expect_problems(1)
    assert example.log().count("Starting the server") == starts


def test_restart_and_log(example):
    starts = example.log().count("Starting the server")
    example.command("gradpath: Restart Server")
    example.until(lambda: example.log().count("Starting the server") == starts + 1, "a second start")
    expect(example.status).to_contain_text("2/2 checked")
    example.expect_problems(1)
    example.command("gradpath: Show Log")
    expect(example.page.locator(".output-view")).to_contain_text("Starting the server")
    example.command("View: Toggle Panel Visibility")


def test_notebook_is_marked_in_the_right_cell_and_fixed_once(code, fix_on_save, buggy, fixed):
    code.open("ddpg.ipynb")
    code.expect_problems(1)
    code.command("Problems: Focus on Problems View")
    code.page.locator(".markers-panel .monaco-list-row", has_text=RULE).first.dblclick()
    cell = code.page.locator(".code-cell-row", has_text="self.replay.append")
    expect(cell.locator(".squiggly-error").first).to_be_visible()
    code.screenshot("notebook_finding")
    code.command("gradpath: Show Training Steps")
    code.row("critic_loss.backward()").click()
    expect(code.row("critic_loss.backward()")).to_contain_text("cell 3, line")
    code.screenshot("notebook_steps")
    code.command("View: Toggle Panel Visibility")

    fix_on_save()
    assert json.loads(code.save("ddpg.ipynb"))["cells"] == notebook(fixed)["cells"]
    code.expect_problems(0)

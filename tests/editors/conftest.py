import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.editors.workbench import Workbench, code_server

EXAMPLE = Path(__file__).parents[2] / "examples" / "ddpg.py"
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def pytest_addoption(parser):
    parser.addoption("--vsix", type=Path, required=True, help="the built extension")
    parser.addoption("--browser", required=True, help="the path of Chromium")
    parser.addoption("--screenshots", type=Path, required=True, help="the folder for screenshots")


@pytest.fixture(scope="session")
def buggy():
    return EXAMPLE.read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def fixed(buggy, tmp_path_factory):
    """What `gradpath check --fix` makes of the example. tests/packaging trains this text in PyTorch."""
    copy = Path(shutil.copy(EXAMPLE, tmp_path_factory.mktemp("fixed")))
    subprocess.run([sys.executable, "-m", "gradpath", "check", "--fix", copy.name], cwd=copy.parent, check=True)
    text = copy.read_text(encoding="utf-8")
    assert text != buggy
    return text


@pytest.fixture(scope="session")
def browser(pytestconfig):
    with sync_playwright() as playwright:
        path = pytestconfig.getoption("browser")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *OFFLINE])


@pytest.fixture(scope="session")
def launch(browser, pytestconfig, tmp_path_factory):
    """Opens a folder in a new VS Code that has nothing installed but the built extension."""

    @contextlib.contextmanager
    def launch(folder, **options):
        home = tmp_path_factory.mktemp("vscode")
        with (
            code_server(home, pytestconfig.getoption("vsix"), **options) as address,
            browser.new_context(
                viewport={"width": 1440, "height": 860}, permissions=["clipboard-read", "clipboard-write"]
            ) as context,
        ):
            yield Workbench(context.new_page(), address, folder, home, pytestconfig.getoption("screenshots"))

    return launch

"""Real VS Code, served by code-server on loopback and driven through a browser as a person would drive it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from urllib.parse import urlencode, urlsplit

import psutil
from playwright.sync_api import expect

# Every wait ends as soon as its condition holds. The limit is for a busy machine.
PATIENCE = 90
expect.set_options(timeout=PATIENCE * 1000)

SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.autoClosingBrackets": "never",
    "editor.autoSurround": "never",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    # The default limit would make fix-on-save depend on the machine's load.
    "files.participants.timeout": PATIENCE * 1000,
    "files.autoSave": "off",
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    # The terminal's text is then in the page.
    "terminal.integrated.gpuAcceleration": "off",
    "workbench.colorTheme": "Dark Modern",
    "workbench.editor.useModal": "off",
    "workbench.enableExperiments": False,
    # A webview takes the focus a moment after it is shown.
    "workbench.quickOpen.closeOnFocusLost": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def eventually(condition, description, pause=time.sleep):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {PATIENCE} s for {description}"
        pause(0.2)
    return value


@contextlib.contextmanager
def code_server(home, vsix, *, trusted=True, env=None):
    """Yields the address of a code-server that keeps all its state under `home`."""
    command = [
        shutil.which("code-server"),
        f"--user-data-dir={home / 'data'}",
        f"--extensions-dir={home / 'installed'}",
    ]
    own = {"XDG_CONFIG_HOME": str(home), "XDG_DATA_HOME": str(home), "EXTENSIONS_GALLERY": "{}"}
    subprocess.run([*command, "--install-extension", vsix], env=os.environ | own, check=True)
    (home / "data" / "User").mkdir(exist_ok=True)
    (home / "data" / "User" / "settings.json").write_text(json.dumps(SETTINGS))

    command += ["--bind-addr=127.0.0.1:0", "--auth=none", "--disable-telemetry", "--disable-update-check"]
    command += ["--disable-proxy", *(["--disable-workspace-trust"] if trusted else [])]
    # VSCODE_CLI stops VS Code from replacing PATH with that of a login shell.
    environment = os.environ | own | {"VSCODE_CLI": "1"} | (env or {})
    log = home / "code-server.log"
    with log.open("w") as output:
        process = psutil.Popen(command, env=environment, stdout=output, stderr=output)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"listening on (http://127\.0\.0\.1:\d+)/", log.read_text())

    try:
        yield eventually(address, "code-server to listen")[1]
    finally:
        stop(process)


def stop(process):
    """End a process of ours and each one that it started: extension hosts outlive the browser."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class Workbench:
    def __init__(self, page, address, folder, home, screenshots):
        self.page = page
        self.folder = folder
        self.home = home
        self.screenshots = screenshots
        self.status = page.locator('[id="gradpath.gradpath.gradpath.status"]')
        self.palette = page.locator(".quick-input-box input")
        self.errors = page.locator(".squiggly-error")
        self.notifications = page.locator(".notifications-toasts")
        self.panel = page.locator(".part.panel")
        self.webview = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        page.set_default_timeout(PATIENCE * 1000)
        # Whatever works in these tests works offline.
        page.context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(f"{address}/?{urlencode({'folder': folder})}")
        expect(page.locator(".explorer-item").first).to_be_visible()

    def until(self, condition, description):
        return eventually(condition, description, lambda seconds: self.page.wait_for_timeout(seconds * 1000))

    def retry(self, action, outcome):
        """Repeat something harmless until it shows `outcome`, for widgets that a new analysis may close."""

        def attempt():
            action()
            with contextlib.suppress(AssertionError):
                expect(outcome).to_be_visible(timeout=5000)
                return True
            self.page.keyboard.press("Escape")
            return False

        self.until(attempt, outcome)

    def explorer_item(self, name):
        return self.page.locator(".explorer-item").filter(has=self.page.get_by_text(name, exact=True))

    def row(self, containing):
        return self.panel.locator(".monaco-list-row", has_text=containing).first

    def menu(self, title):
        item = self.page.get_by_role("menuitem", name=title)
        item.hover()
        self.page.keyboard.press("Enter")

    def open(self, name):
        self.explorer_item(name).dblclick()
        expect(self.page.locator(".tab.active", has_text=name)).to_be_visible()
        expect(self.page.locator(".view-line:visible").first).to_be_visible()

    def type_in_palette(self, text):
        self.retry(lambda: self.page.keyboard.press("F1"), self.palette)
        self.palette.fill(text)

    def pick(self, label):
        self.page.locator(".quick-input-list .label-name").get_by_text(label, exact=True).first.click()

    def command(self, title):
        self.type_in_palette(f">{title}")
        self.pick(title)

    def go_to(self, line, column):
        self.type_in_palette(f":{line}:{column}")
        expect(self.page.locator(".quick-input-list")).to_contain_text(f"line {line}")
        self.palette.press("Enter")
        expect(self.position).to_contain_text(f"Ln {line}, Col {column}")

    @property
    def position(self):
        return self.page.locator('[id="status.editor.selection"]')

    def expect_problems(self, errors):
        label = re.compile(rf"Errors: {errors}\b" if errors else "No Problems")
        expect(self.page.locator('[id="status.problems"]')).to_have_attribute("aria-label", label)

    def hover(self, containing):
        widget = self.page.locator(".monaco-hover:visible", has_text=containing)
        self.retry(lambda: self.command("Show or Focus Hover"), widget)
        return widget

    def save(self, name):
        """Save the active editor, and return the file's text once it has changed."""
        before = (self.folder / name).read_text(encoding="utf-8")
        self.command("File: Save")
        self.until(lambda: (self.folder / name).read_text(encoding="utf-8") not in (before, ""), f"{name} to change")
        expect(self.page.locator(".tab.dirty")).to_have_count(0)
        return (self.folder / name).read_text(encoding="utf-8")

    def configure(self, settings, scope="User"):
        """Edit settings.json in VS Code, which does not watch it for changes from outside. None removes a setting."""
        file = self.home / "data" / {"User": "User", "Remote": "Machine"}[scope] / "settings.json"
        merged = (json.loads(file.read_text()) if file.exists() else {}) | settings
        text = json.dumps({key: value for key, value in merged.items() if value is not None})
        self.command(f"Preferences: Open {scope} Settings (JSON)")
        tab = self.page.locator(".tab", has_text="settings.json")
        expect(self.page.locator('.monaco-editor.focused[data-uri$="settings.json"]')).to_be_visible()
        self.page.keyboard.press("Control+A")
        self.page.keyboard.insert_text(text)
        self.command("File: Save")
        self.until(lambda: file.exists() and file.read_text() == text, "the settings to be saved")
        expect(tab).not_to_contain_class("dirty")
        self.command("View: Close Editor")
        expect(tab).to_have_count(0)

    def log(self):
        return "".join(file.read_text() for file in self.home.glob("data/logs/*/*/gradpath.gradpath/gradpath.log"))

    def screenshot(self, name):
        self.page.screenshot(path=self.screenshots / f"{name}.png")

    def reset(self):
        self.page.keyboard.press("Escape")
        while count := self.page.locator(".tab").count():
            self.page.locator(".tab").last.click()
            self.command("View: Revert and Close Editor")
            expect(self.page.locator(".tab")).to_have_count(count - 1)
        self.command("Notifications: Clear All Notifications")
        self.expect_problems(0)

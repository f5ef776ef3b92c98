"""Random editing, after which the server must show what a fresh `gradpath check` finds.

python -m tests.lsp.soak --edits 5000
"""

import argparse
import asyncio
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from lsprotocol import types

from tests.cli.programs import BUGGY, CAUSE, COLLECT, CORRECT, DRIVER, MENDED, SILENT
from tests.lsp.editor import SERVER, Editor, fresh_check, make_client
from tests.lsp.programs import AGENT, CONFIGURED, MAIN, REPLAY
from tests.support.caches import empty_cache

FILES = {
    "rollout.py": COLLECT,
    "train.py": DRIVER,
    "single.py": BUGGY,
    "silent.py": SILENT,
    "configured.py": CONFIGURED,
    "main.py": MAIN,
    "rl/agent.py": AGENT,
    "rl/replay.py": REPLAY,
}
CONFIGURATIONS = {
    "conf/run.json": ('{"first": "state_dict"}', '{"first": "zero_grad"}', '{"first": '),
    "gradpath.toml": ("", 'ignore = ["stale-gradients"]', '[severity]\nfreed-graph = "warning"', 'select = ["crash"]'),
    ".gitignore": ("", "spare.py", "rl2/"),
}
FOLDERS = {"rl": "rl2", "conf": "conf2"}
"""Each is moved between its two names."""
PROGRAMS = (COLLECT, DRIVER, BUGGY, SILENT, CORRECT)
NAMES = (*FILES, "spare.py", "other.py", "rl2/agent.py")
TYPED = (*"():.,=[]'\"#\n\t x", "    ", "状🎲", "\f", "\u2028", ".detach()", "retain_graph=True", "import rollout\n")


class Typist:
    def __init__(self, editor, seed):
        self.editor = editor
        self.random = random.Random(seed)
        self.edits = 0
        self.abandoned = set()
        """The documents whose files have gone. Their tabs have too, but the server is never told."""
        self.scope = "project"
        for name, texts in CONFIGURATIONS.items():
            editor.write(name, texts[0])
        for name, text in FILES.items():
            editor.write(name, text)
        for name in self.random.sample(sorted(FILES), 4):
            editor.open(name)

    def open_names(self):
        return [name for name in NAMES if self.editor.uri(name) in self.editor.texts]

    def abandon(self, name):
        if self.editor.texts.pop(self.editor.uri(name), None) is not None:
            self.abandoned.add(name)

    def prepare(self, *names):
        """An editor closes what it had forgotten before it uses the name again."""
        for name in self.abandoned.intersection(names):
            self.abandoned.remove(name)
            self.editor.client.text_document_did_close(types.DidCloseTextDocumentParams(self.editor.identifier(name)))

    async def burst(self):
        self.change_files()
        if self.random.random() < 0.5:
            self.change_surroundings()
        if not self.open_names():
            return
        name = self.random.choice(self.open_names())
        careful = self.random.random() < 0.5
        for _ in range(self.random.randint(1, 12)):
            self.type_in(name, careful)
            self.edits += 1
            # The pauses land before, during and after an analysis.
            await asyncio.sleep(self.random.choice((0, 0, 0, 0.01, 0.04, 0.06)))
        if self.random.random() < 0.3:
            await self.editor.hover(name, self.random.choice(self.editor.texts[self.editor.uri(name)] or [""]))
        if self.random.random() < 0.15 and (actions := await self.editor.actions(name)):
            self.editor.apply(self.random.choice(actions))

    def type_in(self, name, careful):
        """Make one edit. A careful one leaves the syntax whole."""
        editor, choose = self.editor, self.random
        text = editor.texts[editor.uri(name)]
        start, roll = choose.randint(0, len(text)), choose.uniform(0, 0.5 if careful else 1)
        if roll < 0.2:
            # Without fresh starts every file would soon be rubble with nothing to find.
            editor.splice(name, 0, len(text), FILES.get(name) or choose.choice(PROGRAMS))
        elif roll < 0.3 and (CAUSE in text or MENDED in text):
            editor.replace(name, *((CAUSE, MENDED) if CAUSE in text else (MENDED, CAUSE)))
        elif roll < 0.5:
            line_start = text.rfind("\n", 0, start) + 1
            editor.splice(name, line_start, line_start, choose.choice(("\n", f"# note {self.edits}\n")))
        elif roll < 0.7:
            editor.splice(name, start, min(len(text), start + choose.choice((1, 1, 5, 60))), "")
        else:
            editor.splice(name, start, start, choose.choice(TYPED))

    def change_files(self):
        editor, choose = self.editor, self.random
        name, new_name, roll = choose.choice(NAMES), choose.choice(NAMES), choose.random()
        is_open, exists = name in self.open_names(), (editor.root / name).exists()
        if not exists or roll < 0.1:
            self.prepare(name)
            editor.write(name, FILES.get(name) or choose.choice(PROGRAMS))
        elif roll < 0.2:
            editor.delete(name)
            self.abandon(name)
        elif roll < 0.4 and not (editor.root / new_name).exists() and (editor.root / new_name).parent.exists():
            self.prepare(new_name)
            editor.rename(name, new_name)
            if is_open:
                text = editor.texts[editor.uri(name)]
                (editor.close if roll < 0.3 else self.abandon)(name)
                editor.open(new_name, text)
        elif not is_open:
            editor.open(name)
        elif roll < 0.6:
            editor.close(name)
        elif roll < 0.8:
            editor.save(name)

    def change_surroundings(self):
        editor, choose = self.editor, self.random
        roll = choose.random()
        if roll < 0.5:
            name = choose.choice(sorted(CONFIGURATIONS))
            editor.write(name, choose.choice(CONFIGURATIONS[name]))
        elif roll < 0.6:
            self.scope = choose.choice(("openFiles", "project", "workspace"))
            editor.configure(scope=self.scope)
        else:
            self.move_folder(*choose.sample(choose.choice(sorted(FOLDERS.items())), 2))

    def move_folder(self, old, new):
        """A watcher names the two folders, and none of their files."""
        editor = self.editor
        if (editor.root / old).exists():
            shutil.rmtree(editor.root / new, ignore_errors=True)
            for name in self.open_names():
                if name.startswith(f"{old}/"):
                    self.abandon(name)
                elif name.startswith(f"{new}/"):
                    editor.close(name)
            self.prepare(*(name for name in NAMES if name.startswith(f"{new}/")))
            editor.move(old, new)

    async def compare(self):
        """Check what is shown against a copy of the project with every buffer saved. Returns how many findings."""
        editor = self.editor
        marked = await editor.shown()
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(editor.root, copy, dirs_exist_ok=True)
            for name in self.open_names():
                Path(copy, name).write_bytes(editor.texts[editor.uri(name)].encode())
            names = {*self.open_names(), *marked}
            assert all(Path(copy, name).exists() for name in names), f"a file that has gone is among {names}"
            # An open file is shown even if git ignores it.
            fresh = await fresh_check(copy, ".", *names)
        names |= set(fresh) if self.scope == "workspace" else set()
        assert self.scope != "openFiles" or names == set(self.open_names())
        shown = {name: editor.rules(name) for name in names}
        expected = {name: {finding[:3] for finding in fresh.get(name, [])} for name in names}
        assert shown == expected, f"after {self.edits} edits the server shows\n{shown}\nand not\n{expected}"
        # Of the findings that are one bug, the first gives the message.
        assert all(set(editor.causes(name)) <= set(fresh.get(name, [])) for name in names)
        return sum(map(len, shown.values()))


async def soak(editor, *, edits, every, seed):
    """Yield the edits made and the findings compared at each checkpoint."""
    typist = Typist(editor, seed)
    for checkpoint in range(every, edits + 1, every):
        while typist.edits < checkpoint:
            await typist.burst()
        yield typist.edits, await typist.compare()


async def main(options):
    with tempfile.TemporaryDirectory() as root, empty_cache():
        client = make_client()
        await client.start_io(*SERVER)
        editor = Editor(client, Path(root))
        await editor.start("visual-studio-code")
        print("edits  findings compared  resident MiB")
        try:
            async for edits, findings in soak(editor, edits=options.edits, every=options.every, seed=options.seed):
                kibibytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(client._server.pid)])
                print(f"{edits:5}  {findings:17}  {int(kibibytes) / 1024:12.1f}", flush=True)
        finally:
            await client.shutdown_session()
            await client.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edits", type=int, default=5000)
    parser.add_argument("--every", type=int, default=250, help="edits between comparisons")
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(main(parser.parse_args()))

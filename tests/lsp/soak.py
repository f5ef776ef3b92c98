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

from tests.cli.programs import BUGGY, CAUSE, COLLECT, CORRECT, DRIVER, MENDED, SILENT
from tests.lsp.editor import SERVER, Editor, fresh_check, make_client

FILES = {"rollout.py": COLLECT, "train.py": DRIVER, "single.py": BUGGY, "silent.py": SILENT}
PROGRAMS = (*FILES.values(), CORRECT)
NAMES = (*FILES, "spare.py", "other.py")
TYPED = (*"():.,=[]'\"#\n\t x", "    ", "状🎲", "\f", "\u2028", ".detach()", "retain_graph=True", "import rollout\n")


class Typist:
    def __init__(self, editor, seed):
        self.editor = editor
        self.random = random.Random(seed)
        self.edits = 0
        for name, text in FILES.items():
            editor.write(name, text)
            editor.open(name)

    def open_names(self):
        return [name for name in NAMES if self.editor.uri(name) in self.editor.texts]

    async def burst(self):
        self.change_files()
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
            editor.write(name, FILES.get(name) or choose.choice(PROGRAMS))
        elif roll < 0.2:
            editor.delete(name)
        elif roll < 0.3 and not (editor.root / new_name).exists() and new_name not in self.open_names():
            editor.rename(name, new_name)
            if is_open:
                text = editor.texts[editor.uri(name)]
                editor.close(name)
                editor.open(new_name, text)
        elif not is_open:
            editor.open(name)
        elif roll < 0.5:
            editor.close(name)
        elif roll < 0.7:
            editor.save(name)

    async def compare(self):
        """Check the open files against a copy of the project with every buffer saved. Returns how many findings."""
        editor = self.editor
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(editor.root, copy, dirs_exist_ok=True)
            for name in self.open_names():
                Path(copy, name).write_bytes(editor.texts[editor.uri(name)].encode())
                await editor.diagnostics(name)
            fresh = await fresh_check(copy)
        shown = {name: editor.causes(name) for name in self.open_names()}
        expected = {name: fresh.get(name, []) for name in shown}
        assert shown == expected, f"after {self.edits} edits the server shows\n{shown}\nand not\n{expected}"
        assert not any(params.diagnostics for uri, params in editor.client.published.items() if uri not in editor.texts)
        return sum(map(len, shown.values()))


async def soak(editor, *, edits, every, seed):
    """Yield the edits made and the findings compared at each checkpoint."""
    typist = Typist(editor, seed)
    for checkpoint in range(every, edits + 1, every):
        while typist.edits < checkpoint:
            await typist.burst()
        yield typist.edits, await typist.compare()


async def main(options):
    with tempfile.TemporaryDirectory() as root:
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

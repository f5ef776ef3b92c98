"""Check the bundled buggy example. Installs gradpath, without PyTorch, in .cache/demo.

Arguments go to `gradpath check`: `--diff` shows the fix.
"""

import subprocess
import sys

from environments import CACHE, ROOT, prepare, program

EXAMPLE = "examples/ddpg.py"
FOUND_A_BUG = 1


def main() -> int:
    environment = CACHE / "demo"
    prepare(environment, "--editable", ".")
    arguments = ["check", EXAMPLE, *sys.argv[1:]]
    print("+ gradpath", *arguments, end="\n\n", flush=True)
    status = subprocess.run([str(program(environment, "gradpath")), *arguments], cwd=ROOT).returncode
    # Finding the bug is what the demonstration is for.
    return 0 if status == FOUND_A_BUG else status


if __name__ == "__main__":
    sys.exit(main())

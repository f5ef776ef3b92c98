"""Runs the gradpath that lies beside this file. With `--probe`, says whether this Python is able to.

The extension starts it with `python -I -S`, which leaves only the standard library on `sys.path`: no working
directory, no PYTHONPATH, no site-packages and no .pth files. Old Pythons must be able to read this file.
"""

import json
import os
import platform
import runpy
import sys
from importlib.machinery import EXTENSION_SUFFIXES

LIBRARIES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bundled")
OLDEST_PYTHON = (3, 10)


def obstacle() -> str:
    version = platform.python_version()
    if sys.version_info < OLDEST_PYTHON:
        return "is Python " + version + ", which is too old"
    if not any(os.path.exists(os.path.join(LIBRARIES, "libcst", "native" + end)) for end in EXTENSION_SUFFIXES):
        kind = " ".join([platform.python_implementation(), version, "for", platform.machine()])
        return "is " + kind + ", which this build of the extension does not support"
    return ""


if __name__ == "__main__":
    if sys.argv[1:] == ["--probe"]:
        print(json.dumps({"executable": sys.executable, "obstacle": obstacle()}))
    else:
        sys.path.insert(0, LIBRARIES)
        runpy.run_module("gradpath", run_name="__main__", alter_sys=True)

"""`python -m gradpath`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working directory first, where a user's `random.py` would be imported in the place of Python's.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from gradpath.cli import main

    sys.exit(main())

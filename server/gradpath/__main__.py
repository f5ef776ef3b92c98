"""`python -m gradpath`."""

import sys

from gradpath.cli import main

if __name__ == "__main__":
    sys.exit(main())

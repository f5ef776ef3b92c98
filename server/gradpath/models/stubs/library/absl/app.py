"""Abseil's entry point."""

import sys


def run(main, *args, **kwargs):
    main(sys.argv)

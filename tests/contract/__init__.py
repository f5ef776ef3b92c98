"""What release 3291fa3 promised keeps working. These tests use only what a user can, so they pass on that release too.

`release.json` is its surface. With a release on `PYTHONPATH`, `python -m tests.contract.surface` records it.
"""

"""Measurements of gradpath on published code. docs/benchmarks.md gives the commands."""

"""Iteration: which passes of a loop run, and what accounts for the rest."""

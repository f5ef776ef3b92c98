"""Chooses entry points, runs each, and joins what they find into one report."""

from gradpath.analysis.analyser import Analyser, Analysis
from gradpath.analysis.runs import Entry, Outcome, Run, run_entry

__all__ = ["Analyser", "Analysis", "Entry", "Outcome", "Run", "run_entry"]

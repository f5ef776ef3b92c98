"""Bytes or editor text to a syntax tree. Nothing here touches the disk, and no input makes it raise."""

from gradpath.syntax.decoding import Decoded, Unreadable, decode
from gradpath.syntax.edits import apply_edits
from gradpath.syntax.limits import MAX_DEPTH, MAX_NOTEBOOK_BYTES, MAX_SOURCE_SIZE, too_large
from gradpath.syntax.notebook import Cell, join_cells, read_notebook, split_cells, update_notebook
from gradpath.syntax.parsing import parse, parse_cells, unreadable
from gradpath.syntax.source import Problem, Source
from gradpath.syntax.text import split_lines, with_lf
from gradpath.syntax.unread import UNREAD_NAME

__all__ = [
    "MAX_DEPTH",
    "MAX_NOTEBOOK_BYTES",
    "MAX_SOURCE_SIZE",
    "UNREAD_NAME",
    "Cell",
    "Decoded",
    "Problem",
    "Source",
    "Unreadable",
    "apply_edits",
    "decode",
    "join_cells",
    "parse",
    "parse_cells",
    "read_notebook",
    "split_cells",
    "split_lines",
    "too_large",
    "unreadable",
    "update_notebook",
    "with_lf",
]

"""Seeded damage to a program, as typing does it. GRADPATH_FUZZ_RUNS sets the number of inputs of each test."""

import ast
import json
import os
import random
from pathlib import Path

import pytest

from gradpath.syntax import MAX_DEPTH, Unreadable, decode, parse_cells, read_notebook
from tests.syntax.programs import AGENT, depth, read, simple_statements

RUNS = int(os.environ.get("GRADPATH_FUZZ_RUNS", "300"))
KEYS = [
    *"()[]{}'\":.,;=@#\\\t\n\r\f é🚀\ud83d%!?*",
    *('"""', "'''", 'f"{', "\\\n", "\n    ", "else:", "def ", "try:", "case ", "match x:\n", "except* ", "type "),
]


def damage(text, rng):
    start = rng.randrange(len(text) + 1)
    end = min(len(text), start + rng.choice((1, 2, 5, 20, 200)))
    lines = text.split("\n")
    row = rng.randrange(len(lines))
    match rng.randrange(8):
        case 0:
            return text[:start]
        case 1:
            return text[:start] + text[end:]
        case 2:
            return text[:start] + "".join(rng.choices(KEYS, k=rng.randint(1, 3))) + text[start:]
        case 3:
            return text[:start] + "".join(rng.sample(text[start:end], end - start)) + text[end:]
        case 4:
            lines[row] = lines[row][: rng.randint(0, len(lines[row]))]
        case 5:
            lines[row] = " " * rng.randrange(14) + lines[row].lstrip()
        case 6:
            lines.insert(rng.randrange(len(lines)), lines[row])
        case 7:
            del lines[row]
    return "\n".join(lines)


def damaged(seed, text=AGENT):
    rng = random.Random(seed)
    for _ in range(rng.randint(1, 4)):
        text = damage(text, rng)
    return text


def is_valid(text):
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def check_consistent(source):
    assert depth(source.tree) <= MAX_DEPTH
    spans = [source.span(node) for node in ast.walk(source.tree) if isinstance(node, ast.stmt)]
    for span in (*spans, *(problem.span for problem in source.problems), *source.comments):
        assert (span.line, span.column) <= (span.end_line, span.end_column)
        assert 1 <= span.end_column <= len(source.lines[span.end_line - 1]) + 1
    if not source.cells:
        for node in ast.walk(source.tree):
            # Python 3.12 was the first to place the parts of an f-string, so only statements are compared.
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name) and name.id.isascii():
                assert source.segment(name) == name.id


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_damaged_programs_are_read_in_part():
    for seed in range(RUNS):
        text = damaged(seed)
        source = read(text)
        check_consistent(source)
        if is_valid(text):
            assert not source.problems, seed
        elif not any(new in text for new in ("\ud83d", "type ", "except", 'f"')):
            assert source.problems, seed
        # This message is the last resort, for a text that was mended wrongly.
        assert "This file was not analysed: it is not valid Python." not in [p.message for p in source.problems], seed


def test_damaged_cells_cost_only_themselves():
    for seed in range(RUNS // 3):
        source = parse_cells(Path("/n.ipynb"), enumerate(["first = 1", damaged(seed), "last = 2"]))
        check_consistent(source)
        assert [source.segment(source.tree.body[i]) for i in (0, -1)] == ["first = 1", "last = 2"], seed


def test_damaged_bytes_are_decoded_or_refused():
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": ["x = 1\n", "y"]}], "metadata": {}}, indent=1)
    refused = 0
    for seed in range(RUNS):
        rng = random.Random(seed)
        data = bytearray(rng.choice((b"# coding: gbk\nx = 1\n", b"\xef\xbb\xbfx = 1\n", notebook.encode())))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            text = decode(bytes(data)).text
            assert len(read_notebook(text)) <= 1 if text.startswith("{") else text
        except Unreadable as error:
            refused += 1
            assert error.cause.startswith(("it", "line"))
    assert 0 < refused < RUNS


def test_a_line_cut_short_costs_no_other_statement():
    """Every prefix of every one-line statement and header, as it is while being typed."""
    whole = read(AGENT)
    expected = simple_statements(whole)
    lines = AGENT.split("\n")
    in_long_statement = {
        row for line, _, text, _ in expected if "\n" in text for row in range(line, line + text.count("\n") + 1)
    }
    for row, line in enumerate(lines, 1):
        if row in in_long_statement or 23 <= row <= 27:
            continue
        for length in range(len(line) - len(line.lstrip()) + 1, len(line), 1 if RUNS > 1000 else 2):
            source = read("\n".join([*lines[: row - 1], line[:length], *lines[row:]]))
            lost = {statement for statement in expected - simple_statements(source) if statement[0] != row}
            assert not lost, line[:length]

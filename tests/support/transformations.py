"""Rewrite a marked program without changing what it does. Marks are comments, and they move with their lines."""

import ast
import builtins
import io
import re
import symtable
import tokenize
from collections.abc import Mapping
from textwrap import indent

from tests.support.marks import COMMENT
from tests.support.programs import MAIN

Files = Mapping[str, str]
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


def rename(files: Files, library_attributes: frozenset[str]) -> Files:
    """Give every variable, function, class, parameter and attribute of the program's own a meaningless name.

    A name stays if something that is not renamed refers to it: a string, a keyword argument or a library.
    """
    nodes = [node for text in files.values() for node in ast.walk(ast.parse(text))]
    variables = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    variables |= parameters | {node.name for node in nodes if isinstance(node, _DEFINITIONS)}
    members = {name for node in nodes if isinstance(node, ast.ClassDef) for name in _bound_directly(node.body)}
    shared = {name for file, text in files.items() if file != MAIN for name in _bound_directly(ast.parse(text).body)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    attributes |= members | shared

    kept = set(dir(builtins)) | _spelled_elsewhere(nodes, shared) | {w for f in files for w in re.findall(r"\w+", f)}
    kept |= (members | shared) & library_attributes
    kept |= {node.arg for node in nodes if isinstance(node, ast.keyword)} & (parameters | members)
    kept |= {keyword.arg for node in nodes if _builds_dict(node) for keyword in node.keywords} & attributes
    # A program may pick parameters by a piece of their name.
    pieces = [node.left.value for node in nodes if _is_substring_test(node)]
    kept |= {name for name in attributes if any(piece in name for piece in pieces)}
    names = sorted(name for name in (variables | attributes) - kept if not name.startswith("__"))
    fresh = {name: f"n{number}" for number, name in enumerate(names)}
    as_variable = {name: fresh[name] for name in fresh.keys() & variables}
    as_attribute = {name: fresh[name] for name in (fresh.keys() & attributes) - library_attributes}
    return {file: _rename_tokens(text, as_variable, as_attribute) for file, text in files.items()}


def _builds_dict(node):
    """Its keywords become strings, which can name attributes, as in `nn.Sequential(OrderedDict(first=...))`."""
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in ("dict", "OrderedDict")


def _is_substring_test(node):
    is_membership = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn)
    return is_membership and isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)


def _bound_directly(statements):
    for statement in statements:
        if isinstance(statement, _DEFINITIONS):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            stores = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (node.id for node in stores if isinstance(node.ctx, ast.Store))


def _spelled_elsewhere(nodes, shared):
    words = set()
    for node in nodes:
        if (
            isinstance(node, ast.JoinedStr)
            or (isinstance(node, ast.Constant) and isinstance(node.value, str))
            or isinstance(node, ast.Import)
        ):
            words.update(re.findall(r"\w+", ast.unparse(node)))
        elif isinstance(node, ast.ImportFrom):
            words.update((node.module or "").split("."))
            words.update(alias.name for alias in node.names if alias.name not in shared)
    return words


def _rename_tokens(text, as_variable, as_attribute):
    lines = text.split("\n")
    keywords = {(node.lineno, node.col_offset) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.keyword)}
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    for index, token in reversed(list(enumerate(tokens))):
        table = as_attribute if index and tokens[index - 1].string == "." else as_variable
        if token.type == tokenize.NAME and token.string in table and token.start not in keywords:
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + table[token.string] + lines[row - 1][end:]
    return "\n".join(lines)


def _statements(text):
    """Each top-level statement with its text, comments included."""
    lines, start = text.split("\n"), 0
    for node in ast.parse(text).body:
        yield node, "\n".join(lines[start : node.end_lineno]) + "\n"
        start = node.end_lineno


def _imports(text):
    return "".join(source for node, source in _statements(text) if isinstance(node, _IMPORTS))


def into_function(files: Files) -> Files:
    """Make the script the body of a function, so that its globals become locals and closures."""
    text = files[MAIN]
    if re.search(r"\bglobals?\b|\beval\(|multiprocessing", text):
        return files
    rest = "".join(source for node, source in _statements(text) if not isinstance(node, _IMPORTS))
    return {**files, MAIN: f"{_imports(text)}def whole_script():\n{indent(rest, '    ')}whole_script()\n"}


def _globals_used(source):
    def used(table):
        here = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
        return here.union(*map(used, table.get_children()))

    return used(symtable.symtable(source, "<part>", "exec"))


def definitions_into_module(files: Files) -> Files:
    """Move each function and class that needs none of the script's variables to a file of its own."""
    text = files[MAIN]
    imports = _imports(text)
    available = set(dir(builtins)) | _globals_used(imports) | {"__class__"}
    script, moved = "", {}
    for node, source in _statements(text):
        if isinstance(node, _DEFINITIONS) and _globals_used(source) <= available | {node.name}:
            module = f"moved_{len(moved)}"
            moved[f"{module}.py"] = imports + source
            source = f"from {module} import {node.name}\n"
            imports += source
            available.add(node.name)
        script += source
    return {**files, **moved, MAIN: script}


def expressions_into_helpers(files: Files) -> Files:
    """Compute the value of each one-line statement of the script in a helper of its own, in another file."""
    lines, helpers = files[MAIN].split("\n"), []
    for statement in ast.walk(ast.parse(files[MAIN])):
        if not _can_move(statement, lines):
            continue
        line, value = lines[statement.lineno - 1], statement.value
        names = [node for node in ast.walk(value) if isinstance(node, ast.Name)]
        inner = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        passed = ", ".join(sorted({node.id for node in names} - inner))
        marks = COMMENT.search(line)
        call = f"part_{len(helpers)}({passed})"
        helpers.append(f"def {call}:\n    return {ast.unparse(value)}{marks[0] if marks else ''}\n")
        lines[statement.lineno - 1] = f"{line[: value.col_offset]}helpers.{call}"
    if not helpers:
        return files
    return {**files, MAIN: "import helpers\n" + "\n".join(lines), "helpers.py": "\n".join(helpers)}


def _can_move(statement, lines):
    if isinstance(statement, ast.Assign):
        # A store to an attribute or an element can itself raise, and its mark would then move to the wrong line.
        if any(isinstance(n, ast.Attribute | ast.Subscript) for target in statement.targets for n in ast.walk(target)):
            return False
    elif not isinstance(statement, ast.Expr):
        return False
    line = lines[statement.lineno - 1]
    if statement.lineno != statement.end_lineno or not line.isascii() or not isinstance(statement.value, ast.Call):
        return False
    # These depend on their frame, or might not evaluate every name that they mention.
    unmovable = (ast.Lambda, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.IfExp, ast.BoolOp)
    if any(isinstance(node, unmovable) for node in ast.walk(statement)):
        return False
    return (
        not re.search(r"\b(super|eval|locals|globals)\(", line)
        and statement.value.end_col_offset == statement.end_col_offset
    )

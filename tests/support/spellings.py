"""Respell a marked script: name its constants, or its subexpressions. Marks stay with their statements."""

import ast
from itertools import count

from tests.support.marks import COMMENT
from tests.support.programs import MAIN
from tests.support.transformations import Files

_COMPUTED = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript)
# What is inside these may be evaluated later, in another scope, or not at all.
_DEFERRED = (
    ast.Lambda,
    ast.IfExp,
    ast.BoolOp,
    ast.GeneratorExp,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.JoinedStr,
)
_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return)


def constants_named(files: Files) -> Files:
    """Give each number and truth value a name at the top of the script."""
    tree, lines = ast.parse(files[MAIN]), files[MAIN].split("\n")
    fixed = {inner for n in ast.walk(tree) if isinstance(n, ast.JoinedStr | ast.pattern) for inner in ast.walk(n)}
    found = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, int | float)]
    names = {}
    for node in sorted(set(found) - fixed, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        line = lines[node.lineno - 1]
        if line.isascii():
            name = names.setdefault(line[node.col_offset : node.end_col_offset], f"CONSTANT_{len(names)}")
            lines[node.lineno - 1] = line[: node.col_offset] + name + line[node.end_col_offset :]
    if "__future__" in files[MAIN]:
        return files
    return {**files, MAIN: "\n".join([*(f"{name} = {text}" for text, name in names.items()), *lines])}


def variables_extracted(files: Files) -> Files:
    """Give each computed part of a one-line statement, of an `if` test and of an iterable a variable of its own."""
    tree, lines, numbers = ast.parse(files[MAIN]), files[MAIN].split("\n"), count()
    members = {statement for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for statement in node.body}
    for statement in [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and node not in members]:
        line, earlier = lines[statement.lineno - 1], []
        margin, marks = line[: statement.col_offset], COMMENT.search(line)
        if margin.strip() or ";" in line or line.lstrip().startswith("elif") or ":=" in line or "yield" in line:
            continue
        if isinstance(statement, _SIMPLE) and statement.lineno == statement.end_lineno:
            _extract_parts(statement, earlier, numbers)
            lines[statement.lineno - 1] = (
                margin + "; ".join([*earlier, ast.unparse(statement)]) + (marks[0] if marks else "")
            )
        elif isinstance(statement, ast.If | ast.For) and not marks and line.endswith(":"):
            head = statement.test if isinstance(statement, ast.If) else statement.iter
            _extract_parts(head, earlier, numbers)
            name = f"part_{next(numbers)}"
            header = (
                f"if {name}:" if isinstance(statement, ast.If) else f"for {ast.unparse(statement.target)} in {name}:"
            )
            steps = "; ".join([*earlier, f"{name} = {ast.unparse(head)}"])
            lines[statement.lineno - 1] = f"{margin}{steps}\n{margin}{header}"
    return {**files, MAIN: "\n".join(lines)}


def _extract_parts(node, earlier, numbers):
    """Replace the computed parts of `node` by variables, whose assignments go to `earlier` in Python's order."""

    def extracted(part):
        if not isinstance(part, ast.AST):
            return part
        _extract_parts(part, earlier, numbers)
        is_whole_value = isinstance(node, ast.stmt) and not isinstance(node, ast.AugAssign)
        if not isinstance(part, _COMPUTED) or is_whole_value or isinstance(getattr(part, "ctx", None), ast.Store):
            return part
        name = f"part_{next(numbers)}"
        earlier.append(f"{name} = {ast.unparse(part)}")
        return ast.Name(name, ast.Load())

    if not isinstance(node, _DEFERRED):
        fields = list(ast.iter_fields(node))
        for field, value in reversed(fields) if isinstance(node, ast.Assign) else fields:
            setattr(node, field, [extracted(each) for each in value] if isinstance(value, list) else extracted(value))

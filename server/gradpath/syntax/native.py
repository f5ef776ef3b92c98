"""Python's own parser, kept quiet and kept from overflowing the C stack."""

from __future__ import annotations

import ast
import re
import sys
import warnings

from gradpath.syntax.scanner import scan

_FILE_NAME = "<gradpath>"
_CHAIN_LINKS = "+-*/%@&|^.<>(["
_CHAIN_TOKEN = re.compile(r"[-+*/%@&|^.<>()\[\]{},;\n]")
_MAX_CHAIN = 10_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooDeep(SyntaxError):
    pass


def parse_natively(text: str) -> ast.Module:
    """Raises `SyntaxError` on all that the running Python refuses."""
    if sys.version_info < (3, 12) and _has_endless_chain(text):
        raise TooDeep
    _silence_warnings()
    try:
        return ast.parse(text, _FILE_NAME)
    except (RecursionError, MemoryError):
        raise TooDeep from None
    except UnicodeEncodeError:
        # An editor can send half an emoji. The replacement character is as wide.
        return parse_natively(_SURROGATE.sub("\ufffd", text))
    except SyntaxError as error:
        raise TooDeep if str(error.msg).startswith("too many") else error from None
    except (ValueError, SystemError) as error:
        raise SyntaxError(str(error)) from None


def _silence_warnings() -> None:
    """Filter by file name, since `catch_warnings` changes the filters of every thread."""
    module = warnings.filters[0][3] if warnings.filters else None
    if getattr(module, "pattern", None) != _FILE_NAME:
        warnings.filterwarnings("ignore", module=_FILE_NAME)


def _has_endless_chain(text: str) -> bool:
    """Whether there is something like `a + b + ...`, whose tree older Pythons build by unchecked recursion."""
    if len(text) < _MAX_CHAIN or _links(text) < _MAX_CHAIN:
        return False
    scanned = scan(text)
    if any("f" in found.prefix and _links(text[found.start : found.end]) > _MAX_CHAIN for found in scanned.literals):
        return True
    outer: list[int] = []
    length = base = 0
    for token in _CHAIN_TOKEN.findall(scanned.code):
        if token in "([{":
            outer.append(base)
            base = length = length + 1
        elif token in ")]}":
            length, base = base, outer.pop() if outer else 0
        elif token in ",;" or (token == "\n" and not outer):
            length = base
        elif token != "\n":
            length += 1
        if length > _MAX_CHAIN:
            return True
    return False


def _links(text: str) -> int:
    return sum(map(text.count, _CHAIN_LINKS))

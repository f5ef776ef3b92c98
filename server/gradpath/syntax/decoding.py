"""Bytes to text and back, by Python's rules for source files."""

from __future__ import annotations

import codecs
import tokenize
from dataclasses import dataclass

BINARY = "it has null bytes, so it is binary data, UTF-16 or UTF-32. Python source is saved as UTF-8"

# The codec of this package brought f-strings to Python 2. Since Python 3.6 it is UTF-8 under another name.
codecs.register(lambda name: codecs.lookup("utf-8") if name == "future_fstrings" else None)


class Unreadable(Exception):
    """Nothing of a file can be analysed. The cause completes "This file was not analysed: ..."."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line


@dataclass(frozen=True)
class Decoded:
    text: str
    """With its line ends as they are, and no byte order mark."""
    encoding: str
    """`utf-8-sig` if there was a byte order mark."""

    def encode(self, text: str) -> bytes:
        """Another text in this file's encoding. Raises `UnicodeEncodeError` if that cannot hold it."""
        return text.encode(self.encoding)


def decode(data: bytes) -> Decoded:
    """Raises `Unreadable`. `importlib.util.decode_source` does the same, but loses the encoding and the line ends."""
    encoding = "utf-8"
    try:
        encoding, _ = tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)
        if b"#".decode(encoding, "replace") != "#":
            raise LookupError(f"it is not written in {encoding} itself")
        return Decoded(data.decode(encoding), encoding)
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise Unreadable(BINARY if b"\0" in data else _cause(error, data, encoding)) from None


def _cause(error: Exception, data: bytes, encoding: str) -> str:
    # `tokenize` reports a bad byte in the first two lines as a syntax error.
    fault = error.__context__ if isinstance(error, SyntaxError) else error
    if not isinstance(fault, UnicodeDecodeError):
        return f"its coding line cannot be followed ({str(error).partition(';')[0]})"
    line = len(data[: data.find(fault.object) + fault.start + 1].splitlines())
    return (
        f"line {line} is not valid {encoding.removesuffix('-sig').upper()} (byte 0x{fault.object[fault.start]:02x}). "
        "Save it as UTF-8, or name its true encoding in a first line such as `# coding: gbk`"
    )

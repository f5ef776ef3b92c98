"""Bytes to text and back, by Python's rules for source files."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_EDITOR_SUFFIX = re.compile(r"-(?:unix|dos|mac)$|(?<=^utf-8)-.*")
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
BINARY = "it holds binary data (a null byte), not Python source"


class Unreadable(Exception):
    """Nothing of a file can be analysed. The cause completes "This file was not analysed: ..."."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str = "utf-8"
    has_bom: bool = False

    def encode(self, text: str) -> bytes:
        """Another text in this file's encoding. Raises `UnicodeEncodeError` if that cannot hold it."""
        return (codecs.BOM_UTF8 if self.has_bom else b"") + text.encode(self.encoding)


def decode(data: bytes) -> Decoded:
    """Raises `Unreadable` where Python would refuse the bytes too."""
    _refuse_wide_or_binary(data)
    has_bom = data.startswith(codecs.BOM_UTF8)
    data = data.removeprefix(codecs.BOM_UTF8)
    coding_line = None if has_bom else _CODING_LINE.match(data)
    encoding = _EDITOR_SUFFIX.sub("", coding_line[1].decode().lower()) if coding_line else "utf-8"
    try:
        if coding_line and b"# coding".decode(encoding, "replace") != "# coding":
            raise LookupError(encoding)
        return Decoded(data.decode(encoding), encoding, has_bom)
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        if coding_line:
            advice = f"its coding line says {encoding}, but line {line} is not in that encoding"
        else:
            advice = (
                f"line {line} is not valid UTF-8 (byte 0x{data[error.start]:02x}). "
                "Save it as UTF-8, or name its encoding in a first line such as `# coding: gbk`"
            )
        raise Unreadable(advice, line) from None
    except (LookupError, ValueError):
        raise Unreadable(f"its coding line names `{encoding}`, which is not an encoding for Python source") from None


def _refuse_wide_or_binary(data: bytes) -> None:
    wide = next((name for mark, name in _WIDE_MARKS if data.startswith(mark)), None)
    if wide is None and b"\0" in data:
        head = data[:64]
        if not any(b"\0" not in head[i::2] and not head[1 - i :: 2].strip(b"\0") for i in (0, 1)) or len(head) < 4:
            raise Unreadable(BINARY)
        wide = "UTF-16"
    if wide:
        raise Unreadable(f"its encoding is {wide}, which Python cannot run. Save it as UTF-8")

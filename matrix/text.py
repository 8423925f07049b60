"""Reads users' files as their editors and shells wrote them, and makes any text safe to show."""

import codecs
import difflib
import re
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from .errors import InputError

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Which of every four bytes are zero in mostly-ASCII text.
_ZEROS = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Controls but tab and newline, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Text with `\\n` line ends and no byte order mark. Never raises."""
    if wide := wide_encoding(data):
        text = data.decode(wide, errors="replace")
    else:
        # Line by line, since one Latin-1 comment must not garble the UTF-8 around it.
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        text = "".join(map(_decode_line, lines))
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    columns = (data[start:4096:4] for start in range(4))
    first, second, third, fourth = (2 * column.count(0) > len(column) for column in columns)
    return _ZEROS.get((first, second, third, fourth))


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")


def read_text(path: Path, limit: int) -> str:
    """Reads no more than it may keep, so an endless pipe or device is refused too."""
    name = printable(str(path))
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except IsADirectoryError:
        raise InputError(f"{name}: this is a folder.", "Name a file inside it.") from None
    except OSError as error:
        raise InputError(
            f"{name}: {error.strerror}.", "Check the path and its permissions."
        ) from None
    if len(data) > limit:
        raise InputError(
            f"{name}: the file is larger than the limit of {limit / 1e6:.3g} MB.",
            "Check that it is the file you meant.",
        )
    return decode(data)


def printable(text: str) -> str:
    """One line, with terminal escapes and other control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def readable(text: str) -> str:
    """Drops colour codes, and spells out what could move a cursor or reorder a line."""
    if text.isprintable():
        return text
    text = re.sub(r"\r+\n?", "\n", _COLOUR.sub("", text))
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """For a terminal, where a new line in a name could pose as tfmatrix's own output."""
    return " ".join(readable(text).split())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str, limit: int = 80) -> str:
    """A user's text, fit for a message."""
    return f"'{printable(text[:limit])}{'...' if len(text) > limit else ''}'"


def did_you_mean(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence with a trailing space, or nothing where no choice is close."""
    close = difflib.get_close_matches(typed[:200], list(known), n=1, cutoff=cutoff)
    return f"Did you mean {quoted(close[0], 200)}? " if close else ""


def date(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"

"""Wording, and text from logs and contributors made safe to show."""

import re
from datetime import datetime, timezone

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Controls but tab and newline, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drops colour codes, and spells out what could move a cursor or reorder a line."""
    if text.isprintable():
        return text
    text = re.sub(r"\r+\n?", "\n", _COLOUR.sub("", text))
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """For a terminal, where a new line in a name could pose as tfmatrix's own output."""
    return " ".join(printable(text).split())


def date(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

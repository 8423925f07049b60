"""The rows of a lock, as `dockerfiles/install.py` reads them."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple


class Package(NamedTuple):
    source: Literal["wheel", "sdist", "conda"]
    name: str
    version: str
    sha256: str
    size: int
    path: str = ""  # SUBDIR/FILE in a conda channel


class Row(NamedTuple):
    source: str  # as a package's, or `require` for one of the user's requirements
    name: str
    version: str = ""
    sha256: str = ""
    path: str = ""


@lru_cache(maxsize=512)
def rows_of(lock: str) -> tuple[Row, ...]:
    words = (line.split() for line in lock.splitlines())
    return tuple(Row(*row[:5]) for row in words if len(row) > 1 and not row[0].startswith("#"))


def lock_text(packages: Iterable[Package], note: str = "") -> str:
    rows = sorted(set(packages), key=lambda package: package.name)
    lines = [f"{p.source} {p.name} {p.version} {p.sha256} {p.path}".rstrip() for p in rows]
    return "\n".join([f"# Written by `tfmatrix catalog update`. {note}".rstrip(), *lines, ""])

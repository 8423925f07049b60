"""Where files go, and writing that a crash cannot leave half done."""

import contextlib
import os
import re
import secrets
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import platformdirs

from .errors import HostError
from .owners import has_ended, own_name

PAGE_ANSWERS = f"page-answers-{'[0-9a-f]' * 16}"  # in the cache folder, which may hold other things
_PARTIAL = re.compile(r"\.(\w+-\d+-\w*)\.[0-9a-f]{8}\.partial")
_LONGEST_WRITE_SECONDS = 24 * 3600  # generous, since another machine's clock may be off


def write_atomically(
    path: Path, content: str | bytes, place: Callable[[Path, Path], None] = os.replace
) -> None:
    """Readers see the old file or the whole new one, also after a power cut."""
    created = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{own_name()}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        place(partial, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    for each in (path, *created):
        _sync(each.parent)


def remove_partial(folder: Path, pattern: str = "**") -> None:
    """Removes what killed writers left in the folders that match. Never fails."""
    for path in folder.glob(f"{pattern}/.*.partial"):
        with contextlib.suppress(OSError):
            found, age = _PARTIAL.fullmatch(path.name), time.time() - path.lstat().st_mtime
            if found and (has_ended(found[1]) or age > _LONGEST_WRITE_SECONDS):
                path.unlink()


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def cache_folder() -> Path:
    named = os.path.expanduser(os.environ.get("TFMATRIX_CACHE", ""))
    return Path(named or platformdirs.user_cache_path("tfmatrix"))


def disk_bytes(folder: Path) -> int:
    """What `du` would say."""
    blocks = {}
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(os.path.join(parent, name))
                blocks[found.st_ino] = found.st_blocks
    return 512 * sum(blocks.values())


def check_writable(folder: Path) -> None:
    """To be called before long work whose result goes there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise HostError(
            f"Cannot write in {folder}: {error.strerror}.", "Choose another folder."
        ) from None

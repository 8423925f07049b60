"""The stand-in driver, compiled once and kept in the cache folder."""

import contextlib
import hashlib
import io
import zipfile
from collections.abc import Callable

from ..files import cache_folder, write_atomically
from ..images.dockerfile import STANDIN_SOURCES, render_standin

Libraries = dict[str, bytes]  # by soname
STANDINS = f"standin-{'[0-9a-f]' * 12}.zip"  # in the cache folder


def cached_standin(compile_it: Callable[[], Libraries]) -> Libraries:
    """It links against nothing, so one build serves every engine."""
    digest = hashlib.sha256(render_standin().encode()).hexdigest()[:12]
    path = cache_folder() / f"standin-{digest}.zip"
    with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as kept:
        return {soname: kept.read(soname) for soname in STANDIN_SOURCES}
    libraries, buffer = compile_it(), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for soname, content in libraries.items():
            archive.writestr(soname, content)
    write_atomically(path, buffer.getvalue())
    return libraries

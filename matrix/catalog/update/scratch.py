"""Where downloads live while they are read, and how they reach the network."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...network import Network

PREFIX = "tfmatrix-catalog-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Gone afterwards. What a killed update left behind is removed by the next one."""
    for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/started"):
        with suppress(OSError, Timeout):
            if marker.lstat().st_uid == os.getuid():
                with FileLock(marker.with_name("lock"), timeout=0):
                    shutil.rmtree(marker.parent)
    with tempfile.TemporaryDirectory(prefix=PREFIX) as name, FileLock(Path(name, "lock")):
        Path(name, "started").touch()
        yield Path(name)


@contextmanager
def using(network: Network, scratch: Path) -> Iterator[None]:
    """requests, rattler and uv each take their proxy and certificates from the environment."""
    variables = network.environment()
    if network.certificates:
        bundle = scratch / "certificates.pem"
        bundle.write_text("\n".join(network.certificates) + "\n")
        variables |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(bundle))
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)

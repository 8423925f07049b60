"""Tells one host's records from another's, without saying which host it is."""

import contextlib
import hmac
import secrets
import socket
from pathlib import Path

import platformdirs

from ..files import write_atomically


def host_token(name: str | None = None) -> str:
    """Of this machine, or of the one that it knows as `name`. It cannot be turned back."""
    return hmac.new(_secret(), (name or socket.gethostname()).encode(), "sha256").hexdigest()[:12]


def _secret() -> bytes:
    for path in (Path("/etc/machine-id"), own := platformdirs.user_state_path("tfmatrix") / "salt"):
        with contextlib.suppress(OSError):
            if len(found := path.read_bytes().strip()) >= 32:
                return found
    made = secrets.token_hex(16).encode()
    with contextlib.suppress(OSError):
        write_atomically(own, made)
    return made

"""Tells one host's records from another's, without saying which host it is."""

import contextlib
import hmac
import os
import re
import secrets
import socket
from pathlib import Path

import platformdirs

from ..errors import InputError
from ..files import write_atomically
from ..text import quoted

AS_HOST = "TFMATRIX_AS_HOST"


def host_token(name: str | None = None) -> str:
    """Of this machine, or of the one that it knows as `name`. It cannot be turned back."""
    if given := os.environ.get(AS_HOST, "").strip().lower():
        if not re.fullmatch("[0-9a-f]{12}", given):
            raise InputError(
                f"{AS_HOST} is {quoted(given)}, which is not a host's token of 12 hex digits.",
                "Copy one from a disputed cell, or make one with `openssl rand -hex 6`.",
            )
        return given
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

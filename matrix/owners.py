"""Names a process, so that a later run can tell what a dead one left from what is in use."""

import contextlib
import hashlib
import os
import re
import socket
from pathlib import Path


def own_name() -> str:
    """It names no host, and may be part of a label or of a file's name."""
    return f"{_machine()}-{os.getpid()}-{_birth(os.getpid()) or ''}"


def has_ended(owner: str) -> bool:
    """False for another machine's process, of which nothing is known."""
    found = re.fullmatch(r"(\w+)[:-](\d{1,9})(?:-(\w*))?", owner, re.ASCII)
    if not found or found[1] != _machine():
        return False
    pid, birth = int(found[2]), found[3]
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass  # another user's, which /proc may hide
    now = _birth(pid)
    return now == "" or bool(birth and now and now != birth)


def _birth(pid: int) -> str | None:
    """Differs for a process that reuses the id. Empty for a zombie, and None if unknown."""
    with contextlib.suppress(OSError):
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        return "" if state == b"Z" else hashlib.sha256(boot + fields[18]).hexdigest()[:8]
    return None


def _machine() -> str:
    """The same for the processes that can see each other's ids."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return hashlib.sha256(f"{socket.gethostname()}{namespace}".encode()).hexdigest()[:12]

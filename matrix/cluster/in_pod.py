"""A pod's first process: `python in_pod.py ARCHIVE FOLDER COMMAND...`. Python 3.7 runs it alone.

Kubernetes merges a container's two outputs and rotates them. So the log is only for people to
follow, and its last line is the whole answer, as JSON.
"""

from __future__ import annotations

import base64
import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile

LOG_BYTES = 8000
_CHECK_SECONDS = 180


def unpack(archive: str, folder: str) -> None:
    with open(archive, "rb") as file:
        content = io.BytesIO(base64.b64decode(file.read()))
    with tarfile.open(fileobj=content) as tar:
        tar.extractall(folder)


def run(command: list[str], folder: str) -> dict[str, object]:
    lines = []
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors) as suite:
            for line in suite.stdout or ():
                lines.append(line.decode(errors="replace"))
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    event = json.loads(line)
                    print(f"probe {event['name']}: {event.get('outcome', 'running')}", flush=True)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - LOG_BYTES))
        log = errors.read().decode(errors="replace")
    return {"lines": lines, "log": log, "exit_code": suite.returncode}


def look_again(python: str, folder: str) -> str:
    """The GPU may have been lost, or filled by others, since the probes began."""
    command = [python, "-m", "probes.context"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace").strip().rpartition("\n")[2]


def main(archive: str, folder: str, *command: str) -> None:
    # A container's first process would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    unpack(archive, os.path.dirname(folder))
    answer = run(list(command), folder)
    print(json.dumps({**answer, "afterwards": look_again(command[0], folder)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

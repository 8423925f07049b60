"""Reaches the Docker engine, and turns its failures into errors with a remedy."""

import contextlib
import os
import shutil
import socket
from collections.abc import Iterator

import docker
import requests
import urllib3

from ..errors import HostError
from ..images.network import without_logins

# One request may wait while the engine copies or deletes gigabytes.
REQUEST_SECONDS = 900
_OR_HOST = " `tfmatrix run --engine host` needs no engine."
FAILURES = (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError)


class NotInstalled(HostError):
    """There is no engine, as opposed to one that refuses."""


def connect() -> docker.DockerClient:
    try:
        client = docker.from_env(timeout=REQUEST_SECONDS)
        info = client.info()
    except (*FAILURES, OSError) as error:
        raise _unreachable(without_logins(str(error))) from None
    except ValueError:  # its text may quote a piece of a password
        remedy = "Set it as unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST, or unset it."
        raise HostError("DOCKER_HOST is not an engine's address.", remedy) from None
    if (info.get("OSType"), info.get("Architecture")) not in {
        ("linux", "x86_64"),
        ("linux", "amd64"),
    }:
        raise HostError(
            f"The engine runs {info.get('OSType')} on {info.get('Architecture')}.",
            "The catalog's packages are for Linux on x86-64: point DOCKER_HOST at such a host.",
        )
    return client


def _unreachable(reason: str) -> HostError:
    if "Permission denied" in reason:
        return HostError(
            "The Docker engine refuses this user.",
            "Run `sudo usermod -aG docker $USER` and log in again." + _OR_HOST,
        )
    named = os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT")
    if "No such file" in reason and not (named or any(map(shutil.which, ("docker", "dockerd")))):
        return NotInstalled(
            "No Docker engine is installed.",
            "Install Docker Engine and, for a GPU, the NVIDIA Container Toolkit." + _OR_HOST,
        )
    return HostError(
        f"The Docker engine does not answer: {reason}",
        "Start it (`sudo systemctl start docker`), or check DOCKER_HOST and `docker context ls`."
        + _OR_HOST,
    )


def explanation(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


@contextlib.contextmanager
def doing(what: str) -> Iterator[None]:
    try:
        yield
    except (*FAILURES, ConnectionError) as error:
        raise HostError(
            f"The engine could not {what}: {explanation(error)}",
            "Check `docker info` and the engine's free disk, then run again.",
        ) from None


def remote_host(client: docker.DockerClient) -> str | None:
    """The name of the engine's machine, unless it is this one."""
    on_socket = client.api.base_url.startswith("http+docker://localhost")
    if on_socket and not os.environ.get("DOCKER_HOST"):
        return None
    with doing("describe itself"):
        name = str(client.info().get("Name") or "remote")
    # A socket that DOCKER_HOST names may be another machine's, forwarded by ssh.
    return None if on_socket and name == socket.gethostname() else name


def is_local(client: docker.DockerClient) -> bool:
    return remote_host(client) is None


def free_bytes(client: docker.DockerClient) -> int | None:
    """On the engine's disk, where this machine can see it."""
    with doing("describe itself"), contextlib.suppress(FileNotFoundError, PermissionError):
        if is_local(client):
            info = client.info()
            folders = [info["DockerRootDir"]]
            # containerd's image store stays where it is when Docker's own folder is moved.
            if "io.containerd.snapshotter" in str(
                info.get("DriverStatus")
            ) and "rootless" not in str(info.get("SecurityOptions")):
                folders += filter(os.path.isdir, ["/var/lib/containerd"])
            return min(shutil.disk_usage(folder).free for folder in folders)
    return None

"""Makes a Debian base from a package mirror, for hosts that reach no image registry."""

import os
import shutil
import subprocess
from pathlib import Path

from ..errors import HostError
from ..network import Network

OPTIONS = ("--variant=minbase", "--include=ca-certificates,libstdc++6,zlib1g")
# They hold the host's name, its resolver and the mirror's address.
PRIVATE = (
    "etc/hostname etc/resolv.conf var/log/bootstrap.log "
    "var/lib/apt/lists/*_* var/cache/apt/*.bin var/cache/apt/archives/*.deb"
)


def bootstrap_tool() -> str | None:
    installed = next(filter(shutil.which, ("mmdebstrap", "debootstrap")), None)
    return installed or ("mmdebstrap" if shutil.which("apt-get") else None)


def bootstrap(tool: str, folder: Path, network: Network) -> Path:
    """Returns the root file system as an archive in `folder`."""

    def call(*command: str | Path) -> None:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | network.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if done.returncode:
            raise HostError(
                f"{tool} could not bootstrap the base:\n{network.redact(done.stdout)[-1500:]}",
                "It needs root or user namespaces, and a Debian mirror (set DEBIAN_MIRROR).",
            )

    root, archive = folder / "root", folder / "base.tar"
    mirror = [network.debian_url] if network.debian_url else []
    scrub = f'cd "$1" && rm -f {PRIVATE} {"etc/apt/sources.list" if mirror else ""}'
    if tool == "debootstrap":
        call(tool, *OPTIONS, "bookworm", root, *mirror)
        call("sh", "-c", scrub, "sh", root)
        call("tar", "--numeric-owner", "-cf", archive, "-C", root, ".")
        return archive
    program = [tool]
    if not shutil.which(tool):
        # It is one script, so it can be fetched and run without changing the host.
        (folder / "lists/partial").mkdir(parents=True)
        apt = ("apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}")
        call("sh", "-c", '"$@" update || true', "sh", *apt)  # a dead third-party source is fine
        call(*apt, "download", tool, "debian-archive-keyring")
        for package in folder.glob("*.deb"):
            call("dpkg-deb", "-x", package, "tool")
        keyring = folder / "tool/usr/share/keyrings/debian-archive-keyring.gpg"
        program = [str(folder / "tool/usr/bin" / tool), f"--keyring={keyring}"]
        folder.chmod(0o755)  # apt checks signatures as another user
    call(*program, *OPTIONS, f"--customize-hook={scrub}", "bookworm", archive, *mirror)
    return archive
